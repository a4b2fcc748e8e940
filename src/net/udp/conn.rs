//! `UdpConn`, one datagram at a time.

use std::net::SocketAddr;

use crate::net::Result;
use crate::net::fd::NetFd;
use crate::net::socket_methods::{conn_methods, packet_conn_methods};

/// A UDP socket. One that was dialled is connected, and uses [`read`](Self::read) and
/// [`write`](Self::write). One that listens names the peer of each datagram.
///
/// No call that succeeds allocates. An IPv4 peer may be given as an IPv4-mapped address, and is
/// always reported as plain IPv4. A read of 0 bytes is an empty datagram, not an end.
#[doc(alias("UDPConn", "UdpSocket"))]
pub struct UdpConn {
    pub(crate) fd: NetFd,
}

conn_methods!(UdpConn);
packet_conn_methods!(UdpConn, SocketAddr, Self::read_from_udp);

impl UdpConn {
    pub(crate) fn new(fd: NetFd) -> Self {
        Self { fd }
    }

    /// Like [`read_from`](Self::read_from), but returns the concrete address.
    ///
    /// # Errors
    ///
    /// Those of [`PacketConn::read_from`](crate::net::PacketConn::read_from).
    #[doc(alias("ReadFromUDP", "ReadFromUDPAddrPort", "recv_from"))]
    #[inline]
    pub fn read_from_udp(&self, buf: &mut [u8]) -> Result<(usize, SocketAddr)> {
        self.fd.read_from::<SocketAddr>(buf)
    }

    /// Like [`write_to`](Self::write_to), but takes the concrete address.
    ///
    /// # Errors
    ///
    /// Those of [`PacketConn::write_to`](crate::net::PacketConn::write_to).
    #[doc(alias("WriteToUDP", "WriteToUDPAddrPort", "send_to"))]
    #[inline]
    pub fn write_to_udp(&self, buf: &[u8], addr: SocketAddr) -> Result<usize> {
        self.fd.write_to(buf, &addr)
    }
}
