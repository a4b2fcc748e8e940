//! What is behind a `TlsConn`: a rustls session, driven over a transport from both sides at once.
//!
//! Its locks are taken in this order:
//!
//! | lock | held by | across |
//! | --- | --- | --- |
//! | `handshaking` | whoever does the handshake | all of it |
//! | `incoming` | a read, the handshake, or a close that is kept waiting | reads of the transport |
//! | `outgoing` | a write, a close, a sender in the background, or the handshake | its writes |
//! | `session` | any of those, briefly | rustls and its callbacks, never a wait for the transport |
//!
//! After the handshake a read never takes `outgoing`, because two peers whose reads waited for
//! their writes could wait for each other. What a read has to send is left to a goroutine.

mod close;
mod deadline;
mod handshake;
mod polled;
mod read;
mod write;

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Instant;

use rustls::Connection;

use self::deadline::Deadline;
use self::handshake::PendingHello;
use self::polled::Lock;
use self::read::Incoming;
use self::write::{MAX_BATCH, Outgoing};
use crate::net::traits::Probe;
use crate::net::{Cause, Conn, DynConn, Error, Result};
use crate::runtime::interrupted;
use crate::runtime::netpoll::{Watcher, Watchers};
use crate::runtime::primitives::StaticMutex;
use crate::sync::{Mutex, MutexGuard};
use crate::tls::{ConnectionState, ServerConfig};

pub(super) struct Stream {
    transport: DynConn,
    /// The DNS name that a client asks for.
    server_name: Option<String>,
    /// Set when the handshake is complete.
    state: OnceLock<ConnectionState>,
    /// Holds a value until there is a session.
    handshaking: Mutex<Option<Box<PendingHello>>>,
    incoming: Mutex<Incoming>,
    outgoing: Mutex<Outgoing>,
    /// Set from the start, unless a server's configuration depends on the client's hello.
    session: OnceLock<Mutex<Connection>>,
    read_deadline: Deadline,
    write_deadline: Deadline,
    closed: AtomicBool,
    /// The session has been told to send `close_notify`.
    write_closed: AtomicBool,
    /// A read has had data or the end. `Relaxed`: a close that misses it only takes more care.
    has_read: AtomicBool,
    /// Calls of `write` and `close_write` that are under way.
    writes: AtomicUsize,
    /// There is output that must not wait for the next write: an alert, or a write's remainder.
    overdue: AtomicBool,
    /// A goroutine is on its way to take `outgoing` and send what is overdue.
    sender_queued: AtomicBool,
    /// The polls that wait for a lock. A goroutine is queued for each lock that is listed.
    contenders: StaticMutex<Vec<(Lock, Watchers)>>,
    /// Sends what a poll has left overdue.
    flusher: OnceLock<Waker>,
}

impl Stream {
    pub(super) fn new(
        transport: DynConn,
        session: Connection,
        server_name: Option<String>,
    ) -> Arc<Self> {
        let stream = Self::without_session(transport, server_name, None);
        stream.set_session(session);
        stream
    }

    /// A server that makes its session once it has the client's hello.
    pub(super) fn awaiting_hello(transport: DynConn, config: ServerConfig) -> Arc<Self> {
        Self::without_session(transport, None, Some(PendingHello::new(config)))
    }

