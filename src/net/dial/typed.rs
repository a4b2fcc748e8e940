//! Dialling an address that is already a value, for a conn of the concrete type.

use std::net::SocketAddr;

use super::Dialer;
use crate::context::Context;
use crate::net::addr::Network;
use crate::net::fd::NetFd;
use crate::net::{Addr, IpConn, Result, TcpConn, UdpConn, UnixAddr, UnixConn, ZonedIp};

/// Connects to `remote` on a TCP network, from `local` or an address that the kernel picks.
///
/// ```
/// use gonet::net;
///
/// let listener = net::listen_tcp("tcp", ([127, 0, 0, 1], 0).into())?;
/// let conn = net::dial_tcp("tcp", None, listener.addr().socket_addr().unwrap())?;
/// conn.set_no_delay(false)?;
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Errors
///
/// If the network is another, or no connection can be made.
#[doc(alias = "DialTCP")]
pub fn dial_tcp(network: &str, local: Option<SocketAddr>, remote: SocketAddr) -> Result<TcpConn> {
    Dialer::new().dial_tcp(&Context::background(), network, local, remote)
}

/// Like [`dial_tcp`], on a UDP network.
///
/// # Errors
///
/// As for `dial_tcp`.
#[doc(alias = "DialUDP")]
pub fn dial_udp(network: &str, local: Option<SocketAddr>, remote: SocketAddr) -> Result<UdpConn> {
    Dialer::new().dial_udp(&Context::background(), network, local, remote)
}

/// Like [`dial_tcp`], on an IP network with a protocol, such as `"ip4:icmp"`.
///
/// # Errors
///
/// As for `dial_tcp`, or if the process lacks `CAP_NET_RAW`.
#[doc(alias = "DialIP")]
pub fn dial_ip(network: &str, local: Option<ZonedIp>, remote: ZonedIp) -> Result<IpConn> {
    Dialer::new().dial_ip(&Context::background(), network, local, remote)
}

/// Like [`dial_tcp`], on a Unix network. That decides the kind of socket, whatever the addresses
/// say.
///
/// # Errors
///
/// As for `dial_tcp`, or if `remote` is empty. A `"unixgram"` socket with a `local` name may have
/// an empty `remote`, and is then not connected.
#[doc(alias = "DialUnix")]
pub fn dial_unix(network: &str, local: Option<&UnixAddr>, remote: &UnixAddr) -> Result<UnixConn> {
    Dialer::new().dial_unix(&Context::background(), network, local, remote)
}

/// In these, `local` takes the place of [`local_addr`](Self::local_addr), even when it is `None`.
impl Dialer {
    /// [`net::dial_tcp`](dial_tcp) with this dialer's options and a context.
    ///
    /// # Errors
    ///
    /// The errors of that function and of [`dial_context`](Self::dial_context).
    #[doc(alias = "DialTCP")]
    pub fn dial_tcp(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<SocketAddr>,
        remote: SocketAddr,
    ) -> Result<TcpConn> {
        let fd = self.dial_addr(ctx, network, local.map(Addr::Tcp), Addr::Tcp(remote))?;
        Ok(TcpConn::new(fd, self.options.keep_alive))
    }

    /// [`net::dial_udp`](dial_udp) with this dialer's options and a context.
    ///
    /// # Errors
    ///
    /// As for [`dial_tcp`](Self::dial_tcp).
    #[doc(alias = "DialUDP")]
    pub fn dial_udp(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<SocketAddr>,
        remote: SocketAddr,
    ) -> Result<UdpConn> {
        self.dial_addr(ctx, network, local.map(Addr::Udp), Addr::Udp(remote))
            .map(UdpConn::new)
    }

    /// [`net::dial_ip`](dial_ip) with this dialer's options and a context.
    ///
    /// # Errors
    ///
    /// As for [`dial_tcp`](Self::dial_tcp).
    #[doc(alias = "DialIP")]
    pub fn dial_ip(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<ZonedIp>,
        remote: ZonedIp,
    ) -> Result<IpConn> {
        self.dial_addr(ctx, network, local.map(Addr::Ip), Addr::Ip(remote))
            .map(IpConn::new)
    }

    /// [`net::dial_unix`](dial_unix) with this dialer's options and a context.
    ///
    /// # Errors
    ///
    /// As for [`dial_tcp`](Self::dial_tcp).
    #[doc(alias = "DialUnix")]
    pub fn dial_unix(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<&UnixAddr>,
        remote: &UnixAddr,
    ) -> Result<UnixConn> {
        let local = local.cloned().map(Addr::Unix);
        self.dial_addr(ctx, network, local, Addr::Unix(remote.clone()))
            .map(UnixConn::new)
    }

    fn dial_addr(
        &self,
        ctx: &Context,
        name: &str,
        local: Option<Addr>,
        remote: Addr,
    ) -> Result<NetFd> {
        let local = local.unwrap_or(Addr::Nil);
        let connected = Network::parse_for(name, &remote)
            .and_then(|parsed| ctx.run(|| self.begin(name, parsed, &local).connect(&remote)));
        connected.map_err(|error| error.with_op("dial", name, local, remote))
    }
}
