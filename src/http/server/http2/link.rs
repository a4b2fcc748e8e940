//! What h2 reads from and writes to.
//!
//! By itself, h2 makes two writes for each `DATA` frame of 1 KiB or more. Here it writes into a
//! buffer, which the task sends after polling it, so one write carries many frames.

use std::io;
use std::mem;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::http::server::write_buffer::WriteBuffer;
use crate::http::wire::{Io, Wire};
use crate::net;

/// h2 must wait once this much is buffered.
const HIGH_WATER_MARK: usize = 64 << 10;
/// The largest buffer that a conn keeps while it has no streams.
const MAX_IDLE_CAPACITY: usize = 4 << 10;

pub(super) struct Link<'a> {
    wire: &'a Wire,
    /// The lock is never contended. It is there because a task's state must be `Send`.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    buffer: WriteBuffer,
    /// Whether h2 is waiting for the buffer to be sent. No waker is stored for that.
    is_waiting: bool,
    /// Whether a read has been pending during this poll of the task, so that another would be too.
    is_drained: bool,
}

impl<'a> Link<'a> {
    pub(super) fn new(wire: &'a Wire) -> Self {
        let state = Mutex::default();
        Self { wire, state }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each poll of the task must call this before it polls h2.
    pub(super) fn resume_reads(&self) {
        self.lock().is_drained = false;
    }

    /// Sends what h2 has written. Ready with whether h2 was waiting, and must be polled again.
    pub(super) fn poll_send(&self, cx: &mut Context<'_>) -> Poll<net::Result<bool>> {
        let mut state = self.lock();
        ready!(state.buffer.poll_flush(self.wire, cx))?;
        Poll::Ready(Ok(mem::take(&mut state.is_waiting)))
    }

    /// Frees a large buffer, if it is empty.
    pub(super) fn shrink(&self) {
        let bytes = &mut self.lock().buffer.bytes;
        if bytes.is_empty() && bytes.capacity() > MAX_IDLE_CAPACITY {
            *bytes = Vec::new();
        }
    }
}

impl AsyncRead for &Link<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut state = self.lock();
        if state.is_drained {
            return Poll::Pending;
        }
        let read = Pin::new(&mut Io(self.wire)).poll_read(cx, buf);
        state.is_drained = read.is_pending();
        read
    }
}

impl AsyncWrite for &Link<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.lock();
        if state.buffer.bytes.len() >= HIGH_WATER_MARK {
            state.is_waiting = true;
            return Poll::Pending;
        }
        // The client chooses the size of the largest frame.
        let count = buf.len().min(HIGH_WATER_MARK);
        state.buffer.bytes.extend_from_slice(&buf[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Waits until everything has been sent. The task closes the conn.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.lock();
        if state.buffer.bytes.is_empty() {
            return Poll::Ready(Ok(()));
        }
        state.is_waiting = true;
        Poll::Pending
    }
}
