//! UDP, and the faults of datagrams.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::time::Duration;

use rustix::event::PollFlags;

use super::socket::{Role, SocketId, Transport};
use super::topology::{HostId, Route};
use super::{Event, Kernel, errno};
use crate::runtime::Nanos;
use crate::runtime::netpoll::Mode;
use crate::sim::trace::{self, Payload};

const LONGEST_V4: usize = 65_507;
const LONGEST_V6: usize = 65_527;
/// What a datagram counts for in a buffer beside its data, so that empty ones fill it too.
const OVERHEAD: usize = 64;
/// A link drops datagrams while so many bytes of them are on their way.
const LINK_CAPACITY: usize = 16 << 20;
/// A datagram that is reordered is held back for up to this long plus the link's latency.
const REORDERING_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Packet {
    route: Route,
    from: SocketAddr,
    to: SocketAddr,
    /// `None` is ICMP's "port unreachable".
    data: Option<Vec<u8>>,
    /// When the last of it leaves its host.
    sent: Nanos,
}

impl Packet {
    fn len(&self) -> usize {
        self.data.as_ref().map_or(0, Vec::len)
    }
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) peer: Option<SocketAddr>,
    pub(super) error: Option<i32>,
    queue: VecDeque<(SocketAddr, Vec<u8>)>,
    bytes: usize,
}

impl Inbox {
    pub(super) fn read_events(&self) -> PollFlags {
        let mut events = PollFlags::empty();
        events.set(PollFlags::IN, !self.queue.is_empty());
        events.set(PollFlags::ERR, self.error.is_some());
        events
    }
}

impl Kernel {
    fn inbox(&mut self, id: SocketId) -> io::Result<&mut Inbox> {
        match &mut self.sockets[id].role {
            Role::Datagrams(inbox) => Ok(inbox),
            _ => errno(libc::ENOTCONN),
        }
    }

    pub(super) fn connect_datagrams(&mut self, id: SocketId, to: SocketAddr) -> io::Result<()> {
        let (_, source, to) = self.topology.route(self.sockets[id].host, to)?;
        self.sockets[id].local = self.source_addr(id, source)?;
        self.inbox(id)?.peer = Some(to);
        Ok(())
    }

    pub(super) fn recv_from(
        &mut self,
        id: SocketId,
        buf: &mut [u8],
    ) -> io::Result<(usize, SocketAddr)> {
        let inbox = self.inbox(id)?;
        if let Some(error) = inbox.error.take() {
            return errno(error);
        }
        let Some((from, data)) = inbox.queue.pop_front() else {
            return errno(libc::EAGAIN);
        };
        inbox.bytes -= data.len() + OVERHEAD;
        let count = data.len().min(buf.len());
        buf[..count].copy_from_slice(&data[..count]);
        Ok((data.len(), from))
    }

    pub(super) fn send_to(
        &mut self,
        id: SocketId,
        bufs: &[IoSlice<'_>],
        to: Option<SocketAddr>,
    ) -> io::Result<usize> {
        let Some(to) = to.or(self.inbox(id)?.peer) else {
            return errno(libc::EDESTADDRREQ);
        };
        let entry = &self.sockets[id];
        if to.port() == 0 {
            return errno(libc::EINVAL);
        }
        if to.is_ipv4() && entry.options.only_v6 {
            return errno(libc::ENETUNREACH);
        }
        let host = entry.host;
        let (destination, source, to) = self.topology.route(host, to)?;
        let len = bufs.iter().map(|buf| buf.len()).sum();
        if len > if to.is_ipv4() { LONGEST_V4 } else { LONGEST_V6 } {
            return errno(libc::EMSGSIZE);
        }
        if let Some(error) = self.inbox(id)?.error.take() {
            return errno(error);
        }
        let packet = Packet {
            route: (host, destination),
            from: self.source_addr(id, source)?,
            to,
            data: Some(Vec::from_iter(bufs.iter().map(|buf| &**buf)).concat()),
            sent: Nanos::now(),
        };
        let duplication = self.topology.link(packet.route).duplication;
        self.trace_packet(&packet, "sent");
        if self.chance(duplication) {
            self.trace_packet(&packet, "duplicated");
            self.send_packet(packet.clone());
        }
        self.send_packet(packet);
        Ok(len)
    }

    fn trace_packet(&self, packet: &Packet, fate: &str) {
        if trace::is_on() {
            let ends = self.topology.describe(packet.route, packet.from, packet.to);
            match &packet.data {
                Some(data) => trace::packet(format!("udp {ends} {fate}"), Payload::Plain(data)),
                None => trace::note(|| format!("udp {ends} port unreachable {fate}")),
            }
        }
    }

    /// Drops the datagrams that wait for their turn on a slow link from `host`.
    pub(super) fn lose_unsent_datagrams(&mut self, host: HostId) {
        self.events.retain(|_, event| match event {
            Event::Datagram(packet) if packet.route.0 == host && packet.sent > Nanos::now() => {
                self.topology.link(packet.route).datagram_bytes -= packet.len() + OVERHEAD;
                false
            }
            _ => true,
        });
    }

    fn send_packet(&mut self, mut packet: Packet) {
        let (route, size) = (packet.route, packet.len() + OVERHEAD);
        let link = *self.topology.link(route);
        let is_full = link.datagram_bytes + size > LINK_CAPACITY;
        if self.topology.is_cut(route) || is_full || self.chance(link.udp_loss) {
            return self.trace_packet(&packet, "lost");
        }
        self.topology.link(route).datagram_bytes += size;
        let (sent, mut arrival) = self.transmit(route, packet.len());
        packet.sent = sent;
        if self.chance(link.reordering) {
            arrival = arrival + self.up_to(link.latency.saturating_add(REORDERING_DELAY));
        }
        if arrival <= Nanos::now() {
            self.deliver_packet(packet);
        } else {
            self.schedule(arrival, Event::Datagram(packet));
        }
    }

    pub(super) fn deliver_packet(&mut self, packet: Packet) {
        let (route, from, to) = (packet.route, packet.from, packet.to);
        self.topology.link(route).datagram_bytes -= packet.len() + OVERHEAD;
        if self.topology.is_cut(route) {
            return self.trace_packet(&packet, "lost");
        }
        self.trace_packet(&packet, "arrived");
        let hears = |role: &Role| matches!(role, Role::Datagrams(inbox) if inbox.peer.is_none_or(|peer| peer == from));
        let Some(id) = self.receiver((route.1, Transport::Udp), from, to, hears) else {
            if packet.data.is_some() {
                self.send_packet(Packet {
                    route: (route.1, route.0),
                    from: to,
                    to: from,
                    data: None,
                    sent: Nanos::now(),
                });
            }
            return;
        };
        let capacity = self.sockets[id].options.receive_buffer;
        let inbox = self.inbox(id).expect("only such a socket hears it");
        match packet.data {
            Some(data) if inbox.bytes < capacity => {
                inbox.bytes += data.len() + OVERHEAD;
                inbox.queue.push_back((from, data));
            }
            Some(_) => return self.trace_packet(&packet, "dropped by a full buffer"),
            None if inbox.peer.is_some() => inbox.error = Some(libc::ECONNREFUSED),
            None => return,
        }
        self.raise(id, Mode::Read);
    }
}
