//! `BufReader`: Go's `bufio.Reader`, for a conn.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufRead, Read};
use std::task::Poll;
use std::time::Instant;

use super::copy::{Progress, transfer};
use super::read::{read_behind, read_some};

use crate::net::traits::{PollRead, Polled};
use crate::net::{Cause, Conn, Deadline, DynConn, Error, Liveness, Result, check_context};
use crate::runtime::maybe_yield;
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::runtime::primitives::StaticMutex;

const DEFAULT_CAPACITY: usize = 4096;

/// Reads a conn through a buffer, by lines, by frames or with a peek.
///
/// A call that fails consumes nothing, unless it says otherwise. So after a timeout in the middle
/// of a line or a frame, make the same call again.
///
/// ```
/// use gonet::{io::BufReader, net};
/// use std::io::Read;
///
/// let (conn, peer) = net::buffered_pipe(64);
/// peer.write(b"$5\r\nhello")?;
///
/// let mut reader = BufReader::new(conn);
/// assert_eq!(reader.peek(1)?, Some(&b"$"[..]));
/// assert_eq!(reader.read_line(1024)?, Some(&b"$5"[..]));
/// let mut body = [0; 5];
/// reader.read_exact(&mut body)?;
/// assert_eq!(&body, b"hello");
/// # Ok::<(), net::Error>(())
/// ```
///
/// It is std's [`Read`] and [`BufRead`] too. Note that `BufRead`'s `lines` and `read_until` have no
/// limit.
///
/// # Passing the stream to other code
///
/// The buffer may hold bytes that belong to whoever reads next.
///
/// | next | use |
/// | --- | --- |
/// | a server that takes a conn, after sniffing its protocol | [`into_conn`](Self::into_conn) |
/// | a copy to another conn | [`copy_to`](Self::copy_to) |
/// | a two-way proxy | [`into_parts`](Self::into_parts), and write the bytes first |
/// | TLS, after STARTTLS | [`into_parts`](Self::into_parts), and refuse a peer that sent any |
#[doc(alias("Reader", "bufio"))]
pub struct BufReader<C = DynConn> {
    conn: C,
    /// Longer than `capacity` only while one line or frame needs it to be.
    buf: Vec<u8>,
    /// The unread bytes are `buf[start..end]`.
    start: usize,
    end: usize,
    capacity: usize,
}

