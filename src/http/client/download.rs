//! Making a `Body` of a response that is arriving, and decompressing it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{BufRead, Read};
use std::mem;
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use flate2::bufread::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body::Frame;

use super::failure::Failure;
use super::response::Response;
use super::upload::Call;
use super::wait;
use crate::context::{AfterFunc, Context};
use crate::http::body::Source;
use crate::http::{Body, Error, Result};
use crate::sync::Mutex;

/// The most that is decompressed at a time.
const CHUNK: usize = 32 << 10;

/// `None` is the end of the body.
pub(super) type Next = Result<Option<Frame<Bytes>>>;

/// The body of a response, in either protocol. Dropping it releases its conn or stream.
pub(super) trait Download {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Next>;
}

/// A small body has usually arrived with the head. Its conn is then free at once, whether or not
/// the body is ever read.
pub(super) fn into_body(
    call: &Call,
    mut download: impl Download + Send + 'static,
    len: Option<u64>,
) -> Body {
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
    let on_cancel = call.ctx.after_func(move || {
        if let Some(download) = unread.upgrade() {
            *download.lock() = None;
        }
    });
    let streamed = Streamed {
        ctx: call.ctx.clone(),
        // A body of no declared length may be a stream of events, and quiet for long.
        stall_timeout: len.and(call.timeouts.stall),
        arrived,
        download,
        on_cancel,
    };
    Body::from_source(streamed, len)
}

struct Streamed<D> {
    ctx: Context,
    stall_timeout: Option<Duration>,
    /// What comes before the rest of `download`. An error stays here, for every later read.
    arrived: VecDeque<Next>,
    /// `None` once the context has ended or the download has failed.
    download: Arc<Mutex<Option<D>>>,
    /// Lets the server know that the context has ended, even if nobody is reading.
    on_cancel: AfterFunc,
}

impl<D: Download + Send> Source for Streamed<D> {
    fn next_frame(&mut self) -> Next {
        let mut download = self.download.lock();
        let next = match self.arrived.pop_front() {
            Some(next) => next,
            None => {
                let next = poll_fn(|cx| match download.as_mut() {
                    Some(download) => download.poll_next(cx),
                    None => Poll::Pending,
                });
                let next = wait::within(&self.ctx, self.stall_timeout, next)?;
                next.unwrap_or_else(|| Err(Failure::DownloadStalled.into()))
            }
        };
        if let Err(error) = &next {
            self.arrived.push_back(Err(error.clone()));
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

/// If the body is in gzip, replaces it with its content, and removes the fields that describe the
/// compressed form.
pub(super) fn decode_gzip(ctx: &Context, response: &mut Response) {
    let coding = response.headers().get(CONTENT_ENCODING);
    let is_gzip = coding.is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"));
    let codings = response.headers().get_all(CONTENT_ENCODING).iter().count();
    if !is_gzip || codings > 1 || response.body().remaining() == Some(0) {
        return;
    }
    response.headers_mut().remove(CONTENT_ENCODING);
    response.headers_mut().remove(CONTENT_LENGTH);
    let decoding = Decoding {
        ctx: ctx.clone(),
        stage: DecoderStage::Unread(mem::take(response.body())),
        buf: BytesMut::new(),
    };
    *response.body() = Body::from_source(decoding, None);
}

struct Decoding {
    ctx: Context,
    stage: DecoderStage,
    /// Zeroed space for the next reads.
    buf: BytesMut,
}

enum DecoderStage {
    /// Making a decoder reads the gzip header, which would make the request wait for the body.
    Unread(Body),
    Started(Box<MultiGzDecoder<Body>>),
    Failed(Error),
    Ended,
}

impl Decoding {
    fn advance(&mut self) -> Next {
        if let DecoderStage::Unread(body) = &mut self.stage {
            self.stage = match body.fill_buf()? {
                [] => DecoderStage::Ended,
                _ => DecoderStage::Started(Box::new(MultiGzDecoder::new(mem::take(body)))),
            };
        }
        let decoder = match &mut self.stage {
            DecoderStage::Started(decoder) => decoder,
            DecoderStage::Failed(error) => return Err(error.clone()),
            DecoderStage::Unread(_) | DecoderStage::Ended => return Ok(None),
        };
        if self.buf.len() < CHUNK / 4 {
            self.buf.resize(CHUNK, 0);
        }
        let count = decoder.read(&mut self.buf)?;
        if count > 0 {
            return Ok(Some(Frame::data(self.buf.split_to(count).freeze())));
        }
        let trailers = decoder.get_ref().trailers().cloned();
        self.stage = DecoderStage::Ended;
        Ok(trailers.map(Frame::trailers))
    }
}

impl Source for Decoding {
    fn next_frame(&mut self) -> Next {
        // A little input can give much output with no read of the conn in between, so this is where
        // the caller notices its context and lets its neighbours run.
        wait::under(&self.ctx, async {})?;
        // The decoder reports a fault once, and would then pass for having ended.
        let next = self.advance();
        next.inspect_err(|error| self.stage = DecoderStage::Failed(error.clone()))
    }
}
