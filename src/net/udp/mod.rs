//! UDP conns: one datagram at a time, in batches, and to multicast groups.

mod batch;
mod conn;
mod datagram;
mod multicast;

pub use conn::UdpConn;
pub use datagram::Datagram;
pub use multicast::listen_multicast_udp;
