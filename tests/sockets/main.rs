//! UDP, Unix and raw IP sockets, and access to the descriptor under any socket.

#[path = "../common/mod.rs"]
mod common;

mod batch;
#[cfg(feature = "nettest")]
mod conformance;
mod conversions;
mod descriptor_passing;
mod fd_conn;
mod fixtures;
mod liveness;
mod multicast;
mod multicast_v6;
mod raw_access;
mod raw_ip;
mod sys;
mod udp;
mod udp_control;
mod udp_like_go;
mod unix;
mod unix_files;
mod unix_like_go;

#[cfg(feature = "sim")]
gonet::sim::virtual_std_clocks!();
