//! UDP conns: one datagram at a time, in batches, and to multicast groups.

mod conn;

pub use conn::UdpConn;
