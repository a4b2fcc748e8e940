//! The state that every call on a stream shares, its deadlines and its errors.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

use rustls::Connection;

use super::deadline::Deadline;
use super::hello::PendingHello;
use super::link::Link;
use super::polled::Lock;
use super::read::Incoming;
use super::write::{MAX_RECORD, Outgoing};
use crate::net::{Cause, DynConn, Error, Result};
use crate::runtime::interrupted;
use crate::runtime::netpoll::Watchers;
use crate::runtime::primitives::StaticMutex;
use crate::sync::{Mutex, MutexGuard};
use crate::tls::{ConnectionState, ServerConfig};

pub(in crate::tls) struct Stream {
    pub(super) transport: DynConn,
    /// The DNS name that a client asks for.
    pub(super) server_name: Option<String>,
    /// Set when the handshake is complete.
    pub(super) state: OnceLock<ConnectionState>,
    /// Holds a value until there is a session.
    pub(super) handshaking: Mutex<Option<Box<PendingHello>>>,
    pub(super) incoming: Mutex<Incoming>,
    pub(super) outgoing: Mutex<Outgoing>,
    /// Set from the start, unless a server's configuration depends on the client's hello.
    pub(super) session: OnceLock<Mutex<Connection>>,
    pub(super) read_deadline: Deadline,
    pub(super) write_deadline: Deadline,
    pub(super) closed: AtomicBool,
    /// The session has been told to send `close_notify`.
    pub(super) write_closed: AtomicBool,
    /// A read has had data or the end. `Relaxed`: a close that misses it only takes more care.
    pub(super) has_read: AtomicBool,
    /// Calls of `write` and `close_write` that are under way.
    pub(super) writes: AtomicUsize,
    /// There is output that must not wait for the next write: an alert, or a write's remainder.
    pub(super) overdue: AtomicBool,
    /// A goroutine is on its way to take `outgoing` and send what is overdue.
    pub(super) sender_queued: AtomicBool,
    /// The polls that wait for a lock. A goroutine is queued for each lock that is listed.
    pub(super) contenders: StaticMutex<Vec<(Lock, Watchers)>>,
    /// Sends what a poll has left overdue.
    pub(super) flusher: OnceLock<Waker>,
}

impl Stream {
    pub(in crate::tls) fn new(
        transport: DynConn,
        session: Connection,
        server_name: Option<String>,
    ) -> Arc<Self> {
        let stream = Self::without_session(transport, server_name, None);
        stream.set_session(session);
        stream
    }

    /// A server that makes its session once it has the client's hello.
    pub(in crate::tls) fn awaiting_hello(transport: DynConn, config: ServerConfig) -> Arc<Self> {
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

    pub(super) fn set_session(&self, mut session: Connection) {
        session.set_buffer_limit(Some(MAX_RECORD));
        self.session.get_or_init(|| Mutex::new(session));
    }

    pub(super) fn session(&self) -> MutexGuard<'_, Connection> {
        let session = self.session.get();
        session.expect("a handshake makes the session first").lock()
    }

    pub(super) fn link(&self) -> Link<'_> {
        Link::blocking(&self.transport)
    }

    pub(in crate::tls) fn transport(&self) -> &DynConn {
        &self.transport
    }

    pub(in crate::tls) fn state(&self) -> Option<&ConnectionState> {
        self.state.get()
    }

    pub(in crate::tls) fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.while_open("set", || {
            self.read_deadline
                .set(t, || self.transport.set_read_deadline(t))
        })
    }

    pub(in crate::tls) fn set_write_deadline(self: &Arc<Self>, t: Option<Instant>) -> Result<()> {
        self.while_open("set", || {
            self.write_deadline
                .set(t, || self.transport.set_write_deadline(t))
        })?;
        self.send_overdue();
        Ok(())
    }

    /// Runs a call unless the stream is closed, and reports a failure as a close if one came during
    /// it.
    pub(super) fn while_open<T>(
        &self,
        op: &'static str,
        call: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.check_open(op)?;
        call().map_err(|error| match self.check_open(op) {
            Ok(()) => error,
            Err(closed) => closed.with_bytes_transferred(error.bytes_transferred()),
        })
    }

    pub(super) fn check_open(&self, op: &'static str) -> Result<()> {
        if self.closed.load(SeqCst) {
            return Err(self.error(op, Cause::Closed));
        }
        Ok(())
    }

    /// Fails as the transport would, for a step that does not reach it or could not be undone.
    pub(super) fn check(&self, op: &'static str, deadline: &Deadline) -> Result<()> {
        self.check_open(op)?;
        let expired = deadline.has_passed().then(Error::timeout);
        let cause = expired.or_else(|| interrupted().map(Error::interrupted));
        cause.map_or(Ok(()), |cause| Err(self.error(op, cause)))
    }

    /// Waits for a lock until the caller's context ends. The holder is bound by the same deadline
    /// and the same close, so neither is watched here.
    pub(super) fn lock<'a, T>(
        &self,
        op: &'static str,
        lock: &'a Mutex<T>,
    ) -> Result<MutexGuard<'a, T>> {
        lock.lock_unless(interrupted)
            .map_err(|interrupt| self.error(op, Error::interrupted(interrupt)))
    }

    /// An error of this layer, in the form of the transport's own.
    #[cold]
    pub(super) fn error(&self, op: &'static str, cause: impl Into<Error>) -> Error {
        let (local, remote) = (self.transport.local_addr(), self.transport.remote_addr());
        let network = local.network().to_owned();
        cause.into().with_op(op, &network, local, remote)
    }
}

/// Whether the transport is still usable after `error`.
pub(super) fn is_resumable(error: &Error) -> bool {
    error.is_timeout() || error.is_canceled()
}
