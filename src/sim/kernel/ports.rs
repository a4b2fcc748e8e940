//! Which socket has which address.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use super::socket::{Role, SocketId, SocketState, Transport};
use super::topology::HostId;
use super::{Kernel, errno};

/// Linux's default.
const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;

#[derive(Default)]
pub(super) struct Ports {
    bound: BTreeMap<(HostId, Transport, u16), Vec<SocketId>>,
    /// How many ephemeral ports have been tried. They are taken in turn, so that a late packet for
    /// a closed socket does not reach the next one.
    tried: usize,
}

impl SocketState {
    /// Whether it gets what is sent to `ip`, on its port.
    fn covers(&self, ip: IpAddr) -> bool {
        let own = self.local.ip();
        let is_dual_stack = own.is_ipv6() && !self.options.only_v6;
        own == ip || (own.is_unspecified() && (own.is_ipv6() == ip.is_ipv6() || is_dual_stack))
    }

    fn can_share_port_with(&self, other: &Self) -> bool {
        let (own, others) = (&self.options, &other.options);
        let is_listening = matches!(other.role, Role::Listener(_));
        !(self.covers(other.local.ip()) || other.covers(self.local.ip()))
            || (own.reuse_port && others.reuse_port)
            || (own.reuse_address && others.reuse_address && !is_listening)
    }
}

impl Kernel {
    pub(super) fn bind(&mut self, id: SocketId, mut addr: SocketAddr) -> io::Result<()> {
        let entry = &mut self.sockets[id];
        let (host, transport, unbound) = (entry.host, entry.transport, entry.local);
        if unbound.port() != 0 {
            return errno(libc::EINVAL);
        }
        if !addr.ip().is_unspecified() && !self.topology.has_addr(host, addr.ip()) {
            return errno(libc::EADDRNOTAVAIL);
        }
        if addr.port() == 0 {
            addr.set_port(self.ports.free_port(host, transport)?);
        }
        entry.local = addr;
        let key = (host, transport, addr.port());
        let holders = self.ports.bound.entry(key).or_default();
        let can_share =
            |&other: &SocketId| self.sockets[id].can_share_port_with(&self.sockets[other]);
        if !holders.iter().all(can_share) {
            self.sockets[id].local = unbound;
            return errno(libc::EADDRINUSE);
        }
        holders.push(id);
        Ok(())
    }

    /// Gives a socket that is about to send a port if it has none, and returns the address that its
    /// packets come from. `source` is the one that the route prefers.
    pub(super) fn source_addr(&mut self, id: SocketId, source: IpAddr) -> io::Result<SocketAddr> {
        let local = self.sockets[id].local;
        if local.port() == 0 {
            self.bind(id, local)?;
        }
        let mut local = self.sockets[id].local;
        if local.ip().is_unspecified() {
            local.set_ip(source);
        }
        if local.is_ipv6() != source.is_ipv6() {
            return errno(libc::ENETUNREACH);
        }
        if local.ip().is_loopback() && !source.is_loopback() {
            return errno(libc::EINVAL);
        }
        Ok(local)
    }

    pub(super) fn unbind(&mut self, id: SocketId) {
        let entry = &self.sockets[id];
        let key = (entry.host, entry.transport, entry.local.port());
        if let Some(holders) = self.ports.bound.get_mut(&key) {
            holders.retain(|&holder| holder != id);
            if holders.is_empty() {
                self.ports.bound.remove(&key);
            }
        }
    }

    /// The socket for a packet, among those that `accept` it. If several share the port, each sender
    /// always gets the same one.
    pub(super) fn receiver(
        &self,
        (host, transport): (HostId, Transport),
        from: SocketAddr,
        to: SocketAddr,
        accept: impl Fn(&Role) -> bool,
    ) -> Option<SocketId> {
        let holders = self.ports.bound.get(&(host, transport, to.port()))?;
        let mut fitting = holders.iter().copied().filter(|&id| {
            let entry = &self.sockets[id];
            entry.covers(to.ip()) && accept(&entry.role)
        });
        let at = usize::from(from.port()).checked_rem(fitting.clone().count())?;
        fitting.nth(at)
    }
}

impl Ports {
    fn free_port(&mut self, host: HostId, transport: Transport) -> io::Result<u16> {
        for _ in EPHEMERAL {
            let port = EPHEMERAL.start() + (self.tried % EPHEMERAL.len()) as u16;
            self.tried += 1;
            if !self.bound.contains_key(&(host, transport, port)) {
                return Ok(port);
            }
        }
        errno(libc::EADDRNOTAVAIL)
    }
}
