//! `UdpConn`, one datagram at a time.

use std::net::SocketAddr;

use socket2::Domain;

use crate::net::fd::{NetFd, sys};
use crate::net::socket::methods::{conn_methods, packet_conn_methods};
use crate::net::{ControlMessage, Received, Result};

/// A UDP socket. One that was dialled is connected, and uses [`read`](Self::read) and
/// [`write`](Self::write). One that listens names the peer of each datagram.
///
/// No call that succeeds allocates. An IPv4 peer may be given as an IPv4-mapped address, and is
/// always reported as plain IPv4. A read of 0 bytes is an empty datagram, not an end.
///
/// ```
/// use gonet::net;
///
/// let server = net::listen_packet("udp", "127.0.0.1:0")?;
/// let client = net::dial("udp", &server.local_addr().to_string())?;
/// let mut buf = [0; 1500];
///
/// client.write(b"ping")?;
/// let (len, from) = server.read_from(&mut buf)?;
/// server.write_to(&buf[..len], &from)?;
/// assert_eq!(client.read(&mut buf)?, 4);
/// # Ok::<(), net::Error>(())
/// ```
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
    /// The errors of [`PacketConn::read_from`](crate::net::PacketConn::read_from).
    #[doc(alias("ReadFromUDP", "ReadFromUDPAddrPort", "recv_from"))]
    #[inline]
    pub fn read_from_udp(&self, buf: &mut [u8]) -> Result<(usize, SocketAddr)> {
        self.fd.read_from::<SocketAddr>(buf)
    }

    /// Like [`write_to`](Self::write_to), but takes the concrete address.
    ///
    /// # Errors
    ///
    /// The errors of [`PacketConn::write_to`](crate::net::PacketConn::write_to).
    #[doc(alias("WriteToUDP", "WriteToUDPAddrPort", "send_to"))]
    #[inline]
    pub fn write_to_udp(&self, buf: &[u8], addr: SocketAddr) -> Result<usize> {
        self.fd.write_to(buf, &addr)
    }

    /// Reads a datagram into `buf` and its control messages into `control`, and says whether
    /// either was cut short.
    ///
    /// # Errors
    ///
    /// The errors of [`PacketConn::read_from`](crate::net::PacketConn::read_from).
    #[doc(alias("ReadMsgUDP", "ReadMsgUDPAddrPort", "recvmsg"))]
    pub fn read_msg<'a>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
    ) -> Result<Received<'a, SocketAddr>> {
        self.fd.read_msg::<SocketAddr>(buf, control)
    }

    /// Sends a datagram with control messages to `addr`, or with `None` to the connected peer.
    ///
    /// # Errors
    ///
    /// The errors of [`PacketConn::write_to`](crate::net::PacketConn::write_to). Besides, there is
    /// neither an address nor a peer, or a control message is refused.
    #[doc(alias("WriteMsgUDP", "WriteMsgUDPAddrPort", "sendmsg"))]
    pub fn write_msg(
        &self,
        buf: &[u8],
        control: &[ControlMessage<'_>],
        addr: Option<SocketAddr>,
    ) -> Result<usize> {
        self.fd.write_msg(buf, control, addr.as_ref())
    }

    /// Whether [`read_msg`](Self::read_msg) gets a [`PacketInfo`](crate::net::PacketInfo) with each
    /// datagram that arrives from now on. It takes up to 40 bytes of the control buffer.
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias("SetControlMessage", "IP_PKTINFO", "IPV6_RECVPKTINFO"))]
    pub fn set_receive_packet_info(&self, enable: bool) -> Result<()> {
        self.fd.set_option(|socket| match self.fd.domain() {
            // This covers the IPv4 datagrams of a dual-stack socket too.
            Domain::IPV6 => sys::option::set_receive_packet_info_v6(socket, enable),
            _ => sys::option::set_receive_packet_info_v4(socket, enable),
        })
    }
}
