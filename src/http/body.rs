//! `Body`: the content of a request or a response, as a stream.

use std::io::{self, BufRead, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::{Buf, Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Frame, SizeHint};

use super::error::{Error, MaxBytesError, Result};
use crate::net::Cause;

/// The most that one read takes from a user's reader.
const READ_SIZE: usize = 32 << 10;

/// The content of a request or a response. It is std's [`Read`] and [`BufRead`].
///
/// One that comes from a peer is a stream: it holds one chunk at a time, and the peer waits until
/// that is read. A body that is cut short ends with an error, never with `Ok(0)`. To learn
/// the cause of a failed read, convert its [`io::Error`] to an [`Error`].
///
/// ```
/// use gonet::http::Body;
///
/// let mut body = Body::from("hello");
/// assert_eq!(body.remaining(), Some(5));
/// assert_eq!(std::io::read_to_string(&mut body)?, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Default)]
pub struct Body {
    /// Bytes that are in memory and not yet read.
    chunk: Bytes,
    /// `None` for a body that was made from bytes.
    stream: Option<Box<Remainder>>,
}

/// Where the frames of a streamed body come from.
pub(super) trait Source: Send {
    /// Waits for the next frame. It is not called again once it has returned `None`.
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>>;

    /// The same for async callers. The default waits.
    fn poll_frame(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        Poll::Ready(self.next_frame())
    }

    /// A body with all that this source has yet to give, if that can be had twice.
    fn try_clone(&self) -> Option<Body> {
        None
    }
}

struct Remainder {
    /// `None` after the last frame. The mutex is never contended: it only makes `Body` `Sync`.
    source: Option<Mutex<Box<dyn Source>>>,
    /// How many bytes the source has yet to give, if that is known.
    remaining: Option<u64>,
    trailers: Option<HeaderMap>,
}

impl Body {
    /// A body with no bytes.
    #[doc(alias = "NoBody")]
    pub fn empty() -> Self {
        Self::default()
    }

    /// A body that is read from `reader` as it is sent.
    ///
    /// With a `len`, it is sent with that `Content-Length`: no more than that is read, and a reader
    /// that ends sooner is an error. The reader is called on a goroutine, so a file belongs behind
    /// [`blocking`](crate::blocking).
    pub fn from_reader(reader: impl Read + Send + 'static, len: impl Into<Option<u64>>) -> Self {
        let remaining = len.into();
        let source = ReaderSource {
            reader,
            remaining,
            buf: BytesMut::new(),
        };
        Self::from_source(source, remaining)
    }

    /// Like [`from_reader`](Self::from_reader), for a body that a retry or a redirect can send
    /// again. `open` is called when each copy is first read, and must give the same bytes each time.
    ///
    /// ```
    /// use gonet::http::Body;
    /// use std::io::{self, Read};
    ///
    /// let body = Body::from_opener(|| Ok(io::repeat(b'a').take(3)), 3);
    /// assert_eq!(io::read_to_string(body.try_clone().unwrap())?, "aaa");
    /// assert_eq!(io::read_to_string(body)?, "aaa");
    /// # Ok::<(), io::Error>(())
    /// ```
    #[doc(alias = "GetBody")]
    pub fn from_opener<R: Read + Send + 'static>(
        open: impl Fn() -> io::Result<R> + Send + Sync + 'static,
        len: impl Into<Option<u64>>,
    ) -> Self {
        let len = len.into();
        let open = Arc::new(move || Ok(Self::from_reader(open()?, len)));
        Self::from_source(Opener::Unread(open, len), len)
    }

    /// A copy of what is left to read. There is none of a stream, unless it has ended or is an
    /// unread one [from an opener](Self::from_opener).
    pub fn try_clone(&self) -> Option<Self> {
        let Some(stream) = &self.stream else {
            return Some(self.chunk.clone().into());
        };
        match (&stream.source, &stream.trailers) {
            (Some(source), _) if stream.remaining != Some(0) => source.lock().ok()?.try_clone(),
            (_, Some(trailers)) => Some(Self::with_trailers(self.chunk.clone(), trailers.clone())),
            (_, None) => Some(self.chunk.clone().into()),
        }
    }

    /// `len` is the exact number of bytes that `source` will give, if that is known.
    pub(super) fn from_source(source: impl Source + 'static, len: Option<u64>) -> Self {
        let stream = Remainder {
            source: Some(Mutex::new(Box::new(source))),
            remaining: len,
            trailers: None,
        };
        Self {
            chunk: Bytes::new(),
            stream: Some(Box::new(stream)),
        }
    }

    pub(super) fn with_trailers(chunk: Bytes, trailers: HeaderMap) -> Self {
        let stream = Some(Box::new(Remainder {
            source: None,
            remaining: Some(0),
            trailers: Some(trailers),
        }));
        Self { chunk, stream }
    }

    /// How many bytes are left to read, if that is known.
    #[doc(alias = "ContentLength")]
    pub fn remaining(&self) -> Option<u64> {
        let streamed = self.stream.as_ref().map_or(Some(0), |it| it.remaining)?;
        Some(streamed + self.chunk.len() as u64)
    }

    /// Waits for the next piece of the body and returns it without a copy, or `None` at the end.
    /// A piece is never empty.
    ///
    /// # Errors
    ///
    /// The body is cut short, malformed or over its limit, or a deadline or context has ended.
    pub fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        self.fill()?;
        Ok(self.take_chunk())
    }

    /// The fields that followed the body. There are none until it has been read to its end.
    #[doc(alias = "Trailer")]
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.stream.as_ref()?.trailers.as_ref()
    }

    /// The unread bytes, if the body was made from bytes.
    pub(super) fn as_bytes(&self) -> Option<&Bytes> {
        self.stream.is_none().then_some(&self.chunk)
    }

    /// The same body, but an error in place of any bytes after the first `limit`.
    pub(super) fn limited(self, limit: u64) -> Self {
        match self.remaining() {
            Some(len) if len <= limit => self,
            len => {
                let limited = Limited {
                    body: self,
                    allowed: limit,
                    exceeded: len.is_some(),
                    error: MaxBytesError { limit },
                };
                Self::from_source(limited, len)
            }
        }
    }

    fn take_chunk(&mut self) -> Option<Bytes> {
        (!self.chunk.is_empty()).then(|| mem::take(&mut self.chunk))
    }

    /// The next frame, once the body has been filled.
    fn take_frame(&mut self) -> Option<Frame<Bytes>> {
        match self.take_chunk() {
            Some(chunk) => Some(Frame::data(chunk)),
            None => self.stream.as_mut()?.trailers.take().map(Frame::trailers),
        }
    }

    /// Waits until there is a chunk, or the body has ended.
    fn fill(&mut self) -> Result<()> {
        while let Some(source) = self.source_if_drained() {
            let frame = source.next_frame()?;
            self.store(frame);
        }
        Ok(())
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Some(source) = self.source_if_drained() {
            let frame = ready!(source.poll_frame(cx))?;
            self.store(frame);
        }
        Poll::Ready(Ok(()))
    }

    fn source_if_drained(&mut self) -> Option<&mut Box<dyn Source>> {
        let stream = self.stream.as_mut().filter(|_| self.chunk.is_empty())?;
        // The next read can use the buffer that the last chunk was in.
        self.chunk = Bytes::new();
        let source = stream.source.as_mut()?.get_mut();
        Some(source.unwrap_or_else(PoisonError::into_inner))
    }

    fn store(&mut self, frame: Option<Frame<Bytes>>) {
        let Some(stream) = &mut self.stream else {
            return;
        };
        match frame.map(Frame::into_data) {
            Some(Ok(data)) => {
                let len = data.len() as u64;
                stream.remaining = stream.remaining.map(|left| left.saturating_sub(len));
                self.chunk = data;
            }
            Some(Err(frame)) => stream.trailers = frame.into_trailers().ok(),
            None => (stream.source, stream.remaining) = (None, Some(0)),
        }
    }
}

