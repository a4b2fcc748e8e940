//! A request's body, and the goroutine that reads a streamed one.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http_body::Frame;

use super::failure::Failure;
use super::wait;
use crate::context::{Cancel, Context};
use crate::http::{Body, Error, Result};
use crate::runtime::Builder;
use crate::time;

/// A request's body, through retries and redirects.
pub(super) enum Payload {
    /// It can be sent any number of times.
    Bytes(Bytes),
    Stream {
        /// `None` once an attempt has begun to read it.
        body: Option<Body>,
        len: Option<u64>,
    },
}

impl Payload {
    /// Takes the framing fields out of `headers`, since they could contradict the body. A
    /// `Content-Length` counts only for a body that does not know its own.
    pub(super) fn new(body: Body, headers: &mut HeaderMap) -> Result<Self> {
        headers.remove(TRANSFER_ENCODING);
        let declared = headers.remove(CONTENT_LENGTH);
        if let Some(bytes) = body.as_bytes() {
            return Ok(Self::Bytes(bytes.clone()));
        }
        let len = match (body.remaining(), declared) {
            (Some(0), _) => return Ok(Self::Bytes(Bytes::new())),
            (None, Some(declared)) => {
                let len = declared.to_str().ok().and_then(|len| len.parse().ok());
                Some(len.ok_or(Failure::ContentLength)?)
            }
            (len, _) => len,
        };
        let body = Some(body);
        Ok(Self::Stream { body, len })
    }

    pub(super) fn len(&self) -> Option<u64> {
        match self {
            Self::Bytes(bytes) => Some(bytes.len() as u64),
            Self::Stream { len, .. } => *len,
        }
    }

    pub(super) fn is_replayable(&self) -> bool {
        matches!(self, Self::Bytes(_))
    }

    pub(super) fn is_spent(&self) -> bool {
        matches!(self, Self::Stream { body: None, .. })
    }
}

/// Where an upload puts the frames that it reads.
pub(super) trait Sink: Send + 'static {
    /// Waits for room and sends `frame`, where `None` is the end. It returns false if the conn takes
    /// no more, for a reason that the response will tell. A sink that is dropped before the end must
    /// make the server see a failure.
    fn send(&mut self, frame: Option<Frame<Bytes>>) -> impl Future<Output = bool>;
}

/// The goroutine that reads a streamed body. Dropping this cancels it.
///
/// The caller does not read the body itself, because it must notice an early response and the end
/// of its context while the reader blocks.
pub(super) struct Upload {
    /// It also ends when the goroutine does.
    ctx: Context,
    cancel: Cancel,
    error: Arc<OnceLock<Error>>,
}

impl Upload {
    pub(super) fn start(
        ctx: &Context,
        body: Option<Body>,
        len: Option<u64>,
        mut sink: impl Sink,
    ) -> Result<Self> {
        let body = body.ok_or(Failure::UploadAborted)?;
        let (ctx, cancel) = ctx.with_cancel();
        let error = Arc::<OnceLock<Error>>::default();
        let upload = Self {
            ctx: ctx.clone(),
            cancel: cancel.clone(),
            error: Arc::clone(&error),
        };
        Builder::new().name("http upload").go(move || {
            // The guard also runs if the reader panics. It stores the error before the sink is
            // dropped, which is what fails the response.
            let mut outcome = scopeguard::guard(None, |outcome: Option<Result<()>>| {
                if let Err(cause) = outcome.unwrap_or_else(|| Err(Failure::UploadAborted.into())) {
                    error.get_or_init(|| cause);
                }
                cancel.cancel();
            });
            *outcome = Some(ctx.run(|| copy(&ctx, body, len, &mut sink)));
        })?;
        Ok(upload)
    }

    /// The error to report for an exchange that failed with `symptom`.
    pub(super) fn explain(upload: Option<&Self>, symptom: Error) -> Error {
        let cause = upload.and_then(|upload| upload.error.get());
        cause.cloned().unwrap_or(symptom)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

fn copy(ctx: &Context, mut body: Body, len: Option<u64>, sink: &mut impl Sink) -> Result<()> {
    let mut sent = 0;
    while let Some(chunk) = body.next_chunk()? {
        sent += chunk.len() as u64;
        if len.is_some_and(|len| sent > len) {
            break;
        }
        if !ctx.block_on(sink.send(Some(Frame::data(chunk))))? {
            return Ok(());
        }
    }
    if let Some(len) = len.filter(|&len| len != sent) {
        return Err(Failure::BodyLength(len).into());
    }
    // Trailers end a body too.
    ctx.block_on(sink.send(body.trailers().cloned().map(Frame::trailers)))?;
    Ok(())
}

/// Waits for the head of a response. The `timeout` starts once the upload, if any, has ended.
pub(super) fn await_head<T>(
    ctx: &Context,
    timeout: Option<Duration>,
    upload: Option<&Upload>,
    head: impl Future<Output = T>,
) -> Result<T> {
    // It is boxed so that a call without a timeout has no large future to move around.
    let mut too_late = timeout.map(|timeout| {
        Box::pin(async move {
            if let Some(upload) = upload {
                upload.ctx.done_async().await;
            }
            time::sleep_async(timeout).await;
        })
    });
    let mut head = pin!(head);
    let in_time = poll_fn(|cx| match head.as_mut().poll(cx) {
        Poll::Pending => wait::poll_timeout(&mut too_late, cx).map(|()| None),
        ready => ready.map(Some),
    });
    wait::under(ctx, in_time)?.ok_or_else(|| Failure::HeadTimeout.into())
}
