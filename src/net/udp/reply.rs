//! Replying from the address that a request was sent to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::UdpConn;
use crate::net::{ControlMessage, IpExt, PacketInfo, Result};

impl UdpConn {
    /// Sends `buf` to `to`, from the address that its request was sent to.
    ///
    /// A socket that is bound to the wildcard otherwise replies from whichever address the route
    /// prefers, and a client that sent to another one drops the reply. `request` is the
    /// [`packet_info`](crate::net::Received::packet_info) of the request. With `None`, this is
    /// [`write_to_udp`](Self::write_to_udp).
    ///
    /// The routing table chooses the interface, unless either address is link-local. It also
    /// chooses the source of a reply to a broadcast or a multicast.
    ///
    /// ```
    /// use gonet::net;
    ///
    /// let server = net::listen_udp("udp4", "0.0.0.0:0".parse()?)?;
    /// server.set_receive_packet_info(true)?;
    /// let port = server.local_addr().socket_addr().unwrap().port();
    /// let client = net::dial("udp", &format!("127.0.0.9:{port}"))?;
    /// client.write(b"ping")?;
    ///
    /// let (mut buf, mut control) = ([0; 1500], [0; 64]);
    /// let request = server.read_msg(&mut buf, &mut control)?;
    /// server.write_reply(b"pong", request.from, request.packet_info())?;
    /// assert_eq!(client.read(&mut buf)?, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`write_msg`](Self::write_msg).
    pub fn write_reply(
        &self,
        buf: &[u8],
        to: SocketAddr,
        request: Option<PacketInfo>,
    ) -> Result<usize> {
        let Some(PacketInfo { ip, interface }) = request else {
            return self.write_to_udp(buf, to);
        };
        let asked = ip.to_canonical();
        let stays_on_link = asked.is_link_local_unicast() || to.ip().is_link_local_unicast();
        let interface = if stays_on_link { interface } else { 0 };
        let send_from = |ip| {
            let info = ControlMessage::PacketInfo(PacketInfo { ip, interface });
            self.write_msg(buf, &[info], Some(to))
        };
        match asked {
            IpAddr::V6(ip) if ip.is_multicast() => send_from(Ipv6Addr::UNSPECIFIED.into()),
            IpAddr::V6(_) => send_from(asked),
            IpAddr::V4(ip) if ip.is_multicast() || ip.is_broadcast() => {
                send_from(Ipv4Addr::UNSPECIFIED.into())
            }
            // A subnet's broadcast address looks like any other. The kernel refuses it as a source.
            IpAddr::V4(_) => send_from(asked).or_else(|error| match error.raw_os_error() {
                Some(libc::ENETUNREACH) => send_from(Ipv4Addr::UNSPECIFIED.into()),
                _ => Err(error),
            }),
        }
    }
}
