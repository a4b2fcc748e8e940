//! TCP, as far as a program can observe it on Linux.
//!
//! Segments stay in order. One that is lost arrives as late as its retransmission would, and while
//! a link is cut they wait on it. This file has the system calls, `segments` the traffic between the
//! two ends, and `timeouts` how an end finds out that its peer is gone.

mod segments;
mod timeouts;

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read};
use std::net::{Shutdown, SocketAddr};

use rustix::event::PollFlags;

use self::segments::{InFlight, Segment};
use super::socket::{Role, SocketId, SocketState, Transport};
use super::topology::{HostId, Route};
use super::{EventKey, Kernel, errno};
use crate::net::fd::simulated::Options;
use crate::runtime::Nanos;
use crate::runtime::netpoll::Mode;

const CLIENT: usize = 0;
const SERVER: usize = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct EndId {
    /// A key of [`Kernel::connections`].
    connection: usize,
    side: usize,
}

impl EndId {
    fn peer(self) -> Self {
        Self {
            side: 1 - self.side,
            ..self
        }
    }
}

/// It lasts until neither end has an owner, since nobody can observe it after that.
pub(super) struct Connection {
    ends: [End; 2],
    /// Since when the link has been cut, in either direction.
    cut_since: Option<Nanos>,
    /// Whether a TLS handshake has been seen on it. Only the trace keeps this up.
    is_encrypted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TcpState {
    Handshake,
    Open,
    /// It was refused or reset, or has timed out.
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Nobody,
    AcceptQueue,
    Socket(SocketId),
}

/// How far the stream that an end sends has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sending {
    Open,
    /// A FIN follows the unsent data.
    Finishing,
    Finished,
}

pub(super) struct End {
    host: HostId,
    addr: SocketAddr,
    options: Options,
    owner: Owner,
    state: TcpState,
    /// The next call takes it.
    pub(super) error: Option<i32>,

    sending: Sending,
    unsent: VecDeque<u8>,
    /// Bytes that have been sent and not acknowledged. A FIN counts as one.
    unacknowledged: usize,
    /// How many more bytes the peer has room for. It is negative if the peer's buffer has shrunk.
    window: isize,
    /// Whether a write has found no room since the last acknowledgement.
    wants_room: bool,
    /// What it has sent and the peer has not got.
    wire: VecDeque<InFlight>,
    /// Whether the first of `wire` is overdue, because the link is cut.
    is_held: bool,
    /// Whether its host has crashed, so that it has nothing left to retransmit.
    has_crashed: bool,

    received: VecDeque<u8>,
    has_fin: bool,
    is_read_shut: bool,

    /// When it last got a segment, or began to connect.
    heard_at: Nanos,
    /// Since when it has had something outstanding on a link that is cut.
    stalled_since: Option<Nanos>,
    /// When it gives up on a segment of which every retransmission is lost.
    retries_end: Option<Nanos>,
    timer: Option<EventKey>,
}

impl End {
    fn new(host: HostId, addr: SocketAddr, options: Options, owner: Owner) -> Self {
        Self {
            host,
            addr,
            options,
            owner,
            state: TcpState::Handshake,
            error: None,
            sending: Sending::Open,
            unsent: VecDeque::new(),
            unacknowledged: 0,
            window: 0,
            wants_room: false,
            wire: VecDeque::new(),
            is_held: false,
            has_crashed: false,
            received: VecDeque::new(),
            has_fin: false,
            is_read_shut: false,
            heard_at: Nanos::now(),
            stalled_since: None,
            retries_end: None,
            timer: None,
        }
    }

    pub(super) fn outstanding(&self) -> usize {
        self.unsent.len() + self.unacknowledged + usize::from(self.sending == Sending::Finishing)
    }

    fn has_read_end(&self) -> bool {
        self.has_fin || self.is_read_shut || self.state == TcpState::Failed
    }

    /// Whether Linux would have it in `CLOSE` or `TIME_WAIT`, where it no longer has a peer.
    fn is_over(&self) -> bool {
        let is_finished = self.sending == Sending::Finished && self.unacknowledged == 0;
        self.state == TcpState::Failed || (self.has_fin && is_finished)
    }