impl<C: Conn> BufReader<C> {
    /// A reader with a buffer of 4 KiB. To write as well, give it a clone of a [`DynConn`] or use
    /// [`get_ref`](Self::get_ref).
    #[doc(alias = "NewReader")]
    pub fn new(conn: C) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, conn)
    }

    /// A reader with a buffer of `capacity` bytes, and at least 16 as in Go.
    #[doc(alias = "NewReaderSize")]
    pub fn with_capacity(capacity: usize, conn: C) -> Self {
        let capacity = capacity.max(16);
        Self {
            conn,
            buf: vec![0; capacity],
            start: 0,
            end: 0,
            capacity,
        }
    }

    /// A reader that returns `unread` before it reads `conn`: the reverse of
    /// [`into_parts`](Self::into_parts). With [`into_conn`](Self::into_conn), it puts bytes back in
    /// front of a conn.
    pub fn from_parts(conn: C, unread: Vec<u8>) -> Self {
        let mut reader = Self::with_capacity(unread.len().max(DEFAULT_CAPACITY), conn);
        reader.refill_with(&unread);
        reader
    }

    /// The conn, to write to or set a deadline on. Reading it would bypass the buffer.
    pub fn get_ref(&self) -> &C {
        &self.conn
    }

    /// The size of the buffer, which is the most that [`peek`](Self::peek) can show.
    #[doc(alias = "Size")]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many bytes can be read without reading the conn.
    #[doc(alias = "Buffered")]
    pub fn buffered(&self) -> usize {
        self.end - self.start
    }

    /// The bytes that can be read without reading the conn.
    pub fn buffer(&self) -> &[u8] {
        &self.buf[self.start..self.end]
    }

    /// Waits for the next `n` bytes, and returns them without consuming them, or `None` if the
    /// stream ends before the first.
    ///
    /// # Errors
    ///
    /// The error of a read, [`Cause::TooLong`] if `n` is over the [`capacity`](Self::capacity), or
    /// [`Cause::UnexpectedEof`] if the stream ends part of the way. What did arrive is in
    /// [`buffer`](Self::buffer).
    #[doc(alias = "Peek")]
    pub fn peek(&mut self, n: usize) -> Result<Option<&[u8]>> {
        let limit = self.capacity;
        if n > limit {
            return Err(Cause::TooLong { limit }.into());
        }
        if n > 0 && self.fill_if_empty()? == 0 {
            return Ok(None);
        }
        while self.buffered() < n {
            if self.fill(limit)? == 0 {
                return Err(Cause::UnexpectedEof.into());
            }
        }
        Ok(Some(&self.buffer()[..n]))
    }

    /// Skips the next `n` bytes.
    ///
    /// # Errors
    ///
    /// The error of a read, or [`Cause::UnexpectedEof`] if the stream ends sooner. Its
    /// [`bytes_transferred`](Error::bytes_transferred) were skipped.
    #[doc(alias = "Discard")]
    pub fn discard(&mut self, n: usize) -> Result<()> {
        let mut skipped = 0;
        while skipped < n {
            match self.fill_if_empty() {
                Ok(0) => {
                    return Err(Error::from(Cause::UnexpectedEof).with_bytes_transferred(skipped));
                }
                Ok(_) => skipped += self.take_up_to(n - skipped).len(),
                Err(error) => return Err(error.with_bytes_transferred(skipped)),
            }
        }
        Ok(())
    }

    /// As [`Conn::read`], with at most one read of the conn.
    ///
    /// # Errors
    ///
    /// The error of the read.
    #[doc(alias = "Read")]
    pub fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        if self.buffered() == 0 && buf.len() >= self.capacity {
            return read_some(&self.conn, buf);
        }
        if !buf.is_empty() {
            self.fill_if_empty()?;
        }
        Ok(self.move_into(buf))
    }

    /// The next byte, or `None` at the end of the stream.
    ///
    /// # Errors
    ///
    /// The error of a read.
    #[doc(alias = "ReadByte")]
    pub fn read_byte(&mut self) -> Result<Option<u8>> {
        self.fill_if_empty()?;
        Ok(self.take_up_to(1).first().copied())
    }

    /// Fills `buf` and returns its length, or returns 0 if the stream ends before the first byte.
    ///
    /// **`Ok(0)` leaves `buf` as it was**, where Go returns `io.EOF`. Test for it at a header. For a
    /// body that must follow, [`read_exact`](Read::read_exact) makes it an error.
    ///
    /// # Errors
    ///
    /// The error of a read, or [`Cause::UnexpectedEof`] if the stream ends part of the way. What
    /// did arrive is kept for the next call, even if it is more than the capacity.
    #[doc(alias = "ReadFull")]
    pub fn read_full(&mut self, buf: &mut [u8]) -> Result<usize> {
        if buf.len() <= self.capacity {
            self.peek(buf.len())?;
            return Ok(self.move_into(buf));
        }
        let filled = self.move_into(buf);
        read_behind(&self.conn, buf, filled, buf.len()).map_err(|error| {
            self.refill_with(&buf[..error.bytes_transferred()]);
            error.with_bytes_transferred(0)
        })
    }

    /// The next line without its `\n` or `\r\n`, or `None` at the end of the stream.
    ///
    /// As with Go's `Scanner`, a last line needs no `\n`, and still loses a final `\r`. Where a line
    /// that is cut short must not be mistaken for a whole one, use
    /// [`read_slice`](Self::read_slice).
    ///
    /// # Errors
    ///
    /// The error of a read, or [`Cause::TooLong`] if the line with its ending is over `limit`
    /// bytes.
    #[doc(alias("ReadLine", "Scanner"))]
    pub fn read_line(&mut self, limit: usize) -> Result<Option<&[u8]>> {
        Ok(self.read_slice(b'\n', limit)?.map(|line| match line {
            [text @ .., b'\r', b'\n'] | [text @ .., b'\n' | b'\r'] | text => text,
        }))
    }

    /// The bytes up to and including `delimiter`, or up to the end of the stream if that comes
    /// first, or `None` if there are none. The buffer grows as far as `limit` needs.
    ///
    /// # Errors
    ///
    /// The error of a read, or [`Cause::TooLong`] if they are over `limit` bytes.
    #[doc(alias("ReadSlice", "ReadBytes", "ReadString"))]
    pub fn read_slice(&mut self, delimiter: u8, limit: usize) -> Result<Option<&[u8]>> {
        let mut len = 0;
        loop {
            // std's search is faster than a loop over the bytes.
            let found = (&self.buffer()[len..]).skip_until(delimiter)?;
            len += found;
            if len > limit {
                return Err(Cause::TooLong { limit }.into());
            }
            let is_whole = found > 0 && self.buffer()[len - 1] == delimiter;
            if is_whole || self.fill(limit.saturating_add(1))? == 0 {
                return Ok((len > 0).then(|| self.take_up_to(len)));
            }
        }
    }

    /// Writes what is buffered to `dst`, and then [`copy`](super::copy)s the rest of the stream.
    ///
    /// # Errors
    ///
    /// The errors of [`copy`](super::copy), except that bytes which were not written are kept for
    /// the next call.
    #[doc(alias = "WriteTo")]
    pub fn copy_to(&mut self, dst: &dyn Conn) -> Result<u64> {
        let result = Progress::track(None, None, |progress| {
            if self.buffered() > 0 {
                progress.write(dst, self.take_up_to(usize::MAX))?;
            }
            transfer(dst, &self.conn, progress)
        });
        result.map_err(|error| {
            self.refill_with(error.unwritten());
            error.with_unwritten(Vec::new())
        })
    }

    /// The conn, and the bytes that were taken from it and not yet read.
    pub fn into_parts(self) -> (C, Vec<u8>) {
        let unread = self.buffer().to_vec();
        (self.conn, unread)
    }

    /// A conn that continues from this reader's position. With nothing buffered it is the conn
    /// itself, and otherwise a wrapper of it.
    pub fn into_conn(self) -> DynConn {
        match self.into_parts() {
            (conn, unread) if unread.is_empty() => DynConn::new(conn),
            (conn, unread) => DynConn::new(Prefixed::new(unread, conn)),
        }
    }

    /// Reads the conn once. A full buffer grows towards `most`, which is more than it holds.
    fn fill(&mut self, most: usize) -> Result<usize> {
        if self.start > 0 {
            self.buf.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.buffered());
        }
        if self.end == self.buf.len() {
            self.buf.resize(most.min(2 * self.end), 0);
        } else if self.end < self.capacity && self.buf.len() > self.capacity {
            self.buf.truncate(self.capacity);
            self.buf.shrink_to_fit();
        }
        let read = read_some(&self.conn, &mut self.buf[self.end..]);
        let count = read.map_err(|error| error.with_bytes_transferred(0))?;
        self.end += count;
        Ok(count)
    }

    /// Returns how much is buffered, which is 0 only at the end of the stream.
    fn fill_if_empty(&mut self) -> Result<usize> {
        match self.buffered() {
            0 => self.fill(self.capacity),
            count => Ok(count),
        }
    }

    /// Puts `bytes` back, when nothing is buffered.
    fn refill_with(&mut self, bytes: &[u8]) {
        self.buf.resize(bytes.len().max(self.capacity), 0);
        self.buf[..bytes.len()].copy_from_slice(bytes);
        (self.start, self.end) = (0, bytes.len());
    }

    fn take_up_to(&mut self, count: usize) -> &[u8] {
        let from = self.start;
        self.start += count.min(self.buffered());
        &self.buf[from..self.start]
    }

    fn move_into(&mut self, buf: &mut [u8]) -> usize {
        let bytes = self.take_up_to(buf.len());
        buf[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }
}

