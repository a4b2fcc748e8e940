//! `AsyncConn`.

use std::fmt;
use std::future::poll_fn;
use std::io::IoSlice;
use std::task::{Context, Poll};

use super::bridge::Bridge;
use crate::net::{DynConn, Result};
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::runtime::slice_is_over;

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
    reads: Direction,
    writes: Direction,
}

impl AsyncConn {
    /// Takes a handle to a conn. Other handles stay usable.
    #[must_use]
    pub fn new(c: DynConn) -> Self {
        Self {
            conn: Bridge::if_needed(c),
            reads: Direction::new(),
            writes: Direction::new(),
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
    ///
    /// # Errors
    ///
    /// The conn is closed or broken, or the read deadline has passed.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        let (reader, watcher) = (self.conn.__polled().reader(), self.reads.watcher(cx));
        self.reads.spend(cx, || reader.poll_read(watcher, buf))
    }

    /// Writes as much of `buf` as there is room for, and returns how much that was.
    ///
    /// # Errors
    ///
    /// The conn is closed or broken, or the write deadline has passed.
    pub fn poll_write(&mut self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    /// Like [`poll_write`](Self::poll_write), for the bytes of several buffers.
    ///
    /// # Errors
    ///
    /// Those of [`poll_write`](Self::poll_write).
    pub fn poll_write_vectored(
        &mut self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let (writer, watcher) = (self.conn.__polled().writer(), self.writes.watcher(cx));
        self.writes.spend(cx, || writer.poll_write(watcher, bufs))
    }

    /// Sends what earlier writes have left in a buffer. A socket has no such buffer.
    ///
    /// # Errors
    ///
    /// Those of [`poll_write`](Self::poll_write).
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.conn
            .__polled()
            .writer()
            .poll_flush(self.writes.watcher(cx))
    }

    /// Flushes, and ends the stream that the peer reads.
    ///
    /// # Errors
    ///
    /// Those of [`poll_write`](Self::poll_write) and [`close_write`](crate::net::Conn::close_write).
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
    ///
    /// # Errors
    ///
    /// Those of [`poll_read`](Self::poll_read).
    pub async fn read_async(&mut self, buf: &mut [u8]) -> Result<usize> {
        poll_fn(|cx| self.poll_read(cx, buf)).await
    }

    /// Writes all of `buf`, flushes, and returns its length.
    ///
    /// If the future is dropped, part of `buf` may have been written. Writes through other handles
    /// may come between its parts.
    ///
    /// # Errors
    ///
    /// Those of [`poll_write`](Self::poll_write).
    /// [`bytes_transferred`](crate::net::Error::bytes_transferred) says how much was taken.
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
    ///
    /// # Errors
    ///
    /// Those of [`poll_close_write`](Self::poll_close_write).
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
struct Direction {
    id: WatchId,
    budget: u8,
}

impl Direction {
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
        self.budget = if polled.is_ready() {
            self.budget - 1
        } else {
            BUDGET
        };
        polled
    }
}
