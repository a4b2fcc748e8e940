//! Dialling and listening: `Dialer`, `ListenConfig`, and the functions that use their defaults.

#[path = "../common/mod.rs"]
mod common;

mod arguments;
mod control;
mod ending;
mod host;
mod listening;
mod networks;
mod options;
mod racing;

#[cfg(feature = "sim")]
gonet::sim::virtual_std_clocks!();