impl<C: Conn> Read for BufReader<C> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(Self::read(self, buf)?)
    }

    /// As [`read_full`](Self::read_full), so an error loses nothing.
    fn read_exact(&mut self, buf: &mut [u8]) -> io::Result<()> {
        if self.read_full(buf)? < buf.len() {
            return Err(Error::from(Cause::UnexpectedEof).into());
        }
        Ok(())
    }
}

impl<C: Conn> BufRead for BufReader<C> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fill_if_empty()?;
        Ok(self.buffer())
    }

    fn consume(&mut self, amount: usize) {
        self.take_up_to(amount);
    }
}

impl<C: Conn> fmt::Debug for BufReader<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufReader")
            .field("conn", &(&self.conn as &dyn Conn))
            .field("buffered", &self.buffered())
            .field("capacity", &self.capacity)
            .finish()
    }
}

/// A conn with bytes put back in front of its stream.
struct Prefixed<C> {
    inner: C,
    prefix: StaticMutex<VecDeque<u8>>,
    /// A copy of the inner conn's, which is not asked while the prefix lasts.
    read_deadline: Deadline,
}

impl<C> Prefixed<C> {
    fn new(prefix: Vec<u8>, inner: C) -> Self {
        Self {
            inner,
            prefix: StaticMutex::new(prefix.into()),
            read_deadline: Deadline::new(),
        }
    }

