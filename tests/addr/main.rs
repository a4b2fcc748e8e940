//! Addresses as text and as values, the names of ports, and the system's interfaces.

#[path = "../common/mod.rs"]
mod common;

mod interfaces;
mod ip;
mod resolve;
mod services;
mod vectors;
