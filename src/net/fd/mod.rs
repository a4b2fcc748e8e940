//! `NetFd`: a socket, its lock and its place in the netpoller. Every socket type is one of these.

mod connect;
mod datagram;
mod direction;
mod fd_mutex;
mod hangup;
mod kind;
mod lease;
#[cfg(all(test, loom))]
mod loom_models;
mod message;
mod net_fd;
mod peer;
mod polled;
pub(crate) mod simulated;
#[cfg_attr(not(feature = "sim"), path = "real_socket.rs")]
mod socket;
mod stream;
pub(crate) mod sys;
mod zero_copy;

pub(crate) use direction::Intent;
pub(crate) use kind::Kind;
pub(crate) use net_fd::{Endpoints, NetFd};
pub(crate) use peer::Peer;
pub(crate) use socket::{Socket, as_simulated};
pub(crate) use zero_copy::Splicer;