    pub(super) fn read_events(&self) -> PollFlags {
        let has_end = self.has_read_end();
        let mut events = PollFlags::empty();
        events.set(PollFlags::IN, has_end || !self.received.is_empty());
        events.set(PollFlags::RDHUP, has_end);
        events.set(PollFlags::HUP, has_end && self.sending != Sending::Open);
        events.set(PollFlags::ERR, self.error.is_some());
        events
    }
}

impl Kernel {
    #[inline]
    pub(super) fn end(&mut self, id: EndId) -> &mut End {
        &mut self.connections[id.connection].ends[id.side]
    }

    /// The direction in which `id` sends.
    #[inline]
    fn route_from(&self, id: EndId) -> Route {
        let ends = &self.connections[id.connection].ends;
        (ends[id.side].host, ends[id.peer().side].host)
    }

    fn wake(&mut self, id: EndId, mode: Mode) {
        if let Owner::Socket(socket) = self.end(id).owner {
            self.raise(socket, mode);
        }
    }

    pub(super) fn stream_peer(&self, id: EndId) -> Option<SocketAddr> {
        let ends = &self.connections[id.connection].ends;
        let own = &ends[id.side];
        (own.state == TcpState::Open && !own.is_over()).then_some(ends[id.peer().side].addr)
    }

    pub(super) fn connect_stream(&mut self, socket: SocketId, to: SocketAddr) -> io::Result<()> {
        let SocketState { host, options, .. } = self.sockets[socket];
        let (server, source, to) = self.topology.route(host, to)?;
        let from = self.source_addr(socket, source)?;
        let connection = self.connections.insert(Connection {
            ends: [
                End::new(host, from, options, Owner::Socket(socket)),
                // It takes the listener's options when it has found one.
                End::new(server, to, options, Owner::Nobody),
            ],
            cut_since: None,
            is_encrypted: false,
        });
        let client = EndId {
            connection,
            side: CLIENT,
        };
        let entry = &mut self.sockets[socket];
        (entry.local, entry.role) = (from, Role::Stream(client));
        self.send(client, Segment::Syn);
        self.review(connection);
        errno(libc::EINPROGRESS)
    }

    pub(super) fn accept(&mut self, listener: SocketId) -> io::Result<(SocketId, SocketAddr)> {
        let Role::Listener(listener) = &mut self.sockets[listener].role else {
            return errno(libc::EINVAL);
        };
        let Some(id) = listener.queue.pop_front() else {
            return errno(libc::EAGAIN);
        };
        let [client, server] = &mut self.connections[id.connection].ends;
        let socket = self.sockets.insert(SocketState {
            host: server.host,
            transport: Transport::Tcp,
            local: server.addr,
            options: server.options,
            edges: None,
            role: Role::Stream(id),
        });
        server.owner = Owner::Socket(socket);
        Ok((socket, client.addr))
    }

    pub(super) fn set_stream_options(&mut self, id: EndId, options: Options) {
        let end = self.end(id);
        let growth = options.receive_buffer as isize - end.options.receive_buffer as isize;
        end.options = options;
        if growth != 0 && end.state == TcpState::Open {
            self.send(id, Segment::Window(growth));
        }
        self.wake(id, Mode::Write);
        self.review(id.connection);
    }

    pub(super) fn read(&mut self, id: EndId, buf: &mut [u8]) -> io::Result<usize> {
        let end = self.end(id);
        if end.received.is_empty() {
            return match end.error.take_if(|_| !end.has_fin) {
                Some(error) => errno(error),
                None if end.has_read_end() => Ok(0),
                None => errno(libc::EAGAIN),
            };
        }
        let mut count = buf.len().min(end.received.len());
        let route = self.route_from(id.peer());
        let short_reads = self.topology.link(route).short_reads;
        if count > 1 && self.chance(short_reads) {
            count = self.random.u64(1..count as u64) as usize;
        }
        let end = self.end(id);
        end.received.read_exact(&mut buf[..count])?;
        if end.state == TcpState::Open && !end.has_fin {
            self.send(id, Segment::Window(count as isize));
        }
        Ok(count)
    }

