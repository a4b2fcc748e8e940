//! What the handler of a stream and the conn's task hand to each other.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::Frame;

use crate::http::Result;
use crate::http::exchange::{Output, Transport};

pub(super) struct Mailbox {
    task: Waker,
    slots: Mutex<Slots>,
}

#[derive(Default)]
pub(super) struct Slots {
    pub(super) frame: Option<Frame<Bytes>>,
    body_end: Option<Result<()>>,
    pub(super) is_reading: bool,
    reader: Option<Waker>,
    pub(super) output: Option<Output<'static>>,
    /// `Some` from the start of a send to its end, with whether the task has written it.
    is_written: Option<bool>,
    writer: Option<Waker>,
}

impl Mailbox {
    pub(super) fn new(task: Waker) -> Self {
        let slots = Mutex::default();
        Self { task, slots }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn deliver(&self, frame: Option<Frame<Bytes>>, end: Option<Result<()>>) {
        let mut slots = self.lock();
        (slots.frame, slots.body_end) = (frame, end);
        if let Some(reader) = slots.reader.take() {
            reader.wake();
        }
    }

    pub(super) fn acknowledge(&self) {
        let mut slots = self.lock();
        slots.is_written = Some(true);
        if let Some(writer) = slots.writer.take() {
            writer.wake();
        }
    }
}

impl Transport for Mailbox {
    fn poll_send(&self, output: &mut Output<'_>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut slots = self.lock();
        match slots.is_written {
            Some(true) if output.len() == 0 => {
                slots.is_written = None;
                return Poll::Ready(Ok(()));
            }
            Some(false) => {}
            _ => {
                let mut next = Output {
                    head: output.head.take(),
                    data: output.take(64 << 10),
                    ..Output::default()
                };
                if output.len() == 0 {
                    next.then = std::mem::take(&mut output.then);
                }
                let is_last = !matches!(next.then, crate::http::exchange::Then::Continue);
                (slots.output, slots.is_written) = (Some(next), Some(false));
                self.task.wake_by_ref();
                if is_last {
                    return Poll::Ready(Ok(()));
                }
            }
        }
        slots.writer = Some(cx.waker().clone());
        Poll::Pending
    }

    fn backlog(&self) -> usize {
        0
    }

    fn poll_frame(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let mut slots = self.lock();
        slots.is_reading = true;
        self.task.wake_by_ref();
        match (slots.frame.take(), slots.body_end.clone()) {
            (Some(frame), _) => Poll::Ready(Ok(Some(frame))),
            (None, Some(end)) => Poll::Ready(end.map(|()| None)),
            (None, None) => {
                slots.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    fn has_whole_body(&self) -> bool {
        self.lock().body_end.is_some()
    }
}
