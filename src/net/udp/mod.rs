//! UDP conns: one datagram at a time, in batches, and to multicast groups.

mod batch;
mod conn;
mod multicast;

pub use conn::UdpConn;
