//! Waiting for a conn without a stack: from a future, or before a goroutine starts.

use std::fmt;
use std::future::poll_fn;
use std::io::IoSlice;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::bridge::Bridge;
use super::{DynConn, Result};
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{go_detached, slice_is_over};

/// How many reads, or writes, may be ready in a row before one lets the executor run other tasks.
/// On a worker, the end of the time slice does so too.
const BUDGET: u8 = 128;

/// Any conn, for async code on any executor.
///
/// ```
/// use gonet::net::{self, AsyncConn};
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let mut client = AsyncConn::new(net::dial("tcp", &listener.addr().to_string())?);
/// let mut server = AsyncConn::new(listener.accept()?);
/// gonet::block_on(async {
///     client.write_async(b"hello").await?;
///     let mut buf = [0; 16];
///     let count = server.read_async(&mut buf).await?;
///     assert_eq!(&buf[..count], b"hello");
///     Ok::<(), net::Error>(())
/// })?;
/// # Ok::<(), net::Error>(())
/// ```
///
/// [Deadlines](crate::net::Conn#deadlines) and `close` end a pending call as they end a blocked
/// one. Reach them through [`get_ref`](Self::get_ref). A call that returns `Pending` has taken
/// nothing, so it can be cancelled. With the feature `tokio`, an `AsyncConn` implements Tokio's
/// `AsyncRead` and `AsyncWrite`, and needs no Tokio runtime.
///
/// # Conns that can only block
///
/// Sockets and TLS over them are polled directly, also through a wrapper that leaves the direction
/// to [`embed!`](crate::embed). Any other conn is called from a goroutine, through a buffer of up
/// to 256 KiB each way, which has these effects:
///
/// - A read that was cancelled goes on. Its bytes are kept for this `AsyncConn`, and for the
///   handles from `get_ref` and [`into_inner`](Self::into_inner). Older handles miss them.
/// - A write is ready once its bytes are in the buffer, and a failure comes from the next write or
///   flush. Flush before a close. After a drop, the last write has five seconds to finish.
pub struct AsyncConn {
    conn: DynConn,
    reads: TaskSide,
    writes: TaskSide,
}

/// A call fails if the conn is closed or broken, or the deadline of its direction has passed. Ending
/// the stream also fails as [`close_write`](crate::net::Conn::close_write) does.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl AsyncConn {
    /// Takes a handle to a conn. Other handles stay usable.
    #[must_use]
    pub fn new(c: DynConn) -> Self {
        Self {
            conn: Bridge::if_needed(c),
            reads: TaskSide::new(),
            writes: TaskSide::new(),
        }
    }

    /// The conn, for its addresses, deadlines and close.
    #[must_use]
    pub fn get_ref(&self) -> &DynConn {
        &self.conn
    }

    /// Goes back to blocking calls. No byte is lost in either direction, even if a call is pending.
    #[doc(alias = "Hijack")]
    #[must_use]
    pub fn into_inner(self) -> DynConn {
        self.conn.clone()
    }

    /// Reads as much as is there and fits. On a stream, `Ok(0)` is the end.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        let (reader, watcher) = (self.conn.__polled().reader(), self.reads.watcher(cx));
        self.reads.spend(cx, || reader.poll_read(watcher, buf))
    }

    /// Writes as much of `buf` as there is room for, and returns how much that was.
    pub fn poll_write(&mut self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    /// Like [`poll_write`](Self::poll_write), for the bytes of several buffers.
    pub fn poll_write_vectored(
        &mut self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let (writer, watcher) = (self.conn.__polled().writer(), self.writes.watcher(cx));
        self.writes.spend(cx, || writer.poll_write(watcher, bufs))
    }

    /// Sends what earlier writes have left in a buffer. A socket has no such buffer.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let writer = self.conn.__polled().writer();
        writer.poll_flush(self.writes.watcher(cx))
    }

    /// Flushes, and ends the stream that the peer reads.
    #[doc(alias("CloseWrite", "poll_shutdown"))]
    pub fn poll_close_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let writer = self.conn.__polled().writer();
        writer.poll_close_write(self.writes.watcher(cx))
    }

    /// What a write leaves with the conn to be woken, for one that goes around this type.
    #[cfg(feature = "http")]
    pub(crate) fn write_watcher<'a>(&self, cx: &Context<'a>) -> Watcher<'a> {
        self.writes.watcher(cx)
    }

    /// Waits for data, and reads what fits. Dropping the future loses nothing.
    pub async fn read_async(&mut self, buf: &mut [u8]) -> Result<usize> {
        poll_fn(|cx| self.poll_read(cx, buf)).await
    }

    /// Writes all of `buf`, flushes, and returns its length.
    ///
    /// If the future is dropped, part of `buf` may have been written. Writes through other handles
    /// may come between its parts.
    /// An error's [`bytes_transferred`](crate::net::Error::bytes_transferred) says how much was taken.
    pub async fn write_async(&mut self, buf: &[u8]) -> Result<usize> {
        let mut written = 0;
        let write_all = async {
            loop {
                written += poll_fn(|cx| self.poll_write(cx, &buf[written..])).await?;
                if written == buf.len() {
                    return poll_fn(|cx| self.poll_flush(cx)).await;
                }
            }
        };
        let result = write_all.await;
        result.map_err(|error| error.with_bytes_transferred(written))?;
        Ok(written)
    }

    /// Flushes, and ends the stream that the peer reads.
    pub async fn close_write_async(&mut self) -> Result<()> {
        poll_fn(|cx| self.poll_close_write(cx)).await
    }
}

