//! UDP conns: one datagram at a time, in batches, and to multicast groups.

mod batch;
mod conn;
mod multicast;
mod reply;

pub use conn::UdpConn;

pub(crate) use multicast::hear_only_own_groups;
