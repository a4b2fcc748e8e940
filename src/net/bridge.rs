//! `Bridge`: polls a conn that can only block, by making its calls on goroutines.
//!
//! Each direction has at most one such call in progress. A bridge is itself a conn, whose blocking
//! calls come after the one in progress, so async code can hand it on at any moment.

use std::collections::VecDeque;
use std::io::{IoSlice, Read};
use std::mem;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Arc, MutexGuard};
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::error::check_context;
use super::traits::{PollRead, PollWrite, Polled};
use super::{Addr, Conn, DynConn, Error, Liveness, Result, UnixNetwork};
use crate::context::{Cancel, Context};
use crate::runtime::netpoll::{WatchId, Watcher, Watchers};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{Nanos, go_detached};
use crate::sync::Chan;
use crate::{select, time};

/// The most that one call moves. It is above the size of a datagram, which must not be split.
const MAX_BUFFER: usize = 256 << 10;
/// How much is read to learn that a stream is readable, and that any other conn is.
const STREAM_PROBE: usize = 2 << 10;
const DATAGRAM_PROBE: usize = 64 << 10;
/// How long a write goes on after the last handle is dropped.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Bridge {
    /// The calls in progress share this handle, so any other handle is the user's.
    inner: Arc<DynConn>,
    reads: Arc<BridgeSide<ReadAhead>>,
    writes: Arc<BridgeSide<WriteBehind>>,
}

/// What a read returned, until it is taken. No bytes is the end of the stream.
type ReadAhead = Option<Result<VecDeque<u8>>>;

#[derive(Default)]
struct WriteBehind {
    /// What a write that timed out has left, to be sent before anything else.
    unsent: Vec<u8>,
    /// The last call's error, until it is reported.
    failure: Option<Error>,
    is_shut: bool,
}

trait Buffer: Send + 'static {
    /// A deadline that is renewed before anyone has seen it fire has never fired.
    fn forget_timeout(&mut self);
}

impl Buffer for ReadAhead {
    fn forget_timeout(&mut self) {
        self.take_if(|read| read.as_ref().is_err_and(Error::is_timeout));
    }
}

impl Buffer for WriteBehind {
    fn forget_timeout(&mut self) {
        self.failure.take_if(|error| error.is_timeout());
    }
}

#[derive(Default)]
struct BridgeSide<T>(StaticMutex<CallSlot<T>>);

#[derive(Default)]
struct CallSlot<T> {
    buffer: T,
    call: Option<RunningCall>,
    watchers: Watchers,
    /// A copy of the conn's deadline, for the calls that the buffer serves.
    deadline: Option<Nanos>,
    is_closed: bool,
}

/// A call in progress on a goroutine.
struct RunningCall {
    /// Closed when it ends.
    ended: Chan<()>,
    cancel: Cancel,
}

impl<T> CallSlot<T> {
    fn check(&self) -> Result<()> {
        if self.is_closed {
            return Err(Error::closed());
        }
        match self.deadline {
            Some(deadline) if deadline <= Nanos::now() => Err(Error::timeout()),
            _ => Ok(()),
        }
    }
}

impl<T: Buffer> BridgeSide<T> {
    /// Locks once no call is in progress.
    fn poll_idle(&self, watcher: Watcher<'_>) -> Poll<MutexGuard<'_, CallSlot<T>>> {
        let entry = watcher.to_entry();
        let mut state = self.0.lock();
        if state.call.is_none() {
            return Poll::Ready(state);
        }
        let _replaced = state.watchers.insert(entry);
        drop(state);
        Poll::Pending
    }

    /// Like [`poll_idle`](Self::poll_idle), for a blocking call. The call in progress is bound by
    /// the same deadline and the same close, so only the caller's context is watched here.
    fn wait_idle(&self) -> Result<MutexGuard<'_, CallSlot<T>>> {
        loop {
            let ctx = Context::current();
            check_context()?;
            let state = self.0.lock();
            let Some(ended) = state.call.as_ref().map(|call| call.ended.clone()) else {
                return Ok(state);
            };
            drop(state);
            select! {
                recv(ended) => {}
                recv(ctx.done()) => {}
            }
        }
    }