impl From<DynConn> for AsyncConn {
    fn from(conn: DynConn) -> Self {
        Self::new(conn)
    }
}

impl Drop for AsyncConn {
    fn drop(&mut self) {
        let polled = self.conn.__polled();
        polled.reader().unwatch_read(self.reads.id);
        polled.writer().unwatch_write(self.writes.id);
    }
}

impl fmt::Debug for AsyncConn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncConn").field(&self.conn).finish()
    }
}

/// Reading or writing, which different tasks may do.
struct TaskSide {
    id: WatchId,
    budget: u8,
}

impl TaskSide {
    fn new() -> Self {
        Self {
            id: WatchId::unique(),
            budget: BUDGET,
        }
    }

    fn watcher<'a>(&self, cx: &Context<'a>) -> Watcher<'a> {
        Watcher {
            id: self.id,
            waker: cx.waker(),
        }
    }

    /// Keeps a task whose peer is always ready from starving the other tasks of its thread.
    #[inline]
    fn spend<T>(&mut self, cx: &Context<'_>, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let must_yield = self.budget == 0 || (self.budget < BUDGET && slice_is_over());
        let polled = if must_yield {
            cx.waker().wake_by_ref();
            Poll::Pending
        } else {
            poll()
        };
        match polled {
            Poll::Ready(_) => self.budget -= 1,
            Poll::Pending => self.budget = BUDGET,
        }
        polled
    }
}

#[cfg(feature = "tokio")]
mod tokio_io {
    use std::io::{self, IoSlice};
    use std::pin::Pin;
    use std::task::{Context, Poll, ready};

    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

    use super::AsyncConn;
    use crate::net::Cause;

    /// Needs the `tokio` feature.
    impl AsyncRead for AsyncConn {
        fn poll_read(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            // Spare capacity has to be zeroed for each read, and may be far more than one can fill.
            const MAX_ZEROED: usize = 64 << 10;

            let zeroed = buf.initialized().len() - buf.filled().len();
            let room = buf.initialize_unfilled_to(buf.remaining().min(zeroed.max(MAX_ZEROED)));
            let count = ready!(AsyncConn::poll_read(self.get_mut(), cx, room))?;
            buf.advance(count);
            Poll::Ready(Ok(()))
        }
    }

    /// Needs the `tokio` feature. Shutting down a conn that has no half-close only flushes it.
    impl AsyncWrite for AsyncConn {
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            AsyncConn::poll_write(self.get_mut(), cx, buf).map_err(Into::into)
        }

        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bufs: &[IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            AsyncConn::poll_write_vectored(self.get_mut(), cx, bufs).map_err(Into::into)
        }

        fn is_write_vectored(&self) -> bool {
            true
        }

        fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            AsyncConn::poll_flush(self.get_mut(), cx).map_err(Into::into)
        }

        fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(match ready!(self.get_mut().poll_close_write(cx)) {
                Err(error) if !matches!(error.cause(), Cause::Unsupported) => Err(error.into()),
                _ => Ok(()),
            })
        }
    }
}

