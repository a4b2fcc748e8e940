//! `NetFd`: a socket, its lock and its place in the netpoller. Every socket type is one of these.

mod datagram;
mod fd_mutex;
mod lease;
#[cfg(all(test, loom))]
mod loom_models;
mod net_fd;
mod sigpipe;
pub(crate) mod simulated;
#[cfg_attr(not(feature = "sim"), path = "real_socket.rs")]
mod socket;
mod stream;
pub(crate) mod sys;
mod zero_copy;

pub(crate) use net_fd::{Endpoints, FdKind, Intent, NetFd, local_addr, take_failure};
pub(crate) use socket::{Socket, as_simulated};
pub(crate) use zero_copy::Splicer;
