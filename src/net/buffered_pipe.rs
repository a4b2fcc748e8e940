//! A pipe with a buffer each way and a listener for such pipes, which stand in for TCP.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, MutexGuard};
use std::time::Instant;

use super::error::check_context;
use super::pipe::{NETWORK, PipeDirection, pipe_addr, reset};
use super::traits::{Probe, ProbeRef, impl_with_own_methods};
use super::{Addr, Cause, Conn, Deadline, DynConn, DynListener, Error, Listener, Liveness, Result};
use crate::context::Context;
use crate::runtime::maybe_yield;
use crate::runtime::primitives::StaticMutex;
use crate::select;
use crate::sync::Chan;

/// Two conns in memory that behave as TCP does, with a buffer of `capacity` bytes each way.
///
/// A write waits only while the buffer is full, and what was written before a close can still be
/// read. Both kinds of half-close work. A call on a closed end fails with an error that
/// [`is_closed`](Error::is_closed), and a write that nobody can read with [`Cause::ClosedPipe`].
///
/// ```
/// let (client, server) = gonet::net::buffered_pipe(4096);
/// client.write(b"request")?;
/// client.close_write()?;
/// assert_eq!(std::io::read_to_string(&server)?, "request");
///
/// server.write(b"reply")?;
/// assert_eq!(client.read(&mut [0; 16])?, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
///
/// If `capacity` is 0. The pipe with no buffer is [`pipe`](super::pipe).
#[doc(alias("bufconn", "duplex"))]
#[must_use]
#[track_caller]
pub fn buffered_pipe(capacity: usize) -> (DynConn, DynConn) {
    check_capacity(capacity);
    connect(capacity, &pipe_addr(NETWORK), &pipe_addr(NETWORK))
}

#[track_caller]
fn check_capacity(capacity: usize) {
    assert!(capacity > 0, "a buffered pipe needs a capacity above 0");
}

fn connect(capacity: usize, first: &Addr, second: &Addr) -> (DynConn, DynConn) {
    let (there, back) = (ByteStream::new(capacity), ByteStream::new(capacity));
    let hangup = Chan::new(0);
    let end =
        |inbound: &Arc<ByteStream>, outbound: &Arc<ByteStream>, local: &Addr, remote: &Addr| {
            DynConn::new(BufferedEnd {
                inbound: Arc::clone(inbound),
                outbound: Arc::clone(outbound),
                reading: PipeDirection::default(),
                writing: PipeDirection::default(),
                hangup: hangup.clone(),
                local: local.clone(),
                remote: remote.clone(),
            })
        };
    (
        end(&back, &there, first, second),
        end(&there, &back, second, first),
    )
}

/// How far the reader or the writer of a stream has gone. It only grows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Open,
    HalfClosed,
    Closed,
}

impl Stage {
    fn check(self) -> Result<()> {
        match self {
            Self::Closed => Err(Error::closed()),
            Self::Open | Self::HalfClosed => Ok(()),
        }
    }
}

#[derive(Default)]
struct Buffer {
    bytes: VecDeque<u8>,
    reader: Stage,
    writer: Stage,
    /// The writer was aborted before it had ended the stream.
    is_reset: bool,
    /// The writer was aborted, before that or after.
    is_aborted: bool,
}

impl Buffer {
    fn is_open(&self) -> bool {
        (self.reader, self.writer) == (Stage::Open, Stage::Open)
    }
}

/// One way through the pipe.
///
/// One read and one write run at a time, so each of the channels has at most one waiter, and one
/// value is enough to make it look again. They are closed once neither has reason to wait.
struct ByteStream {
    state: StaticMutex<Buffer>,
    capacity: usize,
    readable: Chan<()>,
    writable: Chan<()>,
}

