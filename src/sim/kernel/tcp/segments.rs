//! What the two ends of a connection send each other, and what each does when it arrives.

use std::io::Read;
use std::mem;
use std::time::Duration;

use super::{EndId, Owner, Sending, TcpState};
use crate::runtime::Nanos;
use crate::runtime::netpoll::Mode;
use crate::sim::kernel::socket::{Listener, Role, SocketId, Transport};
use crate::sim::kernel::{Event, Kernel};
use crate::sim::trace::{self, Payload};

const LONGEST_SEGMENT: u64 = 64 << 10;
/// A link with a bandwidth sends at least so many segments a second, so that data trickles in.
const SEGMENTS_PER_SECOND: u64 = 100;
/// How soon a SYN that was lost, or has found the backlog full, is sent again.
const SYN_RETRY: Duration = Duration::from_secs(1);
/// Linux's bounds for the retransmission timeout. It adds the lower one to the round trip.
const MIN_RTO: Duration = Duration::from_millis(200);
const MAX_RTO: Duration = Duration::from_secs(120);
/// How a TLS handshake record starts.
const TLS_HANDSHAKE: [u8; 2] = [22, 3];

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

/// A segment on its way.
pub(super) struct InFlight {
    segment: Segment,
    /// When the copy that gets through leaves its host.
    pub(super) sent: Nanos,
    due: Nanos,
    /// The link's rate of loss if earlier copies were lost, and otherwise zero.
    lost_at_rate: f64,
}

impl Kernel {
    pub(super) fn send(&mut self, from: EndId, segment: Segment) {
        let len = match &segment {
            Segment::Data(data) => data.len(),
            _ => 0,
        };
        let route = self.route_from(from);
        let (sent, due) = self.transmit(route, len);
        // Two in three segments are of these kinds, and on a sound link they change no timer.
        if matches!(segment, Segment::Ack(_) | Segment::Window(_))
            && due <= Nanos::now()
            && self.connections[from.connection].cut_since.is_none()
            && self.end(from).wire.is_empty()
        {
            return self.receive(from.peer(), segment);
        }
        self.trace_segment(from, &segment, "sent");
        let mut flight = InFlight {
            segment,
            sent,
            due,
            lost_at_rate: 0.0,
        };
        let loss = self.topology.link(route).tcp_loss;
        if loss > 0.0 && loss < 1.0 {
            self.lose_copies(from, &mut flight, loss);
        }
        let due = flight.due;
        let wire = &mut self.end(from).wire;
        wire.push_back(flight);
        if wire.len() == 1 {
            self.deliver_at(due, from);
        }
    }

    /// Delays a segment by one retransmission timeout for each copy of it that is lost.
    fn lose_copies(&mut self, from: EndId, flight: &mut InFlight, loss: f64) {
        let (sender, receiver) = self.route_from(from);
        let there = self.topology.link((sender, receiver)).latency;
        let back = self.topology.link((receiver, sender)).latency;
        let mut timeout = match flight.segment {
            Segment::Syn | Segment::SynAck => SYN_RETRY,
            Segment::Data(_) | Segment::Fin => MIN_RTO.saturating_add(there.saturating_add(back)),
            // The next acknowledgement makes up for one that is lost.
            _ => return,
        };
        let patience = self.end(from).patience();
        let mut delay = Duration::ZERO;
        while delay < patience && self.chance(loss) {
            delay += timeout.min(MAX_RTO);
            timeout = timeout.saturating_mul(2);
        }
        if delay.is_zero() {
            return;
        }
        self.trace_segment(from, &flight.segment, &format!("lost for {delay:?}"));
        flight.sent = flight.sent + delay;
        flight.due = flight.due + delay;
        flight.lost_at_rate = loss;
        if delay >= patience && matches!(flight.segment, Segment::Data(_) | Segment::Fin) {
            let end = self.end(from);
            end.retries_end.get_or_insert(Nanos::after(patience));
        }
    }