    pub(super) fn write(&mut self, id: EndId, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let end = self.end(id);
        if let Some(error) = end.error.take() {
            return errno(error);
        }
        if end.sending != Sending::Open {
            return errno(libc::EPIPE);
        }
        let room = end.options.send_buffer.saturating_sub(end.outstanding());
        if room == 0 && bufs.iter().any(|buf| !buf.is_empty()) {
            end.wants_room = true;
            return errno(libc::EAGAIN);
        }
        let mut count = 0;
        for buf in bufs {
            let fitting = &buf[..buf.len().min(room - count)];
            end.unsent.extend(fitting);
            count += fitting.len();
        }
        self.flush(id);
        // Otherwise the delivery does this, before the call returns.
        if self.arriving.is_empty() {
            self.review(id.connection);
        }
        Ok(count)
    }

    pub(super) fn shutdown(&mut self, id: EndId, how: Shutdown) -> io::Result<()> {
        let end = self.end(id);
        if end.is_over() {
            return errno(libc::ENOTCONN);
        }
        end.is_read_shut |= how != Shutdown::Write;
        if how != Shutdown::Read {
            self.finish(id);
        }
        self.wake(id, Mode::Read);
        self.wake(id, Mode::Write);
        self.review(id.connection);
        Ok(())
    }

    fn finish(&mut self, id: EndId) {
        let end = self.end(id);
        if end.sending == Sending::Open {
            end.sending = Sending::Finishing;
            self.flush(id);
        }
    }

    pub(super) fn close_stream(&mut self, id: EndId) {
        let end = self.end(id);
        end.owner = Owner::Nobody;
        let is_abrupt = end.options.resets_on_close || !end.received.is_empty();
        match end.state {
            TcpState::Handshake => self.fall_silent(id, libc::ECONNABORTED),
            TcpState::Open if is_abrupt && !end.is_over() => self.abort(id),
            TcpState::Open => self.finish(id),
            TcpState::Failed => {}
        }
        self.review(id.connection);
    }

    /// Resets a client whose listener has closed.
    pub(super) fn discard_unaccepted(&mut self, id: EndId) {
        self.end(id).options.resets_on_close = true;
        self.close_stream(id);
    }

    /// Resets both ends of each connection that has a route of which `is_chosen` holds.
    pub(crate) fn reset_connections(&mut self, is_chosen: impl Fn(Route) -> bool) {
        for client in self.clients() {
            let ends = [client, client.peer()];
            if ends.iter().any(|&id| is_chosen(self.route_from(id))) {
                for id in ends {
                    self.fall_silent(id, libc::ECONNRESET);
                }
                self.review(client.connection);
            }
        }
    }

    /// Ends the connections of a host that has crashed, and tells no peer.
    pub(super) fn lose_connections(&mut self, host: HostId) {
        let now = Nanos::now();
        for client in self.clients() {
            for id in [client, client.peer()] {
                let is_dialled = id.side == SERVER && self.end(client).state == TcpState::Handshake;
                let end = self.end(id);
                let departed = end.wire.iter().take_while(|segment| segment.sent <= now);
                let departed = departed.count();
                // A dial that has no answer on its way goes to whoever listens when it gets through.
                let is_unanswered = is_dialled && (departed == 0 || end.is_held);
                if end.host != host || is_unanswered {
                    continue;
                }
                end.owner = Owner::Nobody;
                end.has_crashed = true;
                end.received = VecDeque::new();
                end.wire.truncate(departed);
                self.fail(id, libc::ECONNRESET);
            }
            self.review(client.connection);
        }
    }

    fn clients(&self) -> Vec<EndId> {
        let client = |(connection, _)| EndId {
            connection,
            side: CLIENT,
        };
        self.connections.iter().map(client).collect()
    }

    /// Ends the connection at this end, and leaves `error` for its next call.
    fn fail(&mut self, id: EndId, error: i32) {
        let end = self.end(id);
        if end.state != TcpState::Failed {
            end.error = (!end.is_over()).then_some(error);
            (end.state, end.sending) = (TcpState::Failed, Sending::Finished);
            (end.unsent, end.unacknowledged) = (VecDeque::new(), 0);
            self.wake(id, Mode::Read);
            self.wake(id, Mode::Write);
        }
    }

    /// Fails this end, and tells the peer.
    fn abort(&mut self, id: EndId) {
        self.fail(id, libc::ECONNABORTED);
        self.send(id, Segment::Reset);
    }

    /// Fails this end, and loses what it has sent.
    fn fall_silent(&mut self, id: EndId, error: i32) {
        self.fail(id, error);
        let end = self.end(id);
        (end.wire, end.is_held) = (VecDeque::new(), false);
    }
}