impl ByteStream {
    fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            state: StaticMutex::default(),
            capacity,
            readable: Chan::new(1),
            writable: Chan::new(1),
        })
    }

    fn read(&self, direction: &PipeDirection, buf: &mut [u8]) -> Result<usize> {
        loop {
            let mut state = self.state.lock();
            state.reader.check()?;
            direction.check()?;
            let count = buf.len().min(state.bytes.len());
            if state.is_reset && state.bytes.is_empty() && !buf.is_empty() {
                return Err(reset());
            }
            if count > 0 || buf.is_empty() || !state.is_open() {
                state.bytes.read_exact(&mut buf[..count])?;
                drop(state);
                let _ = self.writable.try_send(());
                return Ok(count);
            }
            drop(state);
            direction.wait(&self.readable);
        }
    }

    /// Waits for room, and writes as much of `buf` as fits.
    fn write(&self, direction: &PipeDirection, buf: &[u8]) -> Result<usize> {
        loop {
            let mut state = self.state.lock();
            state.writer.check()?;
            direction.check()?;
            if !state.is_open() {
                return Err(Cause::ClosedPipe.into());
            }
            let count = buf.len().min(self.capacity - state.bytes.len());
            if count > 0 || buf.is_empty() {
                state.bytes.extend(&buf[..count]);
                drop(state);
                let _ = self.readable.try_send(());
                return Ok(count);
            }
            drop(state);
            direction.wait(&self.writable);
        }
    }

    /// Fails if the reader was closed already.
    fn stop_reading(&self, stage: Stage) -> Result<()> {
        let mut state = self.state.lock();
        state.bytes = VecDeque::new();
        let before = state.reader;
        state.reader = before.max(stage);
        self.wake_all(state);
        before.check()
    }

    /// Fails if the writer was closed already.
    fn stop_writing(&self, stage: Stage) -> Result<()> {
        let mut state = self.state.lock();
        let before = state.writer;
        state.writer = before.max(stage);
        self.wake_all(state);
        before.check()
    }

    fn wake_all(&self, state: MutexGuard<'_, Buffer>) {
        drop(state);
        self.readable.close();
        self.writable.close();
    }
}

struct BufferedEnd {
    inbound: Arc<ByteStream>,
    outbound: Arc<ByteStream>,
    reading: PipeDirection,
    writing: PipeDirection,
    /// Closed by the first end to close.
    hangup: Chan<()>,
    local: Addr,
    remote: Addr,
}

impl BufferedEnd {
    fn named<T>(&self, op: &'static str, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            // The ends of a lone pipe are both "pipe", which says nothing.
            let (local, remote) = match self.local == self.remote {
                true => (Addr::Nil, Addr::Nil),
                false => (self.local.clone(), self.remote.clone()),
            };
            error.with_op(op, NETWORK, local, remote)
        })
    }

    fn set_deadline_of(&self, direction: &PipeDirection, t: Option<Instant>) -> Result<()> {
        let stage = self.inbound.state.lock().reader;
        self.named("set", stage.check())?;
        direction.deadline.set(t);
        Ok(())
    }
}

impl Conn for BufferedEnd {
    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        let read = || self.inbound.read(&self.reading, buf);
        self.named("read", self.reading.exclusively(read))
    }

    fn write(&self, buf: &[u8]) -> Result<usize> {
        let send = |rest: &[u8]| self.outbound.write(&self.writing, rest);
        self.named("write", self.writing.write_all(buf, send))
    }

    fn close(&self) -> Result<()> {
        // This order keeps a peer that has seen the end of the stream from writing into the void.
        let reading = self.inbound.stop_reading(Stage::Closed);
        let _ = self.outbound.stop_writing(Stage::Closed);
        self.hangup.close();
        self.named("close", reading)
    }

    fn abort(&self) -> Result<()> {
        let mut state = self.outbound.state.lock();
        state.is_reset |= state.is_open();
        state.is_aborted |= state.writer != Stage::Closed;
        drop(state);
        self.close()
    }

    fn close_read(&self) -> Result<()> {
        self.named("close", self.inbound.stop_reading(Stage::HalfClosed))
    }

    fn close_write(&self) -> Result<()> {
        self.named("close", self.outbound.stop_writing(Stage::HalfClosed))
    }

    fn liveness(&self) -> Liveness {
        match &*self.inbound.state.lock() {
            state if !state.is_open() => Liveness::Dead,
            state if state.bytes.is_empty() => Liveness::Idle,
            _ => Liveness::Readable,
        }
    }

    fn local_addr(&self) -> Addr {
        self.local.clone()
    }

    fn remote_addr(&self) -> Addr {
        self.remote.clone()
    }

    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.set_deadline_of(&self.reading, t)
    }

    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.set_deadline_of(&self.writing, t)
    }

    fn __probe(&self) -> ProbeRef<'_> {
        ProbeRef(Some(self))
    }
}

impl Probe for BufferedEnd {
    fn has_hung_up(&self) -> bool {
        self.outbound.state.lock().reader == Stage::Closed
    }

    fn wait_for_hangup(&self) -> Result<()> {
        loop {
            let stage = self.inbound.state.lock().reader;
            self.named("read", stage.check().and_then(|()| self.reading.check()))?;
            if self.has_hung_up() {
                let is_aborted = self.inbound.state.lock().is_aborted;
                return self.named("read", if is_aborted { Err(reset()) } else { Ok(()) });
            }
            self.reading.wait(&self.hangup);
        }
    }
}

