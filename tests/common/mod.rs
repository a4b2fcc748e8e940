//! What the test binaries share. Each uses only a part of it.
#![allow(dead_code, unused_imports, unreachable_pub)]

mod behaviour;
mod callers;
mod child;
mod host;
mod sockets;
mod sys;
mod waiting;
mod watchdog;

pub use behaviour::{Failure, Scenario};
pub use callers::{
    also_simulated, blocked, from_both, from_both_alone, is_simulated, near, on_goroutine, spawn,
    stick_the_worker,
};
pub use child::{Child, Outcome, in_child, in_network_namespace};
pub use host::{command_for, emulated, has_ipv6, open_descriptors, open_sockets, skip};
pub use sockets::{
    Port, dial_to, refusing_port, refusing_port_at, stalled_listener, stalled_listener_at, tcp,
    tcp_listener, tcp_pair,
};
pub use sys::{Limit, send_signal, set_limit, stop_ignoring_sigpipe, switch_on, wait_readable};
pub use waiting::{HOUR, LATE, eventually, ms, past};
pub use watchdog::{panic_message, watchdog};
