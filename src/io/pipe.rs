//! Go's `io.Pipe`: one direction in memory, whose ends can pass an error to each other.

use std::{fmt, io};

use crate::net::traits::progress_first;
use crate::net::{Cause, Conn, Error, PipeEnd, Result};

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
    let (reading, writing) = PipeEnd::pair();
    (PipeReader(reading), PipeWriter(writing))
}

/// The reading end of a [`pipe`].
pub struct PipeReader(PipeEnd);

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
        let read = self.0.read(buf);
        read.map_err(|error| self.0.passed_error().unwrap_or(error))
    }

    /// Fails blocked and later writes with [`Cause::ClosedPipe`].
    #[doc(alias = "Close")]
    pub fn close(&self) {
        self.0.close_with(None);
    }

    /// Fails blocked and later writes with `error`, unless this end was closed already.
    #[doc(alias = "CloseWithError")]
    pub fn close_with_error(&self, error: impl Into<Error>) {
        self.0.close_with(Some(error.into()));
    }
}

/// The writing end of a [`pipe`].
pub struct PipeWriter(PipeEnd);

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
        self.0.close_with(None);
    }

    /// Fails blocked and later reads with `error`, unless this end was closed already.
    #[doc(alias = "CloseWithError")]
    pub fn close_with_error(&self, error: impl Into<Error>) {
        self.0.close_with(Some(error.into()));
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
