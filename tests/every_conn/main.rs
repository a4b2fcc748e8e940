//! Faults that one kind of conn is known for, tried on every kind of conn and listener.

#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "tls")]
#[allow(dead_code)]
#[path = "../tls/pki.rs"]
mod pki;

mod accepting;
mod addresses;
mod async_conn;
mod closing;
mod deadlines;
mod fairness;
mod inheritance;
mod kinds;
mod reading;
mod sys;
mod when_readable;
