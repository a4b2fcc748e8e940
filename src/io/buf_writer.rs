//! `BufWriter`: Go's `bufio.Writer`, which sends nothing when it is dropped.

use std::fmt;
use std::io::{self, ErrorKind, IoSlice, Write};

use scopeguard::ScopeGuard;

use super::copy::short_write;
use crate::net::{DynConn, Error, Result};

const DEFAULT_CAPACITY: usize = 4096;

/// Writes through a buffer, and **never flushes when it is dropped**.
///
/// std's `BufWriter` does, so an early return can send half a message, or wait for the peer in a
/// destructor. This one sends only when it is full or is told to [`flush`](Self::flush). Unlike
/// Go's, it stays usable after an error, and keeps what it could not send.
///
/// ```
/// use gonet::{io::BufWriter, net};
/// use std::io::Write;
///
/// let (conn, peer) = net::buffered_pipe(64);
/// let mut writer = BufWriter::new(conn);
/// write!(writer, "{} whole", 1)?;
/// writer.flush()?;
/// writer.write(b", and half of")?;
/// drop(writer);
/// assert_eq!(std::io::read_to_string(peer)?, "1 whole");
/// # Ok::<(), net::Error>(())
/// ```
#[doc(alias("Writer", "bufio"))]
pub struct BufWriter<W: Write = DynConn>(ScopeGuard<io::BufWriter<W>, fn(io::BufWriter<W>)>);

impl<W: Write> BufWriter<W> {
    /// A writer with a buffer of 4 KiB, in front of a conn or any other of std's writers.
    #[doc(alias = "NewWriter")]
    pub fn new(inner: W) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// A writer with a buffer of `capacity` bytes.
    #[doc(alias = "NewWriterSize")]
    pub fn with_capacity(capacity: usize, inner: W) -> Self {
        let buffered = io::BufWriter::with_capacity(capacity, inner);
        Self(scopeguard::guard(buffered, |it| drop(it.into_parts())))
    }

    /// The writer underneath, to read from or set a deadline on.
    pub fn get_ref(&self) -> &W {
        self.0.get_ref()
    }

    /// The size of the buffer.
    #[doc(alias = "Size")]
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// The bytes that have been accepted and not yet sent.
    #[doc(alias = "Buffered")]
    pub fn buffer(&self) -> &[u8] {
        self.0.buffer()
    }

    /// Accepts all of `buf`, sending what does not fit in the buffer, and returns its length.
    ///
    /// # Errors
    ///
    /// The error of the writer underneath. Its [`bytes_transferred`](Error::bytes_transferred)
    /// is how much of `buf` was accepted, so after a timeout write the rest.
    #[doc(alias = "Write")]
    pub fn write(&mut self, buf: &[u8]) -> Result<usize> {
        let mut accepted = 0;
        while accepted < buf.len() {
            match self.0.write(&buf[accepted..]) {
                Ok(0) => return Err(short_write().with_bytes_transferred(accepted)),
                Ok(count) => accepted += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    return Err(Error::from(error).with_bytes_transferred(accepted));
                }
            }
        }
        Ok(accepted)
    }

    /// Sends what is buffered, and flushes the writer underneath.
    ///
    /// # Errors
    ///
    /// The error of the writer underneath. What was not sent stays in the [`buffer`](Self::buffer).
    #[doc(alias = "Flush")]
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    /// The writer underneath, and the bytes that were not sent to it.
    pub fn into_parts(self) -> (W, Vec<u8>) {
        let (inner, unsent) = ScopeGuard::into_inner(self.0).into_parts();
        (inner, unsent.unwrap_or_else(io::WriterPanicked::into_inner))
    }
}

impl<W: Write> Write for BufWriter<W> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.0.write(buf)
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write_vectored(bufs)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write + fmt::Debug> fmt::Debug for BufWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&*self.0, f)
    }
}
