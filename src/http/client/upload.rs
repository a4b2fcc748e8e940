//! A request's body, and the goroutine that reads a streamed one.

use std::future::{pending, poll_fn};
use std::io::BufRead;
use std::mem;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT, HOST, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, Method, StatusCode};
use http_body::Frame;

use super::failure::Failure;
use super::wait;
use crate::context::{Cancel, Context};
use crate::http::body::Source;
use crate::http::fields::{has_token, remove_conn_fields};
use crate::http::timer::StallClock;
use crate::http::{Body, Error, Result};
use crate::runtime::Builder;
use crate::runtime::primitives::StaticMutex;
use crate::sync::{self, Chan, Receiver};

/// A body in memory of up to this size is handed to the conn whole, with no goroutine.
const MAX_INLINE: usize = 64 << 10;
/// How long a body waits for `100 Continue`. Many servers never send one.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a request waits to learn whether it has a body at all.
const PROBE_TIMEOUT: Duration = Duration::from_millis(200);

/// The limits on each exchange of a client.
#[derive(Clone, Copy, Default)]
pub(super) struct Timeouts {
    pub(super) head: Option<Duration>,
    pub(super) stall: Option<Duration>,
}

/// What every attempt at one request needs, beside its head.
pub(super) struct Call {
    pub(super) ctx: Context,
    pub(super) timeouts: Timeouts,
    /// `None` once an attempt has taken a body of which there is no copy.
    body: Option<Body>,
    pub(super) len: Option<u64>,
    pub(super) expects_continue: bool,
}

impl Call {
    /// Takes the framing fields out of `headers`, since they could contradict the body. A
    /// `Content-Length` counts only for a body that does not know its own.
    pub(super) fn new(
        ctx: Context,
        timeouts: Timeouts,
        mut body: Body,
        headers: &mut HeaderMap,
    ) -> Result<Self> {
        headers.remove(TRANSFER_ENCODING);
        let len = match (body.remaining(), headers.remove(CONTENT_LENGTH)) {
            (None, Some(declared)) => {
                let len = declared.to_str().ok().and_then(|len| len.parse().ok());
                Some(len.ok_or(Failure::ContentLength)?)
            }
            (len, _) => len,
        };
        if body.remaining() == Some(0) {
            body = Body::empty();
        }
        Ok(Self {
            ctx,
            timeouts,
            body: Some(body),
            len,
            expects_continue: len != Some(0) && has_token(headers, EXPECT, "100-continue"),
        })
    }

    /// The whole body, unless it needs an [`Upload`].
    pub(super) fn inline_body(&self) -> Option<Bytes> {
        let bytes = self.body.as_ref()?.as_bytes()?;
        (bytes.len() <= MAX_INLINE && !self.expects_continue).then(|| bytes.clone())
    }

    /// Whether the body will still be there after an attempt.
    pub(super) fn is_replayable(&self) -> bool {
        self.body.as_ref().and_then(Body::try_clone).is_some()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.body.is_none()
    }

    /// The body for an [`Upload`]: a copy if there can be one.
    pub(super) fn take_body(&mut self) -> Result<Body> {
        let copy = self.body.as_ref().and_then(Body::try_clone);
        Ok(copy
            .or_else(|| self.body.take())
            .ok_or(Failure::UploadAborted)?)
    }

