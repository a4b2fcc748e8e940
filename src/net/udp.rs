//! UDP conns: one datagram at a time, in batches, and to multicast groups.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, InterfaceIndexOrAddress, SockAddr};

use super::addr::unmap;
use super::fd::{Intent, NetFd, Socket, sys, take_failure};
use super::sockaddr::inet_sender;
use super::socket::{packet_conn_methods, socket_conn_methods};
use super::{
    Addr, AddrError, ControlMessage, Datagram, Error, Interface, IpExt, PacketInfo, Received,
    Result, ZonedIp,
};
use crate::runtime::maybe_yield;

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

socket_conn_methods!(UdpConn);
packet_conn_methods!(UdpConn, Self::read_from_udp, Addr::Udp);

/// Reads fail as [`read_from`](super::PacketConn::read_from) does, and writes as
/// [`write_to`](super::PacketConn::write_to) does. Setting an option fails if the conn is closed.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl UdpConn {
    /// Like [`read_from`](Self::read_from), but returns the concrete address.
    #[doc(alias("ReadFromUDP", "ReadFromUDPAddrPort", "recv_from"))]
    #[inline]
    pub fn read_from_udp(&self, buf: &mut [u8]) -> Result<(usize, SocketAddr)> {
        let (count, from) = self.fd.read_from(buf)?;
        Ok((count, inet_sender(&from)))
    }

    /// Like [`write_to`](Self::write_to), but takes the concrete address.
    #[doc(alias("WriteToUDP", "WriteToUDPAddrPort", "send_to"))]
    #[inline]
    pub fn write_to_udp(&self, buf: &[u8], addr: SocketAddr) -> Result<usize> {
        self.fd.write_to(buf, &Addr::Udp(addr))
    }

    /// Reads a datagram into `buf` and its control messages into `control`, and says whether
    /// either was cut short.
    #[doc(alias("ReadMsgUDP", "ReadMsgUDPAddrPort", "recvmsg"))]
    pub fn read_msg<'a>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
    ) -> Result<Received<'a, SocketAddr>> {
        self.fd.read_msg(buf, control, inet_sender)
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
        self.fd.write_msg(buf, control, addr.map(Addr::Udp))
    }

    /// Whether [`read_msg`](Self::read_msg) gets a [`PacketInfo`] with each
    /// datagram that arrives from now on. It takes up to 40 bytes of the control buffer.
    #[doc(alias("SetControlMessage", "IP_PKTINFO", "IPV6_RECVPKTINFO"))]
    pub fn set_receive_packet_info(&self, enable: bool) -> Result<()> {
        self.fd
            .set_option(|socket| sys::set_receive_packet_info(socket, self.fd.domain(), enable))
    }

    /// Sends `buf` to `to`, from the address that its request was sent to, by `write_msg`.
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

    /// Waits for a datagram, then fills the start of `batch` with those that are there, up to 64,
    /// and returns how many. It never waits for a batch to fill.
    ///
    /// ```
    /// use gonet::net::{self, Datagram};
    ///
    /// let server = net::listen_udp("udp", "127.0.0.1:0".parse()?)?;
    /// let client = net::dial("udp", &server.local_addr().to_string())?;
    /// client.write(b"echo")?;
    ///
    /// let mut batch = vec![Datagram::with_capacity(1500); 32];
    /// let count = server.read_batch(&mut batch)?;
    /// server.write_batch(&batch[..count])?;
    /// assert_eq!(client.read(&mut [0; 16])?, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("ReadBatch", "recvmmsg"))]
    pub fn read_batch(&self, batch: &mut [Datagram]) -> Result<usize> {
        let room = batch.len().min(sys::MAX_BATCH);
        let mut receive = || {
            let locked = self.fd.lock(Intent::Read)?;
            if room == 0 {
                return Ok(0);
            }
            let count = locked.retry("recvmmsg", |socket| {
                sys::recv_batch(socket, &mut batch[..room])
            })?;
            // The kernel stops early only at an empty queue or, on a connected socket, an error.
            if count < room && !self.fd.is_connected() {
                locked.note_drained();
            }
            Ok(count)
        };
        receive().map_err(|error| self.fd.op_error("read", error))
    }

    /// Sends every datagram of `batch` in order, and returns how many that is.
    ///
    /// On a connected socket, each has no address or that of the peer.
    ///
    /// # Errors
    ///
    /// The errors of [`PacketConn::write_to`](crate::net::PacketConn::write_to), for the first
    /// datagram that could not be sent. Here
    /// [`bytes_transferred`](crate::net::Error::bytes_transferred) counts whole datagrams, so it is
    /// the index of that one.
    ///
    /// On a connected socket, a datagram that the peer refuses fails the next one, as it would fail
    /// the next `write`. That one may have been sent all the same.
    #[doc(alias("WriteBatch", "sendmmsg"))]
    pub fn write_batch(&self, batch: &[Datagram]) -> Result<usize> {
        let mut sent = 0;
        self.send_all(batch, &mut sent).map_err(|error| {
            let to = batch.get(sent).and_then(Datagram::addr).map(Addr::Udp);
            self.fd
                .write_error(to.as_ref(), error)
                .with_bytes_transferred(sent)
        })?;
        Ok(sent)
    }

    fn send_all(&self, batch: &[Datagram], sent: &mut usize) -> Result<()> {
        let locked = self.fd.lock(Intent::Write)?;
        let mut destinations = [const { None }; sys::MAX_BATCH];
        let mut most = sys::MAX_BATCH;
        while let rest @ [_, ..] = &batch[*sent..] {
            let ready = self.spell_destinations(rest, &mut destinations[..most])?;
            let count = locked.retry("sendmmsg", |socket| sys::send_batch(socket, rest, ready))?;
            *sent += count;
            // When `sendmmsg` stops short, the kernel discards the reason. If that was a refusal
            // from the peer, it does not come up again until another datagram is refused. So this
            // sends the next one alone and looks for an error, and sends the rest one at a time.
            if count < ready.len() && self.fd.is_connected() {
                most = 1;
                locked.retry("sendmmsg", |socket| {
                    sys::send_batch(socket, &rest[count..], &ready[count..=count])?;
                    take_failure(socket)
                })?;
                *sent += 1;
            }
            maybe_yield();
        }
        Ok(())
    }

    /// Stops before a bad address, which is an error only once the datagrams before it have gone.
    fn spell_destinations<'a>(
        &self,
        batch: &[Datagram],
        destinations: &'a mut [Option<SockAddr>],
    ) -> Result<&'a [Option<SockAddr>]> {
        let peer = self.fd.remote_addr().socket_addr();
        let mut ready = 0;
        for (datagram, destination) in batch.iter().zip(&mut *destinations) {
            let to = datagram.addr.filter(|&to| Some(unmap(to)) != peer);
            *destination = match self.fd.optional_destination(to.map(Addr::Udp).as_ref()) {
                Ok(to) => to,
                Err(error) if ready == 0 => return Err(error),
                Err(_) => break,
            };
            ready += 1;
        }
        Ok(&destinations[..ready])
    }

    /// Starts to receive what is sent to `group` and this socket's port, on `interface` or else on
    /// the one that the routing table gives.
    ///
    /// From then on the socket receives only from the groups that it has joined itself. In Go it
    /// also receives from those of other sockets with its port.
    ///
    /// # Errors
    ///
    /// The conn is closed or has joined already, `group` is not a multicast address that suits it,
    /// or there is no such interface or no route.
    #[doc(alias("JoinGroup", "join_multicast_v4", "join_multicast_v6"))]
    pub fn join_group(
        &self,
        interface: Option<&Interface>,
        group: impl Into<IpAddr>,
    ) -> Result<()> {
        self.fd
            .set_option(|socket| join(socket, index_of(interface), group.into()))
    }

    /// Undoes [`join_group`](Self::join_group).
    ///
    /// # Errors
    ///
    /// The conn is closed, or is not in that group on that interface.
    #[doc(alias("LeaveGroup", "leave_multicast_v4", "leave_multicast_v6"))]
    pub fn leave_group(
        &self,
        interface: Option<&Interface>,
        group: impl Into<IpAddr>,
    ) -> Result<()> {
        let index = index_of(interface);
        self.fd
            .set_option(|socket| match group.into().to_canonical() {
                IpAddr::V4(ip) => {
                    socket.leave_multicast_v4_n(&ip, &InterfaceIndexOrAddress::Index(index))
                }
                IpAddr::V6(ip) => socket.leave_multicast_v6(&ip, index),
            })
    }

    /// Sets the interface by which datagrams for a group leave. With `None`, routing decides.
    ///
    /// # Errors
    ///
    /// The conn is closed, or there is no such interface.
    #[doc(alias = "SetMulticastInterface")]
    pub fn set_multicast_interface(&self, interface: Option<&Interface>) -> Result<()> {
        self.fd
            .set_option(|socket| self.send_through(socket, index_of(interface)))
    }

    /// Whether what this socket sends to a group also reaches the members on this host.
    #[doc(alias = "SetMulticastLoopback")]
    pub fn set_multicast_loopback(&self, enable: bool) -> Result<()> {
        self.fd.set_option(|socket| self.loop_back(socket, enable))
    }

    /// Sets how many hops a datagram for a group may take. The default, 1, keeps it on the link.
    #[doc(alias("SetMulticastHopLimit", "SetMulticastTTL"))]
    pub fn set_multicast_hop_limit(&self, hops: u8) -> Result<()> {
        let setters = [Socket::set_multicast_ttl_v4, Socket::set_multicast_hops_v6];
        self.fd
            .set_option(|socket| self.set_for_both(socket, setters, hops.into()))
    }

    /// Sets a new socket up as Go's `ListenMulticastUDP` does.
    pub(crate) fn listen_to_group(
        &self,
        interface: Option<&Interface>,
        group: ZonedIp,
    ) -> Result<()> {
        let index = interface.map_or(group.scope_id, |interface| interface.index);
        self.fd.control("setsockopt", |socket| {
            self.send_through(socket, index)?;
            self.loop_back(socket, false)?;
            join(socket, index, group.ip)
        })
    }

    fn send_through(&self, socket: &Socket, index: u32) -> io::Result<()> {
        let setters = [sys::set_multicast_interface_v4, Socket::set_multicast_if_v6];
        self.set_for_both(socket, setters, index)
    }

    fn loop_back(&self, socket: &Socket, enable: bool) -> io::Result<()> {
        let setters = [Socket::set_multicast_loop_v4, Socket::set_multicast_loop_v6];
        self.set_for_both(socket, setters, enable)
    }

    /// An IPv6 socket can carry IPv4 too, which has options of its own.
    fn set_for_both<T: Copy>(
        &self,
        socket: &Socket,
        [v4, v6]: [Setter<T>; 2],
        value: T,
    ) -> io::Result<()> {
        if self.fd.domain() == Domain::IPV6 {
            v6(socket, value)?;
        }
        v4(socket, value)
    }
}

type Setter<T> = fn(&Socket, T) -> io::Result<()>;

fn join(socket: &Socket, index: u32, group: IpAddr) -> io::Result<()> {
    let group = group.to_canonical();
    if !group.is_multicast() {
        return Err(Error::from(AddrError::new("not a multicast address", group)).into());
    }
    hear_only_own_groups(socket)?;
    match group {
        IpAddr::V4(ip) => socket.join_multicast_v4_n(&ip, &InterfaceIndexOrAddress::Index(index)),
        IpAddr::V6(ip) => socket.join_multicast_v6(&ip, index),
    }
}

/// By default, a socket on the wildcard hears every group that any socket on the host has joined.
pub(crate) fn hear_only_own_groups(socket: &Socket) -> io::Result<()> {
    for set in [Socket::set_multicast_all_v4, Socket::set_multicast_all_v6] {
        match set(socket, false) {
            // An IPv4 socket lacks the IPv6 option, as does any socket before Linux 4.20.
            Err(error) if error.raw_os_error() == Some(libc::ENOPROTOOPT) => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

/// To the kernel, 0 is no interface in particular.
fn index_of(interface: Option<&Interface>) -> u32 {
    interface.map_or(0, |interface| interface.index)
}