impl Drop for BufferedEnd {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

const BACKLOG: usize = 128;

/// A listener in memory, for testing a server with no socket.
///
/// Clones are handles to one listener, so the server takes one and the test
/// [`dial`](Self::dial)s another. Its address is `pipe`, and its clients' are `pipe:1`, `pipe:2`
/// and so on.
///
/// ```
/// use gonet::net::{self, DynListener, PipeListener};
///
/// fn serve(listener: DynListener) -> net::Result<()> {
///     loop {
///         listener.accept()?.write(b"hello")?;
///     }
/// }
///
/// let listener = PipeListener::new(4096);
/// let server = gonet::go!([listener] serve(listener.into()));
/// assert_eq!(std::io::read_to_string(listener.dial()?)?, "hello");
///
/// listener.close()?;
/// assert!(server.join().unwrap().unwrap_err().is_closed());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("bufconn", "MemoryListener"))]
#[derive(Clone)]
pub struct PipeListener(Arc<ListenerState>);

struct ListenerState {
    capacity: usize,
    backlog: Chan<DynConn>,
    /// Set before `backlog` is closed.
    closed: AtomicBool,
    deadline: Deadline,
    dials: AtomicU64,
}

impl PipeListener {
    /// A listener whose conns are [`buffered_pipe`]s of `capacity` bytes.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[must_use]
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        check_capacity(capacity);
        Self(Arc::new(ListenerState {
            capacity,
            backlog: Chan::new(BACKLOG),
            closed: AtomicBool::new(false),
            deadline: Deadline::new(),
            dials: AtomicU64::new(0),
        }))
    }

    /// Connects to the listener. It waits only while 128 clients have yet to be accepted.
    ///
    /// # Errors
    ///
    /// The listener is closed, which refuses the connection, or the caller's context ended.
    #[doc(alias("Dial", "DialContext"))]
    pub fn dial(&self) -> Result<DynConn> {
        let number = self.0.dials.fetch_add(1, SeqCst) + 1;
        let local = pipe_addr(format!("{NETWORK}:{number}"));
        let (client, server) = connect(self.0.capacity, &local, &self.addr());
        let queued = self.enqueue(server);
        maybe_yield();
        self.named("dial", queued.map(|()| client))
    }

    fn enqueue(&self, conn: DynConn) -> Result<()> {
        let ctx = Context::current();
        check_context()?;
        select! {
            send(self.0.backlog, conn) -> sent => {
                sent.map_err(|_| io::Error::from_raw_os_error(libc::ECONNREFUSED).into())
            }
            recv(ctx.done()) => check_context(),
        }
    }

    fn dequeue(&self) -> Result<DynConn> {
        let ctx = Context::current();
        loop {
            self.check_open()?;
            self.0.deadline.check()?;
            check_context()?;
            select! {
                recv(self.0.backlog) -> conn => return conn.ok_or_else(Error::closed),
                recv(self.0.deadline.chan()) => {}
                recv(ctx.done()) => {}
            }
        }
    }

    fn check_open(&self) -> Result<()> {
        if self.0.closed.load(SeqCst) {
            return Err(Error::closed());
        }
        Ok(())
    }

    fn named<T>(&self, op: &'static str, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.with_op(op, NETWORK, Addr::Nil, Addr::Nil))
    }
}

impl_with_own_methods! {
    impl Listener for PipeListener {
        fn accept(&self) -> Result<DynConn> {
            let conn = self.dequeue();
            maybe_yield();
            self.named("accept", conn)
        }

        fn close(&self) -> Result<()> {
            if self.0.closed.swap(true, SeqCst) {
                return self.named("close", Err(Error::closed()));
            }
            self.0.backlog.close();
            // Clients that were never accepted see the end of the stream.
            self.0.backlog.iter().for_each(drop);
            Ok(())
        }

        fn addr(&self) -> Addr {
            pipe_addr(NETWORK)
        }

        fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.named("set", self.check_open())?;
            self.0.deadline.set(t);
            Ok(())
        }
    }
}

impl From<PipeListener> for DynListener {
    fn from(listener: PipeListener) -> Self {
        Self::new(listener)
    }
}

impl fmt::Debug for PipeListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipeListener")
            .field("queued", &self.0.backlog.len())
            .field("closed", &self.0.closed)
            .finish_non_exhaustive()
    }
}