    fn without_session(
        transport: DynConn,
        server_name: Option<String>,
        hello: Option<Box<PendingHello>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            transport,
            server_name,
            state: OnceLock::new(),
            handshaking: Mutex::new(hello),
            incoming: Mutex::default(),
            outgoing: Mutex::default(),
            session: OnceLock::new(),
            read_deadline: Deadline::default(),
            write_deadline: Deadline::default(),
            closed: AtomicBool::new(false),
            write_closed: AtomicBool::new(false),
            has_read: AtomicBool::new(false),
            writes: AtomicUsize::new(0),
            overdue: AtomicBool::new(false),
            sender_queued: AtomicBool::new(false),
            contenders: StaticMutex::default(),
            flusher: OnceLock::new(),
        })
    }

    fn set_session(&self, mut session: Connection) {
        session.set_buffer_limit(Some(MAX_BATCH));
        self.session.get_or_init(|| Mutex::new(session));
    }

    /// Unlike a plain `lock`, this does not yield. A slow neighbour would otherwise use up the
    /// deadline of a call that has yet to try the transport.
    fn session(&self) -> MutexGuard<'_, Connection> {
        let session = self.session.get();
        let session = session.expect("a handshake makes the session first");
        let Ok(session) = session.lock_unless(|| None::<Infallible>);
        session
    }

    fn link(&self) -> Link<'_> {
        Link::blocking(&self.transport)
    }

    pub(super) fn transport(&self) -> &DynConn {
        &self.transport
    }

    pub(super) fn state(&self) -> Option<&ConnectionState> {
        self.state.get()
    }

    pub(super) fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.while_open("set", || {
            self.read_deadline
                .set(t, || self.transport.set_read_deadline(t))
        })
    }

    pub(super) fn set_write_deadline(self: &Arc<Self>, t: Option<Instant>) -> Result<()> {
        self.while_open("set", || {
            self.write_deadline
                .set(t, || self.transport.set_write_deadline(t))
        })?;
        self.send_overdue();
        Ok(())
    }

    /// Runs a call unless the stream is closed, and reports a failure as a close if one came during
    /// it.
    fn while_open<T>(&self, op: &'static str, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_open(op)?;
        call().map_err(|error| match self.check_open(op) {
            Ok(()) => error,
            Err(closed) => closed.with_bytes_transferred(error.bytes_transferred()),
        })
    }

    fn check_open(&self, op: &'static str) -> Result<()> {
        if self.closed.load(SeqCst) {
            return Err(self.error(op, Cause::Closed));
        }
        Ok(())
    }

    /// Fails as the transport would, for a step that does not reach it or could not be undone.
    fn check(&self, op: &'static str, deadline: &Deadline) -> Result<()> {
        self.check_open(op)?;
        self.check_deadline(op, deadline)?;
        match interrupted() {
            Some(interrupt) => Err(self.error(op, Error::interrupted(interrupt))),
            None => Ok(()),
        }
    }

    fn check_deadline(&self, op: &'static str, deadline: &Deadline) -> Result<()> {
        if deadline.has_passed() {
            return Err(self.error(op, Cause::DeadlineExceeded));
        }
        Ok(())
    }

    /// Waits for a lock until the caller's context ends. The holder is bound by the same deadline
    /// and the same close, so neither is watched here.
    fn lock<'a, T>(&self, op: &'static str, lock: &'a Mutex<T>) -> Result<MutexGuard<'a, T>> {
        lock.lock_unless(interrupted)
            .map_err(|interrupt| self.error(op, Error::interrupted(interrupt)))
    }

    /// An error of this layer, in the form of the transport's own.
    #[cold]
    fn error(&self, op: &'static str, cause: impl Into<Error>) -> Error {
        let (local, remote) = (self.transport.local_addr(), self.transport.remote_addr());
        let network = local.network().to_owned();
        cause.into().with_op(op, &network, local, remote)
    }
}

/// Whether the transport is still usable after `error`.
fn is_resumable(error: &Error) -> bool {
    error.is_timeout() || error.is_canceled()
}

/// The answers to the questions that a relay asks of any conn.
impl Probe for Stream {
    fn establish(&self) -> Result<()> {
        self.handshake()
    }

    fn has_hung_up(&self) -> bool {
        self.transport.__probe().0.is_some_and(Probe::has_hung_up)
    }

    fn wait_for_hangup(&self) -> Result<()> {
        let below = self.transport.__probe().0.ok_or(Cause::Unsupported)?;
        below.wait_for_hangup()
    }

    fn unacknowledged(&self) -> usize {
        self.transport.__probe().0.map_or(0, Probe::unacknowledged)
    }
}

/// The transport, as one call on a stream uses it.
///
/// Every step of a stream can be resumed after a timeout. So a poll runs the same code as a blocking
/// call, over a link that times out wherever the transport is not ready.
struct Link<'a> {
    transport: &'a DynConn,
    watcher: Option<Watcher<'a>>,
    was_pending: Cell<bool>,
}

impl<'a> Link<'a> {
    fn blocking(transport: &'a DynConn) -> Self {
        Self {
            transport,
            watcher: None,
            was_pending: Cell::new(false),
        }
    }

    /// A link that never waits. `transport` must be one that can be polled.
    fn polled(transport: &'a DynConn, watcher: Watcher<'a>) -> Self {
        Self {
            watcher: Some(watcher),
            ..Self::blocking(transport)
        }
    }

    /// Runs `step` over such a link.
    fn poll<T>(
        transport: &'a DynConn,
        watcher: Watcher<'a>,
        step: impl FnOnce(&Self) -> Result<T>,
    ) -> Poll<Result<T>> {
        let link = Self::polled(transport, watcher);
        match step(&link) {
            Err(error) if link.was_pending.get() && is_resumable(&error) => Poll::Pending,
            result => Poll::Ready(result),
        }
    }

    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        match self.watcher {
            None => self.transport.read(buf),
            Some(watcher) => self.now(self.transport.__polled().reader().poll_read(watcher, buf)),
        }
    }

    /// Writes all of `buf`, or fails and says how far it got.
    fn write(&self, buf: &[u8]) -> Result<usize> {
        let Some(watcher) = self.watcher else {
            return self.transport.write(buf);
        };
        let (writer, mut written) = (self.transport.__polled().writer(), 0);
        while written < buf.len() {
            let count = self.now(writer.poll_write(watcher, &[IoSlice::new(&buf[written..])]));
            written += count.map_err(|error| error.with_bytes_transferred(written))?;
        }
        Ok(written)
    }

    fn now<T>(&self, polled: Poll<Result<T>>) -> Result<T> {
        match polled {
            Poll::Ready(result) => result,
            Poll::Pending => {
                self.was_pending.set(true);
                Err(Error::timeout())
            }
        }
    }
}

/// One write of a link that never waits.
impl io::Write for &Link<'_> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(buf)])
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let watcher = self.watcher.expect("the caller has checked");
        Ok(self.now(self.transport.__polled().writer().poll_write(watcher, bufs))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
