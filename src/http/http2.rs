//! What the HTTP/2 server and client both put around h2.
//!
//! h2 queues whatever it is given and whatever arrives, frame by frame. Here it is left holding
//! nothing. What it writes goes at once into the [`Link`], and an [`Outbox`] gives it data only when
//! the link has room. What it reads is moved into an [`Inbox`] for each stream before it may read
//! more. So the memory of a stream follows its window, however small its frames are.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::{Buf, Bytes, BytesMut};
use h2::{RecvStream, SendStream};
use http::HeaderMap;
use http_body::Frame;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::fields::remove_conn_fields;
use super::wire::{PIECE_SIZE, Wire};
use super::{Error, Result};
use crate::net;
use crate::runtime::no_yield;
use crate::runtime::primitives::StaticMutex;

pub(super) type H2Result<T> = std::result::Result<T, h2::Error>;

/// h2's limit on the small `DATA` frames that it holds, which is turned off. h2 also counts the
/// frames of streams that have been reset, for ever, so any limit would end a long-lived conn. One
/// read bounds the frames that it holds, and it refuses a flood of empty ones regardless.
pub(super) const DATA_FRAME_BUDGET: usize = usize::MAX;

/// How much one poll of a conn's task reads before the streams' readers get their turn.
const READ_SIZE: usize = PIECE_SIZE;
/// How much data the senders of a conn may have ahead of its socket.
const WRITE_SIZE: usize = PIECE_SIZE;
/// h2 itself waits once this much is unsent, and stops reading if it has a frame to answer. That
/// holds back a peer that floods the conn with pings and never reads.
const MAX_UNSENT: usize = 1 << 20;
/// The largest frame that a peer may send, which is the protocol's default.
const FRAME_SIZE: usize = 16 << 10;