    /// Acknowledgements and changes of the window are left out.
    #[inline]
    fn trace_segment(&mut self, from: EndId, segment: &Segment, fate: &str) {
        if !trace::is_on() {
            return;
        }
        let name = match segment {
            Segment::Syn => "SYN",
            Segment::SynAck => "SYN-ACK",
            Segment::Fin => "FIN",
            Segment::KeepAlive => "keep-alive",
            Segment::Reset => "RST",
            Segment::Established | Segment::Ack(_) | Segment::Window(_) => return,
            Segment::Data(data) => {
                let connection = &mut self.connections[from.connection];
                connection.is_encrypted |= data.starts_with(&TLS_HANDSHAKE);
                let payload = match connection.is_encrypted {
                    true => Payload::Encrypted(data.len()),
                    false => Payload::Plain(data),
                };
                return trace::packet(format!("{} {fate}", self.describe(from)), payload);
            }
        };
        self.trace_connection(from, &format!("{name} {fate}"));
    }

    pub(super) fn trace_connection(&self, from: EndId, event: &str) {
        trace::note(|| format!("{} {event}", self.describe(from)));
    }

    fn describe(&self, from: EndId) -> String {
        let ends = &self.connections[from.connection].ends;
        let (own, peer) = (ends[from.side].addr, ends[from.peer().side].addr);
        format!(
            "tcp {}",
            self.topology.describe(self.route_from(from), own, peer)
        )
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
            let mut data = mem::take(&mut self.spare_buffer);
            let end = self.end(id);
            let len = end.unsent.len().min(end.window as usize);
            data.resize(len.min(longest as usize), 0);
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
    pub(crate) fn deliver_segments(&mut self, from: EndId) {
        if !self.connections.contains(from.connection) {
            return;
        }
        let (now, is_cut) = (
            Nanos::now(),
            self.topology.is_cut_for_tcp(self.route_from(from)),
        );
        let mut has_delivered = false;
        while let Some(&InFlight { due, .. }) = self.end(from).wire.front() {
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
            let flight = self.end(from).wire.pop_front().expect("it is first");
            self.trace_segment(from, &flight.segment, "arrived");
            self.receive(from.peer(), flight.segment);
            has_delivered = true;
        }
        self.review(from.connection);
    }

    /// Follows any change to which links are cut or lossy.
    pub(crate) fn links_changed(&mut self) {
        for client in self.clients() {
            for id in [client, client.peer()] {
                let route = self.route_from(id);
                let loss = self.topology.link(route).tcp_loss;
                let end = self.end(id);
                let has_improved = |flight: &InFlight| flight.lost_at_rate > loss;
                let is_waiting = end.is_held || end.wire.iter().any(has_improved);
                if is_waiting && !self.topology.is_cut_for_tcp(route) {
                    self.retransmit(id);
                }
            }
            self.review(client.connection);
        }
    }

    fn retransmit(&mut self, id: EndId) {
        let end = self.end(id);
        end.is_held = false;
        end.retries_end = None;
        let has_crashed = end.has_crashed;
        for InFlight { segment, .. } in mem::take(&mut end.wire) {
            if !has_crashed || matches!(segment, Segment::Reset) {
                self.send(id, segment);
            }
        }
    }

    fn receive(&mut self, id: EndId, segment: Segment) {
        let end = self.end(id);
        end.heard_at = Nanos::now();
        match segment {
            Segment::Reset => {
                let error = match end.state {
                    TcpState::Handshake => libc::ECONNREFUSED,
                    _ if end.has_fin && end.sending == Sending::Open => libc::EPIPE,
                    _ => libc::ECONNRESET,
                };
                self.fail(id, error);
            }
            _ if end.state == TcpState::Failed => self.send(id, Segment::Reset),
            Segment::Syn => self.answer_syn(id),
            Segment::SynAck => {
                end.state = TcpState::Open;
                self.send(id, Segment::Established);
                self.wake(id, Mode::Write);
            }
            Segment::Established => self.queue_for_accept(id),
            Segment::Data(_) if end.owner == Owner::Nobody => self.abort(id),
            Segment::Data(data) => {
                end.received.extend(&data);
                self.send(id, Segment::Ack(data.len()));
                self.wake(id, Mode::Read);
                self.spare_buffer = data;
            }
            Segment::Fin => {
                end.has_fin = true;
                self.send(id, Segment::Ack(1));
                self.wake(id, Mode::Read);
            }
            Segment::Ack(count) => {
                end.unacknowledged -= count;
                if mem::take(&mut end.wants_room) {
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
            let retry = InFlight {
                segment: Segment::Syn,
                sent: Nanos::after(SYN_RETRY),
                due: Nanos::after(SYN_RETRY),
                lost_at_rate: 0.0,
            };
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
        (end.state, end.owner) = (TcpState::Open, Owner::AcceptQueue);
        self.raise(socket, Mode::Read);
    }
}