impl Read for Body {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return Ok(0);
        }
        let count = self.fill_buf()?.read(buf)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fill().map_err(Error::into_io)?;
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count.min(self.chunk.len()));
    }
}

/// For async code, such as a [mounted service](super::service_handler). The body of a server's
/// request never waits in a poll. One that is made from a reader, or that of a response, does.
impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        ready!(self.poll_fill(cx))?;
        Poll::Ready(self.take_frame().map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.as_bytes().is_some_and(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining()
            .map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("remaining", &self.remaining())
            .finish_non_exhaustive()
    }
}

macro_rules! from_bytes {
    ($($bytes:ty),+) => {$(
        impl From<$bytes> for Body {
            fn from(bytes: $bytes) -> Self {
                Self { chunk: bytes.into(), stream: None }
            }
        }
    )+};
}

from_bytes!(Bytes, Vec<u8>, String, &'static str, &'static [u8]);

impl<const N: usize> From<&'static [u8; N]> for Body {
    fn from(bytes: &'static [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

struct ReaderSource<R> {
    reader: R,
    remaining: Option<u64>,
    /// Zeroed space for the next reads.
    buf: BytesMut,
}

impl<R: Read + Send> Source for ReaderSource<R> {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        let most = self.remaining.unwrap_or(u64::MAX).min(READ_SIZE as u64) as usize;
        if most == 0 {
            return Ok(None);
        }
        if self.buf.len() < most.div_ceil(4) {
            self.buf.resize(most, 0);
        }
        self.buf.truncate(most);
        let count = loop {
            match self.reader.read(&mut self.buf) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        match (count, &mut self.remaining) {
            (0, None) => return Ok(None),
            (0, Some(_)) => return Err(Cause::UnexpectedEof.into()),
            (_, Some(remaining)) => *remaining -= count as u64,
            (_, None) => {}
        }
        Ok(Some(Frame::data(self.buf.split_to(count).freeze())))
    }
}

enum Opener {
    Unread(Arc<dyn Fn() -> Result<Body> + Send + Sync>, Option<u64>),
    Opened(Body),
}

impl Source for Opener {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        loop {
            match self {
                Self::Unread(open, _) => *self = Self::Opened(open()?),
                Self::Opened(body) => return Ok(body.next_chunk()?.map(Frame::data)),
            }
        }
    }

    fn try_clone(&self) -> Option<Body> {
        let Self::Unread(open, len) = self else {
            return None;
        };
        let copy = Self::Unread(Arc::clone(open), *len);
        Some(Body::from_source(copy, *len))
    }
}

struct Limited {
    body: Body,
    allowed: u64,
    /// Set from the start if the declared length is too great, so that none of it is asked for.
    exceeded: bool,
    error: MaxBytesError,
}

impl Limited {
    fn check(&self) -> Result<()> {
        if self.exceeded {
            return Err(Error::other(self.error));
        }
        Ok(())
    }

    fn take_frame(&mut self) -> Option<Frame<Bytes>> {
        let chunk = &mut self.body.chunk;
        if chunk.len() as u64 > self.allowed {
            self.exceeded = true;
            return Some(Frame::data(chunk.split_to(self.allowed as usize)));
        }
        self.allowed -= chunk.len() as u64;
        self.body.take_frame()
    }
}

impl Source for Limited {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        self.check()?;
        self.body.fill()?;
        Ok(self.take_frame())
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        self.check()?;
        self.body.poll_fill(cx).map_ok(|()| self.take_frame())
    }
}
