//! What the two ends of a connection send each other, and what each does when it arrives.

use std::io::Read;
use std::time::Duration;

use super::{EndId, Owner, Sending, State};
use crate::runtime::Nanos;
use crate::runtime::netpoll::Mode;
use crate::sim::kernel::socket::{Listener, Role, SocketId, Transport};
use crate::sim::kernel::{Event, Kernel};

const LONGEST_SEGMENT: u64 = 64 << 10;
/// A link with a bandwidth sends at least so many segments a second, so that data trickles in.
const SEGMENTS_PER_SECOND: u64 = 100;
/// How soon a SYN that has found the backlog full is sent again.
const SYN_RETRY: Duration = Duration::from_secs(1);

pub(super) enum Segment {
    Syn,
    SynAck,
    /// The last step of the handshake.
    Established,
    Data(Vec<u8>),
    Fin,
    /// So many more bytes have arrived.
    Ack(usize),
    /// There is room for so many more bytes, or fewer.
    Window(isize),
    KeepAlive,
    Reset,
}

impl Kernel {
    pub(super) fn send(&mut self, from: EndId, segment: Segment) {
        let len = match &segment {
            Segment::Data(data) => data.len(),
            _ => 0,
        };
        let due = self.transmit(self.route_from(from), len);
        // Two in three segments are of these kinds, and on a sound link they change no timer.
        if matches!(segment, Segment::Ack(_) | Segment::Window(_))
            && due <= Nanos::now()
            && self.connections[from.connection].cut_since.is_none()
            && self.end(from).wire.is_empty()
        {
            return self.receive(from.peer(), segment);
        }
        let wire = &mut self.end(from).wire;
        wire.push_back((due, segment));
        if wire.len() == 1 {
            self.deliver_at(due, from);
        }
    }

    fn deliver_at(&mut self, due: Nanos, from: EndId) {
        if due <= Nanos::now() {
            self.arriving.push_back(from);
        } else {
            self.schedule(due, Event::Segment(from));
        }
    }

    /// Sends as much as the peer has room for.
    pub(super) fn flush(&mut self, id: EndId) {
        while !self.end(id).unsent.is_empty() && self.end(id).window > 0 {
            let route = self.route_from(id);
            let bandwidth = self.topology.link(route).bandwidth;
            let longest = bandwidth.map_or(LONGEST_SEGMENT, |bytes| {
                (bytes.get() / SEGMENTS_PER_SECOND).clamp(1, LONGEST_SEGMENT)
            });
            let end = self.end(id);
            let len = end.unsent.len().min(end.window as usize);
            let mut data = vec![0; len.min(longest as usize)];
            (end.unsent.read_exact(&mut data)).expect("it has so many bytes");
            end.window -= data.len() as isize;
            end.unacknowledged += data.len();
            self.send(id, Segment::Data(data));
        }
        let end = self.end(id);
        if end.sending == Sending::Finishing && end.unsent.is_empty() {
            end.sending = Sending::Finished;
            end.unacknowledged += 1;
            self.send(id, Segment::Fin);
        }
    }

    /// Delivers the segments of `from` that are due. It does no harm if none is, or if the
    /// connection has gone or been replaced.
    pub(in crate::sim::kernel) fn deliver_segments(&mut self, from: EndId) {
        if !self.connections.contains(from.connection) {
            return;
        }
        let (now, is_cut) = (Nanos::now(), self.topology.is_cut(self.route_from(from)));
        let mut has_delivered = false;
        while let Some(&(due, _)) = self.end(from).wire.front() {
            if due > now {
                // Otherwise it is the segment that was first before, and has its event.
                if has_delivered {
                    self.deliver_at(due, from);
                }
                break;
            }
            if is_cut {
                self.end(from).is_held = true;
                break;
            }
            let (_, segment) = self.end(from).wire.pop_front().expect("it is first");
            self.receive(from.peer(), segment);
            has_delivered = true;
        }
        self.review(from.connection);
    }

    /// Follows any change to which links are cut.
    pub(in crate::sim) fn links_changed(&mut self) {
        for client in self.clients() {
            for id in [client, client.peer()] {
                let route = self.route_from(id);
                if self.end(id).is_held && !self.topology.is_cut(route) {
                    self.end(id).is_held = false;
                    self.retransmit(id);
                }
            }
            self.review(client.connection);
        }
    }

    fn retransmit(&mut self, id: EndId) {
        for (_, segment) in std::mem::take(&mut self.end(id).wire) {
            self.send(id, segment);
        }
    }

    fn receive(&mut self, id: EndId, segment: Segment) {
        let end = self.end(id);
        end.heard_at = Nanos::now();
        match segment {
            Segment::Reset => {
                let error = match end.state {
                    State::Handshake => libc::ECONNREFUSED,
                    _ if end.has_fin && end.sending == Sending::Open => libc::EPIPE,
                    _ => libc::ECONNRESET,
                };
                self.fail(id, error);
            }
            _ if end.state == State::Failed => self.send(id, Segment::Reset),
            Segment::Syn => self.answer_syn(id),
            Segment::SynAck => {
                end.state = State::Open;
                self.send(id, Segment::Established);
                self.wake(id, Mode::Write);
            }
            Segment::Established => self.queue_for_accept(id),
            Segment::Data(_) if end.owner == Owner::Nobody => self.abort(id),
            Segment::Data(data) => {
                end.received.extend(&data);
                self.send(id, Segment::Ack(data.len()));
                self.wake(id, Mode::Read);
            }
            Segment::Fin => {
                end.has_fin = true;
                self.send(id, Segment::Ack(1));
                self.wake(id, Mode::Read);
            }
            Segment::Ack(count) => {
                end.unacknowledged -= count;
                if std::mem::take(&mut end.wants_room) {
                    self.wake(id, Mode::Write);
                }
            }
            Segment::Window(growth) => {
                end.window += growth;
                self.flush(id);
            }
            Segment::KeepAlive => {}
        }
    }

    fn listener_for(&mut self, server: EndId) -> Option<(SocketId, &mut Listener)> {
        let [client, server] = &self.connections[server.connection].ends;
        let listens = |role: &Role| matches!(role, Role::Listener(_));
        let place = (server.host, Transport::Tcp);
        let socket = self.receiver(place, client.addr, server.addr, listens)?;
        match &mut self.sockets[socket].role {
            Role::Listener(listener) => Some((socket, listener)),
            _ => None,
        }
    }

    fn answer_syn(&mut self, id: EndId) {
        let Some((socket, listener)) = self.listener_for(id) else {
            return self.abort(id);
        };
        if listener.queue.len() > listener.backlog {
            let retry = (Nanos::after(SYN_RETRY), Segment::Syn);
            return self.end(id.peer()).wire.push_front(retry);
        }
        let [client, server] = &mut self.connections[id.connection].ends;
        server.options = self.sockets[socket].options;
        client.window = server.options.receive_buffer as isize;
        server.window = client.options.receive_buffer as isize;
        self.send(id, Segment::SynAck);
    }

    fn queue_for_accept(&mut self, id: EndId) {
        let Some((socket, listener)) = self.listener_for(id) else {
            return self.abort(id);
        };
        listener.queue.push_back(id);
        let end = self.end(id);
        (end.state, end.owner) = (State::Open, Owner::AcceptQueue);
        self.raise(socket, Mode::Read);
    }
}