/// Runs `f` on a new goroutine once a read of `c` would not wait: there is data, the end of the
/// stream or an error, the conn is closed, or its read deadline has passed.
///
/// Until then the conn has no goroutine, so an idle one costs no stack and no buffer. `f` starts on
/// a worker that has room, so a conn that comes back here between requests is not tied to one.
///
/// ```
/// use gonet::net::{self, DynConn};
///
/// fn echo(conn: DynConn) {
///     let mut buf = [0; 4096];
///     if let Ok(count @ 1..) = conn.read(&mut buf)
///         && conn.write(&buf[..count]).is_ok()
///     {
///         net::go_when_readable(conn, echo);
///     }
/// }
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let client = net::dial("tcp", &listener.addr().to_string())?;
/// net::go_when_readable(listener.accept()?, echo);
/// client.write(b"hello")?;
/// assert_eq!(client.read(&mut [0; 16])?, 5);
/// # Ok::<(), net::Error>(())
/// ```
///
/// It returns at once, and `f` runs exactly once. The caller's context has no effect on the wait:
/// end it with a deadline or a close. On a TLS conn the handshake is done first, and only
/// decrypted data counts. Bytes in a buffered reader of yours are not seen, so use them up first.
///
/// # Conns that can only block
///
/// The only way to learn that a `read` of your own would not wait is to call it. So for a conn or
/// wrapper that has one, and for the in-memory pipes, a goroutine waits in that `read`. The handle
/// that `f` is given returns its result first, and is otherwise the same as `c`: it is equal to it,
/// and `downcast_ref` finds the same type. **Read through that handle**, since older ones and the
/// concrete type miss what was read ahead.
#[track_caller]
pub fn go_when_readable(c: DynConn, f: impl FnOnce(DynConn) + Send + 'static) {
    let conn = Bridge::if_needed_to_read(c);
    let is_costly = conn.__polled().reader().is_costly();
    let pending = IdleConn {
        conn,
        f,
        id: WatchId::unique(),
        site: Location::caller(),
    };
    // The caller is often an accept loop, which must not do each conn's handshake.
    if is_costly {
        pending.resume();
    } else if let Some(ready) = pending.poll() {
        go_detached(None, ready.site, move || ready.run());
    }
}

struct IdleConn<F> {
    conn: DynConn,
    f: F,
    id: WatchId,
    site: &'static Location<'static>,
}

impl<F: FnOnce(DynConn) + Send + 'static> IdleConn<F> {
    /// Gives itself back if the conn is readable. Otherwise the conn keeps it, inside a waker.
    fn poll(self) -> Option<Self> {
        let parked = Arc::new(IdleWaker(StaticMutex::new(WakerState::Polling)));
        let watcher = Watcher {
            id: self.id,
            waker: &Waker::from(Arc::clone(&parked)),
        };
        let reader = self.conn.__polled().reader();
        if reader.poll_readable(watcher).is_ready() {
            return Some(self);
        }
        let mut state = parked.0.lock();
        if let WakerState::Woken = *state {
            drop(state);
            self.resume();
        } else {
            *state = WakerState::Waiting(self);
        }
        None
    }

    /// Looks at the conn again, on the goroutine that will run `f` if it is readable. A wake proves
    /// nothing, and may come from a poller, where TLS cannot decrypt and no destructor may run.
    fn resume(self) {
        go_detached(None, self.site, move || {
            if let Some(ready) = self.poll() {
                ready.run();
            }
        });
    }

    fn run(self) {
        self.conn.__polled().reader().unwatch_read(self.id);
        (self.f)(self.conn);
    }
}

/// The waker of one poll.
struct IdleWaker<F>(StaticMutex<WakerState<F>>);

enum WakerState<F> {
    Polling,
    Waiting(IdleConn<F>),
    Woken,
}

impl<F: FnOnce(DynConn) + Send + 'static> Wake for IdleWaker<F> {
    fn wake(self: Arc<Self>) {
        let before = std::mem::replace(&mut *self.0.lock(), WakerState::Woken);
        if let WakerState::Waiting(pending) = before {
            pending.resume();
        }
    }
}