thread_local! {
    /// A link borrows this while it has bytes to send, so an idle conn holds no buffer of ours.
    static SPARE_OUTPUT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// What h2 reads from and writes to. By itself, it would make two system calls for each frame.
///
/// Clones share the conn. Whoever polls h2 or [flushes](Self::poll_flush) must pass the waker of
/// the conn's task.
#[derive(Clone)]
pub(super) struct Link(Arc<StaticMutex<Buffers>>);

struct Buffers {
    wire: Arc<Wire>,
    /// Why nothing more can be written. Reads report it once they have taken what has arrived.
    failure: Option<net::Error>,

    /// What has been read, and h2 has yet to take.
    input: Bytes,
    /// How much more may be read during this poll of the task.
    allowance: usize,
    bytes_read: u64,

    output: Vec<u8>,
    /// The data that senders have given h2 since the last flush.
    promised: usize,
    /// Whether the last flush found no room.
    is_blocked: bool,
    /// They are woken once `output` has been sent.
    waiters: Vec<Waker>,
    bytes_written: u64,
}

impl Link {
    pub(super) fn new(wire: Arc<Wire>) -> Self {
        Self(Arc::new(StaticMutex::new(Buffers {
            wire,
            failure: None,
            input: Bytes::new(),
            allowance: 0,
            bytes_read: 0,
            output: Vec::new(),
            promised: 0,
            is_blocked: false,
            waiters: Vec::new(),
            bytes_written: 0,
        })))
    }

    /// Lets h2 read. Each poll of the task calls this once, and empties h2 into the inboxes after.
    pub(super) fn resume_reads(&self) {
        self.0.lock().allowance = READ_SIZE;
    }

    /// Makes h2 fail, and its streams with it, as if a write had failed with `error`.
    pub(super) fn fail(&self, error: net::Error) {
        self.0.lock().failure.get_or_insert(error);
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    /// How much h2 has written, whether or not it has been sent.
    pub(super) fn bytes_written(&self) -> u64 {
        self.0.lock().bytes_written
    }

    /// How much of that has reached the peer, as far as the kernel can tell.
    pub(super) fn bytes_delivered(&self) -> u64 {
        let buffers = self.0.lock();
        let unsent = buffers.output.len() + buffers.wire.unacknowledged();
        buffers.bytes_written.saturating_sub(unsent as u64)
    }

    /// Whether the last flush found no room.
    pub(super) fn is_blocked(&self) -> bool {
        self.0.lock().is_blocked
    }

    /// Whether senders must wait for a flush.
    pub(super) fn is_full(&self) -> bool {
        self.0.lock().is_full()
    }

    /// Sends what h2 has written.
    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<net::Result<()>> {
        let mut buffers = self.0.lock();
        buffers.promised = 0;
        let flushed = buffers.poll_send(cx);
        buffers.is_blocked = flushed.is_pending();
        let flushed = ready!(flushed);
        if let Err(error) = &flushed
            && buffers.failure.is_none()
        {
            buffers.failure = Some(error.clone());
            cx.waker().wake_by_ref();
        }
        let mut waiters = mem::take(&mut buffers.waiters);
        drop(buffers);
        // The sender that filled the link was the first to wait, and must not be first again.
        if !waiters.is_empty() {
            waiters.rotate_left(1);
        }
        for waiter in waiters {
            waiter.wake();
        }
        Poll::Ready(flushed)
    }

    /// Sends what is left, ends the outgoing stream, and discards what comes until the peer closes.
    pub(super) async fn close_gently(&self) -> net::Result<()> {
        poll_fn(|cx| self.poll_flush(cx)).await?;
        let wire = Arc::clone(&self.0.lock().wire);
        poll_fn(|cx| wire.poll_close_write(cx)).await?;
        loop {
            let discarded = poll_fn(|cx| wire.poll_chunk(cx, READ_SIZE)).await?;
            if discarded.is_empty() {
                return Ok(());
            }
            self.0.lock().bytes_read += discarded.len() as u64;
        }
    }
}

impl Buffers {
    fn is_full(&self) -> bool {
        self.is_blocked || self.output.len() + self.promised >= WRITE_SIZE
    }

    fn wait_for_flush(&mut self, cx: &Context<'_>) {
        if !self.waiters.iter().any(|it| it.will_wake(cx.waker())) {
            self.waiters.push(cx.waker().clone());
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<net::Result<()>> {
        if self.output.is_empty() && !self.is_blocked {
            return Poll::Ready(Ok(()));
        }
        let mut written = 0;
        let mut sent = Poll::Ready(Ok(()));
        while written < self.output.len() {
            match no_yield(|| self.wire.poll_write(cx, &self.output[written..])) {
                Poll::Ready(Ok(count)) => written += count,
                Poll::Ready(Err(error)) => {
                    written = self.output.len();
                    sent = Poll::Ready(Err(error));
                }
                Poll::Pending => {
                    sent = Poll::Pending;
                    break;
                }
            }
        }
        if written > 0 {
            // A stalled conn keeps only the bytes that it has not sent.
            let rest = self.output[written..].to_vec();
            let mut spare = mem::replace(&mut self.output, rest);
            if spare.capacity() <= 4 * WRITE_SIZE {
                spare.clear();
                SPARE_OUTPUT.set(spare);
            }
        }
        ready!(sent)?;
        no_yield(|| self.wire.poll_flush(cx))
    }

    /// Reads into `input`, which stays empty at the end of the stream.
    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<net::Result<()>> {
        // While this is zero, the task is either due to run or waiting for the conn.
        let allowance = mem::take(&mut self.allowance);
        if allowance == 0 {
            return Poll::Pending;
        }
        let read = no_yield(|| self.wire.poll_chunk(cx, READ_SIZE));
        if let (Poll::Pending, Some(error)) = (&read, &self.failure) {
            return Poll::Ready(Err(error.clone()));
        }
        self.input = ready!(read)?;
        self.bytes_read += self.input.len() as u64;
        self.allowance = allowance.saturating_sub(self.input.len());
        if self.allowance == 0 {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Link {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut buffers = self.0.lock();
        if buffers.input.is_empty() {
            ready!(buffers.poll_refill(cx))?;
        }
        let count = buf.remaining().min(buffers.input.len());
        buf.put_slice(&buffers.input[..count]);
        buffers.input.advance(count);
        if buffers.input.is_empty() {
            // This gives the buffer back to the thread.
            buffers.input = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

/// The owner flushes and closes.
impl AsyncWrite for Link {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut buffers = self.0.lock();
        if buffers.output.len() >= MAX_UNSENT {
            if let Some(error) = &buffers.failure {
                return Poll::Ready(Err(error.clone().into()));
            }
            buffers.wait_for_flush(cx);
            return Poll::Pending;
        }
        if buffers.output.capacity() == 0 {
            buffers.output = SPARE_OUTPUT.take();
        }
        buffers.output.extend_from_slice(buf);
        buffers.bytes_written += buf.len() as u64;
        Poll::Ready(Ok(buf.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// A body that is being sent. It takes no more than can go out at once, so it holds no data.
pub(super) struct Outbox {
    pub(super) stream: SendStream<Bytes>,
    link: Link,
    /// The sender is making progress while the link delivers the bytes before this offset.
    awaited_offset: u64,
}

impl Outbox {
    pub(super) fn new(stream: SendStream<Bytes>, link: &Link) -> Self {
        Self {
            stream,
            link: link.clone(),
            awaited_offset: 0,
        }
    }

    /// Ready with how many of `wanted` bytes both the link and the peer's windows have room for,
    /// which the caller must then send. `None` if the stream has been closed.
    pub(super) fn poll_room(&mut self, wanted: usize, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        let wanted = wanted.min(WRITE_SIZE);
        self.stream.reserve_capacity(wanted);
        let mut capacity = self.stream.capacity();
        if capacity == 0 {
            match ready!(self.stream.poll_capacity(cx)) {
                Some(Ok(granted)) => capacity = granted,
                _ => return Poll::Ready(None),
            }
        }
        let mut buffers = self.link.0.lock();
        if buffers.is_full() {
            // It waits for the bytes of all streams. For a window, it waits only for its own.
            self.awaited_offset = u64::MAX;
            buffers.wait_for_flush(cx);
            drop(buffers);
            return self.stream.poll_reset(cx).map(|_| None);
        }
        let room = wanted.min(capacity);
        buffers.promised += room;
        self.awaited_offset = buffers.bytes_written + buffers.promised as u64;
        Poll::Ready(Some(room))
    }

    /// A number that falls while the peer takes the bytes that a waiting sender is behind.
    pub(super) fn backlog(&self) -> usize {
        let delivered = self.link.bytes_delivered();
        self.awaited_offset.saturating_sub(delivered) as usize
    }

    /// Ends the body.
    pub(super) fn finish(&mut self, trailers: Option<HeaderMap>) -> H2Result<()> {
        match trailers {
            Some(mut trailers) => {
                remove_conn_fields(&mut trailers);
                self.stream.send_trailers(trailers)
            }
            None => self.stream.send_data(Bytes::new(), true),
        }
    }
}

/// The part of a body that has arrived and has not been read. The conn's task fills it, and the
/// peer's window opens as the reader takes from it.
#[derive(Default)]
pub(super) struct Inbox {
    /// Dropping it gives the unread bytes back to the conn's window.
    stream: Option<RecvStream>,
    chunks: VecDeque<Bytes>,
    /// Small frames are copied here, since each would keep one of h2's read buffers alive.
    tail: BytesMut,
    trailers: Option<Box<HeaderMap>>,
    /// How the body ends after all of that, once it is known.
    end: Option<Result<()>>,
    reader: Option<Waker>,
}

impl Inbox {
    pub(super) fn new(stream: RecvStream) -> Self {
        Self {
            stream: Some(stream),
            ..Self::default()
        }
    }

    /// Whether all of the body has arrived.
    pub(super) fn is_whole(&self) -> bool {
        matches!(self.end, Some(Ok(())))
    }

    /// Takes all that h2 holds for the stream. `explain` gives the reader's error for one of h2's.
    pub(super) fn fill(&mut self, cx: &mut Context<'_>, explain: fn(h2::Error) -> Error) {
        if self.end.is_some() {
            return;
        }
        if let Poll::Ready(end) = self.poll_end(cx) {
            self.end(end.map_err(explain));
        } else if !self.chunks.is_empty() || !self.tail.is_empty() {
            self.wake_reader();
        }
    }

    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<H2Result<()>> {
        let Some(stream) = &mut self.stream else {
            return Poll::Pending;
        };
        while let Some(data) = ready!(stream.poll_data(cx)).transpose()? {
            if !self.tail.is_empty() && self.tail.len() + data.len() > FRAME_SIZE {
                self.chunks.push_back(mem::take(&mut self.tail).freeze());
            }
            if data.len() >= FRAME_SIZE {
                self.chunks.push_back(data);
            } else {
                self.tail.extend_from_slice(&data);
            }
        }
        self.trailers = ready!(stream.poll_trailers(cx))?.map(Box::new);
        Poll::Ready(Ok(()))
    }

    /// Says how the body ends after what has arrived, unless that is known.
    pub(super) fn end(&mut self, end: Result<()>) {
        self.end.get_or_insert(end);
        self.wake_reader();
    }

    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }

    /// Lets go of h2's stream. What has arrived can still be read.
    pub(super) fn detach(&mut self) -> Option<RecvStream> {
        self.stream.take()
    }

    /// The next frame for the reader, or `None` at the end.
    pub(super) fn poll_frame(&mut self, cx: &Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let data = match self.chunks.pop_front() {
            Some(chunk) => chunk,
            None => mem::take(&mut self.tail).freeze(),
        };
        if !data.is_empty() {
            if let Some(stream) = &mut self.stream {
                // It fails only if h2 has released the window by itself.
                let _ = stream.flow_control().release_capacity(data.len());
            }
            return Poll::Ready(Ok(Some(Frame::data(data))));
        }
        let Some(end) = self.end.clone() else {
            self.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(end.map(|()| self.trailers.take().map(|it| Frame::trailers(*it))))
    }
}

/// The work that a conn's task has been woken for, so that it need not look at every stream.
pub(super) struct Agenda<T>(StaticMutex<Items<T>>);

struct Items<T> {
    items: Vec<T>,
    /// `None` while the task is due to take the items anyway.
    task: Option<Waker>,
}

impl<T: Clone + Send + Sync + 'static> Agenda<T> {
    pub(super) fn new() -> Arc<Self> {
        let (items, task) = (Vec::new(), None);
        Arc::new(Self(StaticMutex::new(Items { items, task })))
    }

    pub(super) fn push(&self, item: T) {
        let mut agenda = self.0.lock();
        agenda.items.push(item);
        let task = agenda.task.take();
        drop(agenda);
        if let Some(task) = task {
            task.wake();
        }
    }

    /// A waker that pushes `item`.
    pub(super) fn waker(self: &Arc<Self>, item: T) -> Waker {
        let agenda = Arc::clone(self);
        Waker::from(Arc::new(ItemWaker { agenda, item }))
    }

    /// Runs `work`, and takes the items. Those that `work` causes do not wake the task again.
    pub(super) fn take_after<R>(
        &self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> R,
    ) -> (R, Vec<T>) {
        let task = self.0.lock().task.take();
        let result = work(cx);
        let mut agenda = self.0.lock();
        agenda.task = task.or_else(|| Some(cx.waker().clone()));
        (result, mem::take(&mut agenda.items))
    }
}

struct ItemWaker<T> {
    agenda: Arc<Agenda<T>>,
    item: T,
}

impl<T: Clone + Send + Sync + 'static> Wake for ItemWaker<T> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.agenda.push(self.item.clone());
    }
}
