//! Go's `io.Pipe`: one direction in memory, whose ends can pass an error to each other.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use crate::net::traits::progress_first;
use crate::net::{self, Cause, DynConn, Error, Result};

/// Connects code that wants std's [`Write`](io::Write) to code that wants its [`Read`](io::Read).
///
/// There is no buffer: a write returns when reads have taken all of it, so each end needs a
/// goroutine or a thread of its own. [`Context::run`](crate::context::Context::run) ends a blocked
/// call. Dropping an end closes it, so a writer that fails must use
/// [`close_with_error`](PipeWriter::close_with_error), or the reader will take its output for
/// complete.
///
/// ```
/// use gonet::{go, io, net::Error};
///
/// let (reader, writer) = io::pipe();
/// go(move || {
///     let _ = writer.write(b"the first rows");
///     writer.close_with_error(Error::other("the database has gone"));
/// });
/// let error = std::io::read_to_string(reader).unwrap_err();
/// assert_eq!(error.to_string(), "the database has gone");
/// ```
#[doc(alias = "Pipe")]
#[must_use]
pub fn pipe() -> (PipeReader, PipeWriter) {
    let (reading, writing) = net::pipe();
    let (from_reader, from_writer) = (Arc::default(), Arc::default());
    let end = |conn, own: &CloseReason, other: &CloseReason| HalfPipe {
        conn,
        own: Arc::clone(own),
        other: Arc::clone(other),
    };
    (
        PipeReader(end(reading, &from_reader, &from_writer)),
        PipeWriter(end(writing, &from_writer, &from_reader)),
    )
}

/// Set by an end's first close, to the error that it gave, if any.
type CloseReason = Arc<OnceLock<Option<Error>>>;

struct HalfPipe {
    conn: DynConn,
    own: CloseReason,
    other: CloseReason,
}

impl HalfPipe {
    fn close(&self, error: Option<Error>) {
        self.own.get_or_init(|| error);
        let _ = self.conn.close();
    }

    /// What the other end was closed with, unless this one is closed too.
    fn passed_error(&self) -> Option<Error> {
        let passed = self.other.get().filter(|_| self.own.get().is_none());
        passed.cloned().flatten()
    }
}

/// The reading end of a [`pipe`].
pub struct PipeReader(HalfPipe);

impl PipeReader {
    /// Waits for a write, and takes as much of it as fits. `Ok(0)` means that the writer has closed,
    /// unless `buf` is empty.
    ///
    /// # Errors
    ///
    /// The error that the writer closed with, [`Cause::ClosedPipe`] if this end is closed, or the
    /// end of the caller's context.
    #[doc(alias = "Read")]
    pub fn read(&self, buf: &mut [u8]) -> Result<usize> {
        if buf.is_empty() {
            return Ok(0);
        }
        let count = self.0.conn.read(buf)?;
        match self.0.passed_error() {
            Some(error) if count == 0 => Err(error),
            _ => Ok(count),
        }
    }

    /// Fails blocked and later writes with [`Cause::ClosedPipe`].
    #[doc(alias = "Close")]
    pub fn close(&self) {
        self.0.close(None);
    }

    /// Fails blocked and later writes with `error`, unless this end was closed already.
    #[doc(alias = "CloseWithError")]
    pub fn close_with_error(&self, error: impl Into<Error>) {
        self.0.close(Some(error.into()));
    }
}

/// The writing end of a [`pipe`].
pub struct PipeWriter(HalfPipe);

impl PipeWriter {
    /// Waits until reads have taken all of `buf`, which is never interleaved with another write.
    /// Unlike in Go, an empty write returns at once.
    ///
    /// # Errors
    ///
    /// The error that the reader closed with, [`Cause::ClosedPipe`] if either end is closed without
    /// one, or the end of the caller's context.
    /// [`bytes_transferred`](Error::bytes_transferred) says how much was read.
    #[doc(alias = "Write")]
    pub fn write(&self, buf: &[u8]) -> Result<usize> {
        if buf.is_empty() {
            return Ok(0);
        }
        self.0
            .conn
            .write(buf)
            .map_err(|error| match (error.cause(), self.0.passed_error()) {
                (Cause::ClosedPipe, Some(passed)) => {
                    passed.with_bytes_transferred(error.bytes_transferred())
                }
                _ => error,
            })
    }

    /// Ends the stream.
    #[doc(alias = "Close")]
    pub fn close(&self) {
        self.0.close(None);
    }

    /// Fails blocked and later reads with `error`, unless this end was closed already.
    #[doc(alias = "CloseWithError")]
    pub fn close_with_error(&self, error: impl Into<Error>) {
        self.0.close(Some(error.into()));
    }
}

macro_rules! impl_std_traits {
    ($($reader:ty, $writer:ty;)*) => {$(
        impl io::Read for $reader {
            fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
                Ok(PipeReader::read(self, buf)?)
            }
        }

        impl io::Write for $writer {
            fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
                progress_first(PipeWriter::write(self, buf))
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    )*};
}

impl_std_traits! {
    PipeReader, PipeWriter;
    &PipeReader, &PipeWriter;
}

impl fmt::Debug for PipeReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipeReader").finish_non_exhaustive()
    }
}

impl fmt::Debug for PipeWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipeWriter").finish_non_exhaustive()
    }
}
