//! A conn behind the I/O traits of hyper and h2.

use std::cell::Cell;
use std::io;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use hyper::rt::ReadBufCursor;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::{AsyncConn, DynConn, Result};

/// The most that one read takes from the conn.
const MAX_READ: usize = 64 << 10;

/// A conn that one task both lends to a protocol and looks at itself.
///
/// The lock is never contended. It is there because a task's state must be `Send`.
pub(super) struct Wire(Mutex<State>);

struct State {
    conn: AsyncConn,
    /// Bytes that were read ahead, which the next reads return first.
    unread: Vec<u8>,
    /// How the incoming stream ends after `unread`, once that is known.
    end: Option<Result<()>>,
    /// Whether the last write or flush found no room.
    is_blocked: bool,
}

impl Wire {
    pub(super) fn new(conn: DynConn) -> Self {
        Self(Mutex::new(State {
            conn: AsyncConn::new(conn),
            unread: Vec::new(),
            end: None,
            is_blocked: false,
        }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The conn. Its reads miss the bytes that were read ahead.
    pub(super) fn conn(&self) -> DynConn {
        self.lock().conn.get_ref().clone()
    }

    /// The conn, and the bytes that were read ahead.
    pub(super) fn into_parts(self) -> (DynConn, Vec<u8>) {
        let state = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        (state.conn.into_inner(), state.unread)
    }

    /// Reads ahead until `is_enough` says so of the unread bytes. False if the stream ends first.
    pub(super) fn poll_peek(
        &self,
        cx: &mut Context<'_>,
        mut is_enough: impl FnMut(&[u8]) -> bool,
    ) -> Poll<Result<bool>> {
        let mut state = self.lock();
        while !is_enough(&state.unread) {
            let count = ready!(with_buffer(|buf| {
                let count = ready!(state.poll_conn(cx, buf))?;
                state.unread.extend_from_slice(&buf[..count]);
                Poll::Ready(Result::Ok(count))
            }))?;
            if count == 0 {
                return Poll::Ready(Ok(false));
            }
        }
        Poll::Ready(Ok(true))
    }

    /// Puts bytes back in front of the incoming stream.
    pub(super) fn unread(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.lock().unread.splice(..0, bytes.iter().copied());
        }
    }

    /// Whether the last write or flush found no room.
    pub(super) fn is_blocked(&self) -> bool {
        self.lock().is_blocked
    }

    /// Gives `take` up to `most` bytes, or none at the end of the stream.
    pub(super) fn poll_read<T>(
        &self,
        cx: &mut Context<'_>,
        most: usize,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Poll<Result<T>> {
        let mut state = self.lock();
        if state.unread.is_empty() {
            return with_buffer(|buf| {
                let buf = &mut buf[..most.min(MAX_READ)];
                state.poll_conn(cx, buf).map_ok(|count| take(&buf[..count]))
            });
        }
        let count = most.min(state.unread.len());
        let taken = take(&state.unread[..count]);
        // An idle conn must hold no buffer.
        state.unread = state.unread[count..].to_vec();
        Poll::Ready(Ok(taken))
    }

    pub(super) fn poll_write(&self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<Result<usize>> {
        self.poll_writing(|conn| conn.poll_write(cx, buf))
    }

    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_writing(|conn| conn.poll_flush(cx))
    }

    pub(super) fn poll_close_write(&self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_writing(|conn| conn.poll_close_write(cx))
    }

    fn poll_writing<T>(&self, poll: impl FnOnce(&mut AsyncConn) -> Poll<T>) -> Poll<T> {
        let mut state = self.lock();
        let polled = poll(&mut state.conn);
        state.is_blocked = polled.is_pending();
        polled
    }
}

impl State {
    fn poll_conn(&mut self, cx: &mut Context<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        if let Some(end) = &self.end {
            return Poll::Ready(end.clone().map(|()| 0));
        }
        let read = ready!(self.conn.poll_read(cx, buf));
        if !matches!(read, Ok(1..)) && !buf.is_empty() {
            self.end = Some(read.clone().map(drop));
        }
        Poll::Ready(read)
    }
}

/// Lends the thread's read buffer. The protocols' own buffers are uninitialised, and zeroing one
/// for each read would cost more than this copy, and make all of its pages resident.
fn with_buffer<T>(f: impl FnOnce(&mut [u8]) -> T) -> T {
    thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    // It is taken, not borrowed, in case `f` lets another goroutine of this thread run.
    let mut buffer = BUFFER.take();
    if buffer.is_empty() {
        buffer = vec![0; MAX_READ];
    }
    let result = f(&mut buffer);
    BUFFER.set(buffer);
    result
}

/// A pointer to a [`Wire`], as hyper and h2 take it. A shutdown only flushes: the owner closes.
pub(super) struct Io<W>(pub(super) W);

impl<W: Deref<Target = Wire>> hyper::rt::Read for Io<W> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self
            .0
            .poll_read(cx, buf.remaining(), |it| buf.put_slice(it));
        read.map_err(Into::into)
    }
}

impl<W: Deref<Target = Wire>> hyper::rt::Write for Io<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(self, cx, buf)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncWrite::poll_flush(self, cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncWrite::poll_flush(self, cx)
    }
}

impl<W: Deref<Target = Wire>> AsyncRead for Io<W> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self
            .0
            .poll_read(cx, buf.remaining(), |it| buf.put_slice(it));
        read.map_err(Into::into)
    }
}

impl<W: Deref<Target = Wire>> AsyncWrite for Io<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_write(cx, buf).map_err(Into::into)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_flush(cx).map_err(Into::into)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncWrite::poll_flush(self, cx)
    }
}
