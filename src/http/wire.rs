//! A conn that is polled, with the bytes that were read ahead of its protocol.

use std::cell::Cell;
use std::io::IoSlice;
use std::mem;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};

use crate::io::BufReader;
use crate::net::{AsyncConn, DynConn, Result};
use crate::runtime::netpoll::Watcher;
use crate::runtime::primitives::StaticMutex;

/// How much of a body is read or written at a time. With its framing, a piece fits in the 64 KiB that
/// the kernel passes down as one packet. The few bytes over would cost a packet of their own.
pub(super) const PIECE_SIZE: usize = 60 << 10;
/// The most that one read ahead takes, since the conn keeps those bytes.
const MAX_PEEK: usize = 16 << 10;

/// A conn that several parties poll. The lock is held only for a poll.
pub(super) struct Wire(StaticMutex<WireState>);

struct WireState {
    conn: AsyncConn,
    /// Bytes that were read ahead, which the next reads return first.
    unread: BytesMut,
    /// How the incoming stream ends after `unread`, once that is known.
    end: Option<Result<()>>,
    /// Whether the last write or flush found no room.
    is_blocked: bool,
}

impl Wire {
    pub(super) fn new(conn: DynConn) -> Self {
        Self(StaticMutex::new(WireState {
            conn: AsyncConn::new(conn),
            unread: BytesMut::new(),
            end: None,
            is_blocked: false,
        }))
    }

    /// The conn. Its reads miss the bytes that were read ahead.
    pub(super) fn conn(&self) -> DynConn {
        self.0.lock().conn.get_ref().clone()
    }

    /// The conn, for another owner. Its reads begin with the bytes that were read ahead.
    pub(super) fn take_conn(&self) -> DynConn {
        let unread = mem::take(&mut self.0.lock().unread);
        BufReader::from_parts(self.conn(), unread.into()).into_conn()
    }

    /// Looks at the bytes that have been read ahead.
    pub(super) fn with_unread<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        look(&self.0.lock().unread)
    }

    /// How many written bytes the kernel still holds for the peer, or 0 if that is not known.
    pub(super) fn unacknowledged(&self) -> usize {
        let conn = self.conn();
        conn.__probe().0.map_or(0, |probe| probe.unacknowledged())
    }

    /// Reads ahead until `parse` makes something of the unread bytes, from which it removes what it
    /// has used. `None` if the stream ends first.
    pub(super) fn poll_parse<T>(
        &self,
        cx: &mut Context<'_>,
        mut parse: impl FnMut(&mut BytesMut) -> Option<T>,
    ) -> Poll<Result<Option<T>>> {
        let mut state = self.0.lock();
        loop {
            let parsed = parse(&mut state.unread);
            state.free_if_drained();
            if parsed.is_some() {
                return Poll::Ready(Ok(parsed));
            }
            let mut buffer = ReadBuffer::of_thread();
            match ready!(state.poll_conn(cx, &mut buffer.0[..MAX_PEEK]))? {
                0 => return Poll::Ready(Ok(None)),
                count => state.unread.extend_from_slice(&buffer.0[..count]),
            }
        }
    }

    /// Reads ahead until `is_enough` says so of the unread bytes. False if the stream ends first.
    pub(super) fn poll_peek(
        &self,
        cx: &mut Context<'_>,
        mut is_enough: impl FnMut(&[u8]) -> bool,
    ) -> Poll<Result<bool>> {
        let peeked = self.poll_parse(cx, |unread| is_enough(unread).then_some(()));
        peeked.map_ok(|it| it.is_some())
    }

    /// Reads up to `most` bytes, or none at the end of the stream. A large piece is not copied.
    pub(super) fn poll_chunk(&self, cx: &mut Context<'_>, most: usize) -> Poll<Result<Bytes>> {
        let mut state = self.0.lock();
        if !state.unread.is_empty() {
            let count = most.min(state.unread.len());
            let chunk = state.unread.split_to(count).freeze();
            state.free_if_drained();
            return Poll::Ready(Ok(chunk));
        }
        let mut buffer = ReadBuffer::of_thread();
        let count = ready!(state.poll_conn(cx, &mut buffer.0[..most.min(PIECE_SIZE)]))?;
        // A small piece that is kept must not keep a whole buffer.
        if count < PIECE_SIZE / 4 {
            return Poll::Ready(Ok(Bytes::copy_from_slice(&buffer.0[..count])));
        }
        Poll::Ready(Ok(Bytes::from_owner(buffer).slice(..count)))
    }

    /// Whether the last write or flush found no room.
    pub(super) fn is_blocked(&self) -> bool {
        self.0.lock().is_blocked
    }

    pub(super) fn poll_write(&self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    /// Unlike an [`AsyncConn`]'s, this write is pending only if there is no room.
    pub(super) fn poll_write_vectored(
        &self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        self.poll_writing(|conn| {
            let writer = conn.get_ref().__polled().writer();
            writer.poll_write(conn.write_watcher(cx), bufs)
        })
    }

    /// What a write that goes around the wire must leave with the conn, to be woken.
    pub(super) fn write_watcher<'a>(&self, cx: &Context<'a>) -> Watcher<'a> {
        self.0.lock().conn.write_watcher(cx)
    }

    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_writing(|conn| conn.poll_flush(cx))
    }

    pub(super) fn poll_close_write(&self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_writing(|conn| conn.poll_close_write(cx))
    }

    fn poll_writing<T>(&self, poll: impl FnOnce(&mut AsyncConn) -> Poll<T>) -> Poll<T> {
        let mut state = self.0.lock();
        let polled = poll(&mut state.conn);
        state.is_blocked = polled.is_pending();
        polled
    }
}

impl WireState {
    /// An idle conn must hold no buffer.
    fn free_if_drained(&mut self) {
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
    }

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

/// A buffer that has been zeroed once, and goes back to the thread when it is dropped. So a conn
/// that waits holds none, and a read need not zero one.
struct ReadBuffer(Vec<u8>);

thread_local!(static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

impl ReadBuffer {
    fn of_thread() -> Self {
        match SPARE_BUFFER.try_with(Cell::take) {
            Ok(spare) if !spare.is_empty() => Self(spare),
            _ => Self(vec![0; PIECE_SIZE]),
        }
    }
}

impl AsRef<[u8]> for ReadBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for ReadBuffer {
    fn drop(&mut self) {
        let _ = SPARE_BUFFER.try_with(|spare| spare.set(mem::take(&mut self.0)));
    }
}