    /// Runs `call` on a goroutine, and has `store` put its result in the buffer.
    fn start<R: 'static>(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, CallSlot<T>>,
        call: impl FnOnce() -> Result<R> + Send + 'static,
        store: fn(&mut T, Result<R>),
    ) {
        let (ctx, cancel) = Context::background().with_cancel();
        let ended = Chan::new(0);
        state.call = Some(RunningCall {
            ended: ended.clone(),
            cancel,
        });
        let deadline = state.deadline;
        drop(state);
        let direction = Arc::clone(self);
        go_detached(Some("async conn"), Location::caller(), move || {
            let result = panic::catch_unwind(AssertUnwindSafe(|| ctx.run(call)));
            let result = result.unwrap_or_else(|_| Err(Error::other("the conn panicked")));
            let mut state = direction.0.lock();
            store(&mut state.buffer, result);
            if state.deadline != deadline && state.check().is_ok() {
                state.buffer.forget_timeout();
            }
            state.call = None;
            let watchers = state.watchers.take();
            drop(state);
            ended.close();
            watchers.wake();
        });
    }

    fn set_deadline(&self, t: Option<Instant>) {
        let mut state = self.0.lock();
        state.deadline = t.map(Nanos::from);
        state.buffer.forget_timeout();
    }

    fn unwatch(&self, id: WatchId) {
        let removed = self.0.lock().watchers.remove(id);
        drop(removed);
    }

    fn cancel_of_call(&self) -> Option<Cancel> {
        Some(self.0.lock().call.as_ref()?.cancel.clone())
    }
}

impl Bridge {
    /// A handle to `conn` that can be polled in both directions.
    pub(super) fn if_needed(conn: DynConn) -> DynConn {
        match conn.__polled().write {
            Some(_) => Self::if_needed_to_read(conn),
            None => Self::around(conn),
        }
    }

    /// A handle to `conn` whose reading side can be polled.
    pub(super) fn if_needed_to_read(conn: DynConn) -> DynConn {
        match conn.__polled().read {
            Some(_) => conn,
            None => Self::around(conn),
        }
    }

    fn around(inner: DynConn) -> DynConn {
        DynConn::new(Self {
            inner: Arc::new(inner),
            reads: Arc::default(),
            writes: Arc::default(),
        })
    }

    /// Locks once a read has returned, and starts one of `len` bytes if need be.
    fn poll_read_ahead(
        &self,
        watcher: Watcher<'_>,
        len: usize,
    ) -> Poll<Result<MutexGuard<'_, CallSlot<ReadAhead>>>> {
        loop {
            let state = ready!(self.reads.poll_idle(watcher));
            if state.buffer.is_some() {
                return Poll::Ready(Ok(state));
            }
            let conn = Arc::clone(&self.inner);
            let read = move || {
                let mut bytes = vec![0; len.min(MAX_BUFFER)];
                let count = conn.read(&mut bytes)?;
                bytes.truncate(count);
                Ok(bytes.into())
            };
            self.reads
                .start(state, read, |ahead, read| *ahead = Some(read));
        }
    }

    /// Locks once all that earlier writes took has been sent.
    fn poll_sent(
        &self,
        watcher: Watcher<'_>,
    ) -> Poll<Result<MutexGuard<'_, CallSlot<WriteBehind>>>> {
        loop {
            let mut state = ready!(self.writes.poll_idle(watcher));
            if let Some(error) = state.buffer.failure.take() {
                return Poll::Ready(Err(error));
            }
            if state.buffer.unsent.is_empty() {
                return Poll::Ready(Ok(state));
            }
            self.start_write(state);
        }
    }

    /// Like [`poll_sent`](Self::poll_sent), for a blocking call.
    fn wait_sent(&self) -> Result<()> {
        loop {
            let mut state = self.writes.wait_idle()?;
            if let Some(error) = state.buffer.failure.take() {
                return Err(error);
            }
            if state.buffer.unsent.is_empty() {
                return Ok(());
            }
            self.start_write(state);
        }
    }

    fn start_write(&self, mut state: MutexGuard<'_, CallSlot<WriteBehind>>) {
        let (conn, mut bytes) = (Arc::clone(&self.inner), mem::take(&mut state.buffer.unsent));
        let write = move || match conn.write(&bytes) {
            Ok(_) => Ok((Vec::new(), None)),
            Err(error) if error.is_timeout() => {
                let rest = bytes.split_off(error.bytes_transferred().min(bytes.len()));
                Ok((rest, Some(error.with_bytes_transferred(0))))
            }
            Err(error) => Err(error.with_bytes_transferred(0)),
        };
        self.writes.start(state, write, |behind, written| {
            let failed = |error| (Vec::new(), Some(error));
            (behind.unsent, behind.failure) = written.unwrap_or_else(failed);
        });
    }

    fn mark_closed(&self) {
        self.reads.0.lock().is_closed = true;
        self.writes.0.lock().is_closed = true;
    }
}

/// Serves a read from what was read ahead.
fn take(state: &mut CallSlot<ReadAhead>, buf: &mut [u8]) -> Result<usize> {
    if let Some(Ok(_)) = state.buffer {
        state.check()?;
    }
    let mut bytes = state.buffer.take().expect("the caller has looked")?;
    let count = bytes.read(buf)?;
    state.buffer = (!bytes.is_empty()).then_some(Ok(bytes));
    Ok(count)
}

