//! `NetFd`: a socket, its lock and its place in the netpoller. Every socket type is one of these.

mod connect;
mod datagram;
mod fd_mutex;
mod lease;
mod net_fd;
mod peer;
mod stream;
mod sys;
mod turn;

pub(crate) use net_fd::{Endpoints, NetFd};
pub(crate) use peer::Peer;
pub(crate) use turn::Intent;
