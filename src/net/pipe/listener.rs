//! `PipeListener`: a listener whose clients come through buffered pipes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;
use std::{fmt, io};

use super::buffered::{check_capacity, connect};
use super::direction::{NETWORK, check_context, pipe_addr};
use crate::context::Context;
use crate::net::traits::own_methods::impl_with_own_methods;
use crate::net::{Addr, Deadline, DynConn, DynListener, Error, Listener, Result};
use crate::runtime::maybe_yield;
use crate::select;
use crate::sync::Chan;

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
pub struct PipeListener(Arc<Shared>);

struct Shared {
    capacity: usize,
    backlog: Chan<DynConn>,
    /// Set before `backlog` is closed.
    closed: AtomicBool,
    deadline: Deadline,
    dials: AtomicU64,
}

impl PipeListener {
    /// A listener whose conns are [`buffered_pipe`](super::buffered_pipe)s of `capacity` bytes.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[must_use]
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        check_capacity(capacity);
        Self(Arc::new(Shared {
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
        let local = pipe_addr(format!(
            "{NETWORK}:{}",
            self.0.dials.fetch_add(1, SeqCst) + 1
        ));
        let (client, server) = connect(self.0.capacity, &local, &self.addr());
        let queued = self.enqueue(server);
        maybe_yield();
        self.named("dial", queued.map(|()| client))
    }

    fn enqueue(&self, conn: DynConn) -> Result<()> {
        let (ctx, mut conn) = (Context::current(), Some(conn));
        loop {
            check_context()?;
            select! {
                send_from(self.0.backlog, &mut conn) -> sent => {
                    return sent.map_err(|_| io::Error::from_raw_os_error(libc::ECONNREFUSED).into());
                }
                recv(ctx.done()) => {}
            }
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
            self.named("set", self.check_open().map(|()| self.0.deadline.set(t)))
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