impl PollRead for Bridge {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        if buf.is_empty() {
            return Poll::Ready(Ok(0));
        }
        let mut state = ready!(self.poll_read_ahead(watcher, buf.len()))?;
        Poll::Ready(take(&mut state, buf))
    }

    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()> {
        let len = match self.inner.local_addr() {
            Addr::Tcp(_) => STREAM_PROBE,
            Addr::Unix(addr) if addr.network == UnixNetwork::Stream => STREAM_PROBE,
            _ => DATAGRAM_PROBE,
        };
        self.poll_read_ahead(watcher, len).map(drop)
    }

    fn unwatch_read(&self, id: WatchId) {
        self.reads.unwatch(id);
    }
}

impl PollWrite for Bridge {
    fn poll_write(&self, watcher: Watcher<'_>, bufs: &[IoSlice<'_>]) -> Poll<Result<usize>> {
        let mut state = ready!(self.poll_sent(watcher))?;
        state.check()?;
        let unsent = &mut state.buffer.unsent;
        for buf in bufs {
            unsent.extend(&buf[..buf.len().min(MAX_BUFFER - unsent.len())]);
        }
        let count = unsent.len();
        self.start_write(state);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(&self, watcher: Watcher<'_>) -> Poll<Result<()>> {
        self.poll_sent(watcher).map_ok(drop)
    }

    fn poll_close_write(&self, watcher: Watcher<'_>) -> Poll<Result<()>> {
        loop {
            let state = ready!(self.poll_sent(watcher))?;
            if state.buffer.is_shut {
                return Poll::Ready(Ok(()));
            }
            let conn = Arc::clone(&self.inner);
            self.writes.start(
                state,
                move || conn.close_write(),
                |behind, shut| {
                    (behind.is_shut, behind.failure) = (shut.is_ok(), shut.err());
                },
            );
        }
    }

    fn unwatch_write(&self, id: WatchId) {
        self.writes.unwatch(id);
    }
}

impl Conn for Bridge {
    crate::embed!(Conn from self.inner, except
        read, write, write_vectored, close, abort, close_write, liveness, set_read_deadline,
        set_write_deadline, __polled);

    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        if !buf.is_empty() {
            let mut state = self.reads.wait_idle()?;
            if state.buffer.is_some() {
                return take(&mut state, buf);
            }
        }
        self.inner.read(buf)
    }

    fn write(&self, buf: &[u8]) -> Result<usize> {
        self.wait_sent()?;
        self.inner.write(buf)
    }

    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
        self.wait_sent()?;
        self.inner.write_vectored(bufs)
    }

    fn close(&self) -> Result<()> {
        self.mark_closed();
        self.inner.close()
    }

    fn abort(&self) -> Result<()> {
        self.mark_closed();
        self.inner.abort()
    }

    fn close_write(&self) -> Result<()> {
        self.wait_sent()?;
        self.inner.close_write()
    }

    fn liveness(&self) -> Liveness {
        let below = self.inner.liveness();
        match &self.reads.0.lock().buffer {
            Some(Ok(bytes)) if !bytes.is_empty() && below != Liveness::Dead => Liveness::Readable,
            Some(Err(error)) if !error.is_timeout() => Liveness::Dead,
            _ => below,
        }
    }

    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        let set = self.inner.set_read_deadline(t);
        self.reads.set_deadline(t);
        set
    }

    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
        let set = self.inner.set_write_deadline(t);
        self.writes.set_deadline(t);
        set
    }

    fn __polled(&self) -> Polled<'_> {
        let own = self.inner.__polled();
        Polled {
            read: own.read.or(Some(self)),
            write: own.write.or(Some(self)),
            original: Some(&self.inner),
        }
    }
}

impl Drop for Bridge {
    /// A call in progress has a handle to the conn, and must not keep it open for ever.
    fn drop(&mut self) {
        if let Some(read) = self.reads.cancel_of_call() {
            abandon(&read, &self.inner, DynConn::set_read_deadline);
        }
        if let Some(write) = self.writes.cancel_of_call() {
            let conn = Arc::downgrade(&self.inner);
            time::after_func_once(LINGER, move || {
                if let Some(conn) = conn.upgrade() {
                    abandon(&write, &conn, DynConn::set_write_deadline);
                }
            });
        }
    }
}

/// Ends a call whose result nobody can take.
fn abandon(
    call: &Cancel,
    conn: &DynConn,
    set_deadline: fn(&DynConn, Option<Instant>) -> Result<()>,
) {
    call.cancel();
    if conn.is_only_handle() {
        // The conn may ignore contexts, and nobody else can notice its deadline.
        let _ = set_deadline(conn, Some(time::now()));
    }
}
