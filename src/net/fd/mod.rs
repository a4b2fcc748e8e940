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
#[cfg(feature = "sim")]
pub(crate) mod socket;
mod stream;
pub(crate) mod sys;
mod zero_copy;

pub(crate) use direction::Intent;
pub(crate) use kind::Kind;
pub(crate) use net_fd::{Endpoints, NetFd};
pub(crate) use peer::Peer;
#[cfg(feature = "sim")]
pub(crate) use socket::Socket;
#[cfg(not(feature = "sim"))]
pub(crate) use socket2::Socket;
pub(crate) use zero_copy::Splicer;

/// Returns `$result` from the calling function if `$socket` is a simulation's.
macro_rules! if_simulated {
    ($socket:ident => $result:expr) => {
        #[cfg(feature = "sim")]
        #[allow(unused_variables)]
        if let $crate::net::fd::Socket::Simulated($socket) = $socket {
            return $result;
        }
    };
}
pub(crate) use if_simulated;
