//! Making a `Body` of a response that is arriving.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use bytes::Bytes;
use http_body::Frame;

use super::wait;
use crate::context::{AfterFunc, Context};
use crate::http::body::Source;
use crate::http::{Body, Result};
use crate::sync::Mutex;

/// `None` is the end of the body.
pub(super) type Next = Result<Option<Frame<Bytes>>>;

/// The body of a response, in either protocol. Dropping it releases its conn or stream.
pub(super) trait Download: Send + 'static {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Next>;
}

/// A small body has usually arrived with the head. Its conn is then free at once, whether or not
/// the body is ever read.
pub(super) fn into_body(ctx: &Context, mut download: impl Download, len: Option<u64>) -> Body {
    let mut poll = || download.poll_next(&mut task::Context::from_waker(Waker::noop()));
    let arrived = match poll() {
        Poll::Pending => VecDeque::new(),
        Poll::Ready(Ok(None)) => return Body::empty(),
        Poll::Ready(Ok(Some(frame))) if frame.is_data() => match poll() {
            Poll::Ready(Ok(None)) => return frame.into_data().unwrap_or_default().into(),
            Poll::Ready(next) => [Ok(Some(frame)), next].into(),
            Poll::Pending => [Ok(Some(frame))].into(),
        },
        Poll::Ready(next) => [next].into(),
    };
    let download = Arc::new(Mutex::new(Some(download)));
    let unread = Arc::downgrade(&download);
    let on_cancel = ctx.after_func(move || {
        if let Some(download) = unread.upgrade() {
            *download.lock() = None;
        }
    });
    let streamed = Streamed {
        ctx: ctx.clone(),
        arrived,
        download,
        on_cancel,
    };
    Body::from_source(streamed, len)
}

struct Streamed<D> {
    ctx: Context,
    /// What comes before the rest of `download`. An error stays here, for every later read.
    arrived: VecDeque<Next>,
    /// `None` once the context has ended or the download has failed.
    download: Arc<Mutex<Option<D>>>,
    /// Lets the server know that the context has ended, even if nobody is reading.
    on_cancel: AfterFunc,
}

impl<D: Download> Source for Streamed<D> {
    fn next_frame(&mut self) -> Next {
        let mut download = self.download.lock();
        let next = match self.arrived.pop_front() {
            Some(next) => next,
            None => {
                let poll = |cx: &mut task::Context<'_>| {
                    download
                        .as_mut()
                        .map_or(Poll::Pending, |it| it.poll_next(cx))
                };
                wait::under(&self.ctx, poll_fn(poll))?
            }
        };
        if next.is_err() {
            self.arrived.extend(next.as_ref().err().cloned().map(Err));
            *download = None;
        }
        next
    }
}

impl<D> Drop for Streamed<D> {
    fn drop(&mut self) {
        self.on_cancel.stop();
    }
}
