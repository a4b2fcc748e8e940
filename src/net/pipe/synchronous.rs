//! Go's `net.Pipe`, in which a write meets its reads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::direction::{Direction, NETWORK, pipe_addr, reset};
use crate::context::Context;
use crate::net::traits::{Probe, ProbeRef};
use crate::net::{Addr, Cause, Conn, DynConn, Error, Liveness, Result};
use crate::runtime::maybe_yield;
use crate::select;
use crate::sync::{Chan, TryRecvError};

/// Two conns in memory, with no buffer: a write returns when the other end has read all of it.
///
/// It behaves as Go's does, which is not quite as a socket does:
///
/// - Once an end is closed or dropped, the other reads the end of the stream, and every other
///   read, write or new deadline on either fails with [`Cause::ClosedPipe`].
/// - A second close succeeds, and there is no half-close.
/// - An empty write waits for a read, which returns `Ok(0)` although the stream has not ended.
///   The helpers of [`io`](crate::io) skip it, unless the pipe is behind a wrapper.
///
/// [`buffered_pipe`](super::buffered_pipe) is nearer to TCP.
///
/// ```
/// let (client, server) = gonet::net::pipe();
/// gonet::go(move || client.write(b"hello"));
/// assert_eq!(std::io::read_to_string(server)?, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "Pipe")]
#[must_use]
pub fn pipe() -> (DynConn, DynConn) {
    let (there, back, broken) = (Lane::new(), Lane::new(), Chan::new(0));
    let aborted = Arc::default();
    let end = |inbound: &Lane, outbound: &Lane| {
        DynConn::new(End {
            inbound: inbound.clone(),
            outbound: outbound.clone(),
            reading: Direction::new(),
            writing: Direction::new(),
            closed: AtomicBool::new(false),
            aborted: Arc::clone(&aborted),
            broken: broken.clone(),
        })
    };
    (end(&back, &there), end(&there, &back))
}

/// Whether `conn` is an end of a [`pipe`] whose last `Ok(0)` can only have been an empty write.
pub(crate) fn is_unended_pipe(conn: &dyn Conn) -> bool {
    conn.downcast_ref::<End>()
        .is_some_and(|end| !end.has_ended())
}

/// One way through the pipe. A reader says how much it has room for, and the writer that takes the
/// request answers it at once, so neither can give up with bytes in between.
#[derive(Clone)]
struct Lane {
    room: Chan<usize>,
    bytes: Chan<Vec<u8>>,
}

impl Lane {
    fn new() -> Self {
        Self {
            room: Chan::new(0),
            bytes: Chan::new(0),
        }
    }
}

struct End {
    inbound: Lane,
    outbound: Lane,
    reading: Direction,
    writing: Direction,
    /// Set before `broken` is closed.
    closed: AtomicBool,
    /// Whether the first end to close was aborted. Set before `broken` is closed.
    aborted: Arc<AtomicBool>,
    /// Closed by the first end to close.
    broken: Chan<()>,
}

impl End {
    fn check_unbroken(&self) -> Result<()> {
        match self.broken.try_recv() {
            Err(TryRecvError::Closed) => Err(Cause::ClosedPipe.into()),
            _ => Ok(()),
        }
    }

    /// Whether the other end has closed, and this one has not.
    fn has_ended(&self) -> bool {
        self.check_unbroken().is_err() && !self.closed.load(SeqCst)
    }

    fn receive(&self, buf: &mut [u8]) -> Result<usize> {
        let ctx = Context::current();
        loop {
            if let Err(error) = self.check_unbroken() {
                return match (self.has_ended(), self.aborted.load(SeqCst)) {
                    (true, false) => Ok(0),
                    (true, true) => Err(reset()),
                    (false, _) => Err(error),
                };
            }
            self.reading.check()?;
            select! {
                send(self.inbound.room, buf.len()) -> _ => break,
                recv(self.broken) => {}
                recv(self.reading.deadline.chan()) => {}
                recv(ctx.done()) => {}
            }
        }
        let bytes = self.inbound.bytes.recv().expect("a lane is never closed");
        buf[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    /// Hands the start of `buf` to one read.
    fn send(&self, buf: &[u8]) -> Result<usize> {
        let ctx = Context::current();
        let room = loop {
            self.check_unbroken()?;
            self.writing.check()?;
            select! {
                recv(self.outbound.room) -> room => break room.expect("a lane is never closed"),
                recv(self.broken) => {}
                recv(self.writing.deadline.chan()) => {}
                recv(ctx.done()) => {}
            }
        };
        let count = room.min(buf.len());
        let sent = self.outbound.bytes.send(buf[..count].to_vec());
        sent.expect("a lane is never closed");
        Ok(count)
    }

    fn set_deadline_of(&self, direction: &Direction, t: Option<Instant>) -> Result<()> {
        self.check_unbroken()?;
        direction.deadline.set(t);
        Ok(())
    }

    fn shut(&self) {
        self.closed.store(true, SeqCst);
        self.broken.close();
    }
}

/// Go names the operation in all errors but that of a closed pipe.
fn op_error(op: &'static str, error: Error) -> Error {
    match error.cause() {
        Cause::ClosedPipe => error,
        _ => error.with_op(op, NETWORK, Addr::Nil, Addr::Nil),
    }
}

impl Conn for End {
    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        let result = self.receive(buf);
        maybe_yield();
        result.map_err(|error| op_error("read", error))
    }

    fn write(&self, buf: &[u8]) -> Result<usize> {
        let result = self.writing.write_all(buf, |rest| self.send(rest));
        result.map_err(|error| op_error("write", error))
    }

    fn close(&self) -> Result<()> {
        self.shut();
        Ok(())
    }

    fn abort(&self) -> Result<()> {
        if self.check_unbroken().is_ok() {
            self.aborted.store(true, SeqCst);
        }
        self.close()
    }

    fn liveness(&self) -> Liveness {
        // A writer that is waiting cannot be seen without reading from it.
        let unbroken = self.check_unbroken();
        unbroken.map_or(Liveness::Dead, |()| Liveness::Unknown)
    }

    fn local_addr(&self) -> Addr {
        pipe_addr(NETWORK)
    }

    fn remote_addr(&self) -> Addr {
        pipe_addr(NETWORK)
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

impl Probe for End {
    fn has_hung_up(&self) -> bool {
        self.check_unbroken().is_err()
    }

    fn wait_for_hangup(&self) -> Result<()> {
        while !self.has_hung_up() {
            self.reading.check()?;
            self.reading.wait(&self.broken);
        }
        Ok(())
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.shut();
    }
}