    /// Finds out whether a body of unknown length is empty, if `method` seldom has one. Many servers
    /// refuse a chunked `GET`.
    pub(super) fn probe_body(&mut self, method: &Method) -> Result<()> {
        let seldom_has_body = ["GET", "HEAD", "DELETE", "OPTIONS", "PROPFIND", "SEARCH"];
        if self.len.is_some()
            || self.expects_continue
            || !seldom_has_body.contains(&method.as_str())
        {
            return Ok(());
        }
        let mut body = self.take_body()?;
        let (ctx, cancel) = self.ctx.with_cancel();
        let (sender, probed) = sync::channel(1);
        Builder::new().name("http upload").stack_now().go(move || {
            let filled = ctx.run(|| body.fill_buf().map(drop));
            let _ = sender.send(filled.map(|()| body).map_err(Error::from));
        })?;
        let late = LateBody {
            probed,
            body: None,
            cancel,
        };
        match wait::within(&self.ctx, Some(PROBE_TIMEOUT), late.probed.recv_async())? {
            Some(probed) => {
                let body = probed.ok_or(Failure::UploadAborted)??;
                if body.remaining() == Some(0) && body.trailers().is_none() {
                    (self.body, self.len) = (Some(Body::empty()), Some(0));
                }
                self.body.get_or_insert(body);
            }
            None => _ = self.body.get_or_insert(Body::from_source(late, None)),
        }
        Ok(())
    }

    /// Waits for the head of the response. Its timeout starts once the upload has ended.
    pub(super) fn await_head<T>(
        &self,
        upload: Option<&Upload<impl Sink>>,
        head: impl Future<Output = T>,
    ) -> Result<T> {
        let mut head = pin!(head);
        if self.timeouts.head.is_some()
            && let Some(Upload(pump)) = upload
            && let Ok(early) = wait::under(&pump.ctx, &mut head)
        {
            return Ok(early);
        }
        let head = wait::within(&self.ctx, self.timeouts.head, head)?;
        head.ok_or_else(|| Failure::HeadTimeout.into())
    }
}

/// A body whose first read is still going on, on the goroutine that probed it.
struct LateBody {
    probed: Receiver<Result<Body>>,
    body: Option<Body>,
    cancel: Cancel,
}

impl Source for LateBody {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        if self.body.is_none() {
            let probed = Context::current().block_on(self.probed.recv_async())?;
            self.body = probed.transpose()?;
        }
        let body = self.body.as_mut().ok_or(Failure::UploadAborted)?;
        Ok(match body.next_chunk()? {
            Some(chunk) => Some(Frame::data(chunk)),
            None => mem::take(body).trailers().cloned().map(Frame::trailers),
        })
    }
}

impl Drop for LateBody {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// Where an upload puts what it reads. Dropping it before the body has ended makes the server see a
/// failure, and fails the response.
pub(super) trait Sink: Send + 'static {
    /// Takes `data` from its front as there is room, and is ready once all that it has been given is
    /// on its way. It returns false if the conn takes no more, for a reason that the response will
    /// tell.
    fn poll_data(&mut self, cx: &mut task::Context<'_>, data: &mut Bytes) -> Poll<Result<bool>>;

    /// Ends the body.
    fn finish(&mut self, trailers: Option<HeaderMap>);

    /// A number that changes when the server takes some of what is on its way.
    fn backlog(&self) -> usize;
}

/// The goroutine that moves a streamed body into a sink. Dropping this drops the sink and cancels the
/// goroutine, which may be blocked in the body's reader for long after.
///
/// The caller does not read the body itself, because it must notice an early response and the end
/// of its context while the reader blocks.
pub(super) struct Upload<S: Sink>(Arc<Pump<S>>);

/// What an upload shares with its goroutine.
struct Pump<S> {
    /// It also ends when the goroutine does.
    ctx: Context,
    cancel: Cancel,
    stall_timeout: Option<Duration>,
    /// With `Expect: 100-continue`, it says whether the server wants the body. The body is not read
    /// before that, so a proxy does not invite what its own server will refuse.
    invitation: Option<Chan<bool>>,
    /// `None` once the upload has failed, or the exchange has taken it back.
    sink: StaticMutex<Option<S>>,
    error: OnceLock<Error>,
}

impl<S: Sink> Upload<S> {
    pub(super) fn start(call: &Call, body: Body, sink: S) -> Result<Self> {
        let len = body.remaining().or(call.len);
        let (ctx, cancel) = call.ctx.with_cancel();
        let pump = Arc::new(Pump {
            ctx,
            cancel,
            stall_timeout: call.timeouts.stall,
            invitation: call.expects_continue.then(|| Chan::new(1)),
            sink: StaticMutex::new(Some(sink)),
            error: OnceLock::new(),
        });
        let upload = Self(Arc::clone(&pump));
        Builder::new().name("http upload").stack_now().go(move || {
            // The guard also runs if the reader panics.
            let mut outcome = scopeguard::guard(None, |outcome| pump.end(outcome));
            *outcome = Some(pump.ctx.run(|| pump.run(body, len)));
        })?;
        Ok(upload)
    }

