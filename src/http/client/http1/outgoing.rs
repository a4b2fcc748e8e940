//! A request's body, as hyper takes it.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;

use crate::context;
use crate::http::Result;
use crate::http::client::failure::Failure;
use crate::http::client::upload::{Payload, Sink, Upload};
use crate::sync::Chan;

/// hyper copies each frame into its buffer, so a large body is given to it in pieces.
const MAX_FRAME: usize = 64 << 10;

/// `None` is the end of the body. If the channel is closed without that, the upload has failed.
type Frames = Chan<Option<Frame<Bytes>>>;
type Receiving = Pin<Box<dyn Future<Output = Option<Option<Frame<Bytes>>>> + Send>>;

pub(super) enum Outgoing {
    Bytes(Bytes),
    Stream {
        frames: Frames,
        next: Option<Receiving>,
        _held: Arc<()>,
    },
}

/// The upload of a streamed body.
pub(super) struct Streaming {
    pub(super) upload: Upload,
    held: Weak<()>,
}

impl Streaming {
    /// Whether hyper has taken the whole body, or given up on it.
    pub(super) fn is_over(&self) -> bool {
        self.held.strong_count() == 0
    }
}

impl Outgoing {
    pub(super) fn start(
        ctx: &context::Context,
        payload: &mut Payload,
    ) -> Result<(Self, Option<Streaming>)> {
        let (body, len) = match payload {
            Payload::Bytes(bytes) => return Ok((Self::Bytes(bytes.clone()), None)),
            Payload::Stream { body, len } => (body.take(), *len),
        };
        let (frames, held) = (Chan::new(1), Arc::new(()));
        let streaming = Streaming {
            upload: Upload::start(ctx, body, len, Feed(frames.clone()))?,
            held: Arc::downgrade(&held),
        };
        let outgoing = Self::Stream {
            frames,
            next: None,
            _held: held,
        };
        Ok((outgoing, Some(streaming)))
    }
}

/// It gives no size, since the request's header says how it is framed.
impl http_body::Body for Outgoing {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, Failure>>> {
        Poll::Ready(match self.get_mut() {
            Self::Bytes(bytes) if bytes.is_empty() => None,
            Self::Bytes(bytes) => Some(Ok(Frame::data(bytes.split_to(bytes.len().min(MAX_FRAME))))),
            Self::Stream { frames, next, .. } => {
                let receiving = next.get_or_insert_with(|| {
                    let frames = frames.clone();
                    Box::pin(async move { frames.recv_async().await })
                });
                let received = ready!(receiving.as_mut().poll(cx));
                *next = None;
                received.ok_or(Failure::UploadAborted).transpose()
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Bytes(bytes) if bytes.is_empty())
    }
}

struct Feed(Frames);

impl Sink for Feed {
    async fn send(&mut self, frame: Option<Frame<Bytes>>) -> bool {
        self.0.send_async(frame).await.is_ok()
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.0.close();
    }
}
