//! Go's `net.Pipe`, in which a write meets its reads, and what the buffered pipe shares with it.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::error::check_context;
use super::traits::{Probe, ProbeRef};
use super::{Addr, Cause, Conn, Deadline, DynConn, Error, Liveness, Result};
use crate::context::Context;
use crate::runtime::{interrupted, maybe_yield};
use crate::select;
use crate::sync::{Chan, Mutex, TryRecvError};

/// Two conns in memory, with no buffer: a write returns when the other end has read all of it.
///
/// It behaves as Go's does, which is not quite as a socket does:
///
/// - Once an end is closed or dropped, the other reads the end of the stream, and every other
///   read, write or new deadline on either fails with [`Cause::ClosedPipe`].
/// - A second close succeeds, and there is no half-close.
/// - An empty write waits for a read, which then goes on waiting: its `Ok(0)` would mean the end.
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
    let (first, second) = PipeEnd::pair();
    (DynConn::new(first), DynConn::new(second))
}

/// One way through the pipe. A reader says how much it has room for, and the writer that takes the
/// request answers it at once, so neither can give up with bytes in between.
#[derive(Clone)]
struct Lane {
    room: Chan<usize>,
    bytes: Chan<Vec<u8>>,
}

pub(crate) struct PipeEnd {
    inbound: Lane,
    outbound: Lane,
    reading: PipeDirection,
    writing: PipeDirection,
    /// Set before `broken` is closed.
    closed: AtomicBool,
    /// What the first end to close left for the other, if anything. Set before `broken` is closed.
    reason: Arc<OnceLock<Option<Error>>>,
    /// Closed by the first end to close.
    broken: Chan<()>,
}

impl PipeEnd {
    pub(crate) fn pair() -> (Self, Self) {
        let lane = || Lane {
            room: Chan::new(0),
            bytes: Chan::new(0),
        };
        let (there, back, reason, broken) = (lane(), lane(), Arc::default(), Chan::new(0));
        let end = |inbound: &Lane, outbound: &Lane| Self {
            inbound: inbound.clone(),
            outbound: outbound.clone(),
            reading: PipeDirection::default(),
            writing: PipeDirection::default(),
            closed: AtomicBool::new(false),
            reason: Arc::clone(&reason),
            broken: broken.clone(),
        };
        (end(&back, &there), end(&there, &back))
    }

    /// Closes this end. If it is the first to close, the other's reads fail with `reason`.
    pub(crate) fn close_with(&self, reason: Option<Error>) {
        self.closed.store(true, SeqCst);
        self.reason.get_or_init(|| reason);
        self.broken.close();
    }

    /// What the other end was closed with, unless this one is closed too.
    pub(crate) fn passed_error(&self) -> Option<Error> {
        let reason = self.reason.get()?;
        reason.clone().filter(|_| !self.closed.load(SeqCst))
    }

    fn check_unbroken(&self) -> Result<()> {
        match self.broken.try_recv() {
            Err(TryRecvError::Closed) => Err(Cause::ClosedPipe.into()),
            _ => Ok(()),
        }
    }

    fn receive(&self, buf: &mut [u8]) -> Result<usize> {
        let ctx = Context::current();
        loop {
            match self.check_unbroken() {
                Err(error) if self.closed.load(SeqCst) => return Err(error),
                Err(_) => match self.reason.get() {
                    Some(Some(reason)) => return Err(reason.clone()),
                    _ => return Ok(0),
                },
                Ok(()) => self.reading.check()?,
            }
            select! {
                send(self.inbound.room, buf.len()) -> _ => {}
                recv(self.broken) => continue,
                recv(self.reading.deadline.chan()) => continue,
                recv(ctx.done()) => continue,
            }
            let bytes = self.inbound.bytes.recv().expect("a lane is never closed");
            if !bytes.is_empty() || buf.is_empty() {
                buf[..bytes.len()].copy_from_slice(&bytes);
                return Ok(bytes.len());
            }
        }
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

    fn set_deadline_of(&self, direction: &PipeDirection, t: Option<Instant>) -> Result<()> {
        self.check_unbroken()?;
        direction.deadline.set(t);
        Ok(())
    }
}

/// Go names the operation in all errors but that of a closed pipe.
fn op_error(op: &'static str, error: Error) -> Error {
    match error.cause() {
        Cause::ClosedPipe => error,
        _ => error.with_op(op, NETWORK, Addr::Nil, Addr::Nil),
    }
}

impl Conn for PipeEnd {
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
        self.close_with(None);
        Ok(())
    }

    fn abort(&self) -> Result<()> {
        self.close_with(Some(reset()));
        Ok(())
    }

    fn liveness(&self) -> Liveness {
        // A writer that is waiting cannot be seen without reading from it.
        match self.check_unbroken() {
            Ok(()) => Liveness::Unknown,
            Err(_) => Liveness::Dead,
        }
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

impl Probe for PipeEnd {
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

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.close_with(None);
    }
}

pub(super) const NETWORK: &str = "pipe";

pub(super) fn pipe_addr(address: impl Into<String>) -> Addr {
    Addr::Custom {
        network: NETWORK.to_owned(),
        address: address.into(),
    }
}

/// What the peer of an aborted end reads.
pub(super) fn reset() -> Error {
    io::Error::from_raw_os_error(libc::ECONNRESET).into()
}

/// The reading or the writing of one end.
#[derive(Default)]
pub(super) struct PipeDirection {
    pub(super) deadline: Deadline,
    lock: Mutex<()>,
}

impl PipeDirection {
    /// Fails if the deadline has passed or the caller's context has ended.
    pub(super) fn check(&self) -> Result<()> {
        self.deadline.check()?;
        check_context()
    }

    /// Runs `call` when no other does. That one is bound by the same deadline and the same close,
    /// so neither is watched here.
    pub(super) fn exclusively(&self, call: impl FnOnce() -> Result<usize>) -> Result<usize> {
        // A free lock is taken even under an ended context, so that `call` can rank a close above it.
        let locked = self.lock.lock_unless(interrupted);
        let result = match locked {
            Ok(_alone) => call(),
            Err(interrupt) => Err(Error::interrupted(interrupt)),
        };
        maybe_yield();
        result
    }

    /// Writes all of `buf` under the lock, by calling `send` with the rest at least once.
    pub(super) fn write_all(
        &self,
        buf: &[u8],
        send: impl Fn(&[u8]) -> Result<usize>,
    ) -> Result<usize> {
        self.exclusively(|| {
            let mut written = 0;
            loop {
                let sent = send(&buf[written..]);
                written += sent.map_err(|error| error.with_bytes_transferred(written))?;
                if written == buf.len() {
                    return Ok(written);
                }
                maybe_yield();
            }
        })
    }

    /// Waits for `event`, the deadline or the end of the caller's context.
    pub(super) fn wait(&self, event: &Chan<()>) {
        let ctx = Context::current();
        select! {
            recv(event) => {}
            recv(self.deadline.chan()) => {}
            recv(ctx.done()) => {}
        }
    }
}