    /// Is given the status of each response, informational or final. The first that decides whether
    /// the body is wanted counts.
    pub(super) fn answer(&self, status: StatusCode) {
        let is_wanted = status == StatusCode::CONTINUE || status.is_success();
        if let Some(invitation) = &self.0.invitation
            && (is_wanted || !status.is_informational())
        {
            let _ = invitation.try_send(is_wanted);
        }
    }

    pub(super) fn take_sink(&self) -> Option<S> {
        self.0.sink.lock().take()
    }

    /// Why the upload has failed, if it has.
    pub(super) fn error(&self) -> Option<Error> {
        self.0.error.get().cloned()
    }

    /// The error to report for an exchange that failed with `symptom`.
    pub(super) fn explain(upload: Option<&Self>, symptom: Error) -> Error {
        upload.and_then(Self::error).unwrap_or(symptom)
    }
}

impl<S: Sink> Drop for Upload<S> {
    fn drop(&mut self) {
        drop(self.take_sink());
        self.0.cancel.cancel();
    }
}

impl<S: Sink> Pump<S> {
    fn run(&self, mut body: Body, len: Option<u64>) -> Result<()> {
        // The head goes out before the reader is called, since that may wait for the response.
        if !self.send(Bytes::new())? {
            return Ok(());
        }
        if let Some(invitation) = &self.invitation {
            let answer = wait::within(&self.ctx, Some(CONTINUE_TIMEOUT), invitation.recv_async())?;
            if answer.flatten() == Some(false) {
                // Ending now would fail the response, which is still being read.
                return wait::under(&self.ctx, pending());
            }
        }
        let mut sent = 0;
        while let Some(chunk) = body.next_chunk()? {
            sent += chunk.len() as u64;
            if len.is_some_and(|len| sent > len) {
                break;
            }
            if !self.send(chunk)? {
                return Ok(());
            }
        }
        if let Some(len) = len.filter(|&len| len != sent) {
            return Err(Failure::BodyLength(len).into());
        }
        let mut trailers = body.trailers().cloned();
        // What frames or routes a request may not follow its body.
        if let Some(trailers) = &mut trailers {
            remove_conn_fields(trailers);
            for name in [CONTENT_LENGTH, HOST, TRAILER] {
                trailers.remove(name);
            }
        }
        if let Some(sink) = &mut *self.sink.lock() {
            sink.finish(trailers);
        }
        self.send(Bytes::new()).map(drop)
    }

    /// Returns false if the conn takes no more.
    fn send(&self, mut data: Bytes) -> Result<bool> {
        let mut clock = None;
        self.ctx.block_on(poll_fn(|cx| {
            let polled = match &mut *self.sink.lock() {
                Some(sink) => sink.poll_data(cx, &mut data),
                None => Poll::Ready(Ok(false)),
            };
            if polled.is_ready() {
                return polled;
            }
            let clock = clock.get_or_insert_with(|| StallClock::new(self.stall_timeout));
            let progress = || (data.len(), self.sink.lock().as_ref().map(S::backlog));
            match clock.has_stalled(progress, cx) {
                true => Poll::Ready(Err(Failure::UploadStalled.into())),
                false => Poll::Pending,
            }
        }))?
    }

    /// There is no `outcome` after a panic.
    fn end(&self, outcome: Option<Result<()>>) {
        if let Err(cause) = outcome.unwrap_or_else(|| Err(Failure::UploadAborted.into())) {
            self.error.get_or_init(|| cause);
            let sink = self.sink.lock().take();
            drop(sink);
        }
        self.cancel.cancel();
    }
}
