//! Joining multicast groups, and sending to them.

use std::io;
use std::net::IpAddr;

use socket2::{Domain, InterfaceIndexOrAddress};

use super::UdpConn;
use crate::net::fd::Socket;
use crate::net::fd::sys;
use crate::net::{AddrError, Error, Interface, Result, ZonedIp};

impl UdpConn {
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
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetMulticastLoopback")]
    pub fn set_multicast_loopback(&self, enable: bool) -> Result<()> {
        self.fd.set_option(|socket| self.loop_back(socket, enable))
    }

    /// Sets how many hops a datagram for a group may take. The default, 1, keeps it on the link.
    ///
    /// # Errors
    ///
    /// The conn is closed.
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
        let setters = [
            sys::option::set_multicast_interface_v4,
            Socket::set_multicast_if_v6,
        ];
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