    /// `None` once the prefix has been used up. `check` can fail the read before it takes anything.
    fn read_prefix(
        &self,
        buf: &mut [u8],
        check: impl FnOnce() -> Result<()>,
    ) -> Result<Option<usize>> {
        let mut prefix = self.prefix.lock();
        if prefix.is_empty() {
            return Ok(None);
        }
        self.read_deadline.check()?;
        check()?;
        let count = prefix.read(buf)?;
        if prefix.is_empty() {
            prefix.shrink_to_fit();
        }
        Ok(Some(count))
    }
}

impl<C: Conn> Conn for Prefixed<C> {
    crate::embed!(Conn from self.inner, except read, close, liveness, set_read_deadline, __polled);

    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        let Some(result) = self.read_prefix(buf, check_context).transpose() else {
            return self.inner.read(buf);
        };
        maybe_yield();
        result
    }

    fn close(&self) -> Result<()> {
        *self.prefix.lock() = VecDeque::new();
        self.inner.close()
    }

    fn liveness(&self) -> Liveness {
        match self.inner.liveness() {
            Liveness::Idle if !self.prefix.lock().is_empty() => Liveness::Readable,
            other => other,
        }
    }

    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.read_deadline.set(t);
        self.inner.set_read_deadline(t)
    }

    fn __polled(&self) -> Polled<'_> {
        let inner = self.inner.__polled();
        Polled {
            read: inner.read.and(Some(self)),
            write: inner.write,
            original: None,
        }
    }
}

impl<C: Conn> PollRead for Prefixed<C> {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        match self.read_prefix(buf, || Ok(()))? {
            Some(count) => Poll::Ready(Ok(count)),
            None => self.inner.__polled().reader().poll_read(watcher, buf),
        }
    }

    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()> {
        if !self.prefix.lock().is_empty() {
            return Poll::Ready(());
        }
        self.inner.__polled().reader().poll_readable(watcher)
    }

    fn unwatch_read(&self, id: WatchId) {
        self.inner.__polled().reader().unwatch_read(id);
    }
}
