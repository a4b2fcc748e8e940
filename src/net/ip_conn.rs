//! `IpConn`: raw IP.

use super::fd::NetFd;
use super::sockaddr::inet_sender;
use super::socket::{packet_conn_methods, socket_conn_methods};
use super::{Addr, ControlMessage, Received, Result, ZonedIp};

/// The fixed part of an IPv4 header, in bytes.
const MIN_IPV4_HEADER: usize = 20;

/// A raw socket for one IP protocol, on a network such as `"ip4:icmp"` or `"ip6:58"`.
///
/// Opening one needs `CAP_NET_RAW`. Without it the error is `socket: operation not permitted`.
///
/// As in Go, [`read_from`](Self::read_from) and [`read_from_ip`](Self::read_from_ip) take the IPv4
/// header off a packet, while [`read`](Self::read) and [`read_msg`](Self::read_msg) leave it on.
/// Either way the buffer needs room for it. An IPv6 packet never comes with its header.
#[doc(alias = "IPConn")]
pub struct IpConn {
    pub(crate) fd: NetFd,
}

socket_conn_methods!(IpConn);
packet_conn_methods!(IpConn, Self::read_from_ip, Addr::Ip);

/// These fail as their counterparts on [`UdpConn`](super::UdpConn) do.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl IpConn {
    /// Like [`read_from`](Self::read_from), but returns the concrete address.
    #[doc(alias = "ReadFromIP")]
    pub fn read_from_ip(&self, buf: &mut [u8]) -> Result<(usize, ZonedIp)> {
        let (count, from) = self.fd.read_from(buf)?;
        let from = ZonedIp::from(inet_sender(&from));
        let header = match from.ip.is_ipv4() {
            true => ipv4_header_len(&buf[..count]),
            false => 0,
        };
        buf.copy_within(header..count, 0);
        Ok((count - header, from))
    }

    /// Like [`write_to`](Self::write_to), but takes the concrete address.
    #[doc(alias = "WriteToIP")]
    pub fn write_to_ip(&self, buf: &[u8], addr: impl Into<ZonedIp>) -> Result<usize> {
        self.fd.write_to(buf, &Addr::Ip(addr.into()))
    }

    /// Reads a packet into `buf`, with its IPv4 header, and its control messages into `control`.
    #[doc(alias("ReadMsgIP", "recvmsg"))]
    pub fn read_msg<'a>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
    ) -> Result<Received<'a, ZonedIp>> {
        self.fd
            .read_msg(buf, control, |raw| inet_sender(raw).into())
    }

    /// Sends a packet with control messages to `addr`, or with `None` to the connected peer.
    #[doc(alias("WriteMsgIP", "sendmsg"))]
    pub fn write_msg(
        &self,
        buf: &[u8],
        control: &[ControlMessage<'_>],
        addr: Option<ZonedIp>,
    ) -> Result<usize> {
        self.fd.write_msg(buf, control, addr.map(Addr::Ip))
    }
}

/// The length of the header that `packet` starts with, or 0 if it does not hold a whole one.
fn ipv4_header_len(packet: &[u8]) -> usize {
    let Some(first) = packet.first() else {
        return 0;
    };
    let len = usize::from(first & 0xf) * 4;
    let is_whole = first >> 4 == 4 && (MIN_IPV4_HEADER..=packet.len()).contains(&len);
    if is_whole { len } else { 0 }
}
