//! Copying to a conn, from another or from a file.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use socket2::Type;

use super::read::read_some;

use crate::net::fd::{NetFd, Splicer};
use crate::net::{Cause, Conn, Error, Result};
use crate::runtime::{maybe_yield, off_worker};
use crate::sync::Mutex;

/// Copies from `src` to `dst` until `src` ends, and returns how many bytes that was.
///
/// **The destination comes first**, as in Go and unlike in std. [`copy_from`] names both.
///
/// Neither conn is closed. Between two TCP or Unix stream sockets, also behind a
/// [`DynConn`](crate::net::DynConn), the bytes stay in the kernel (`splice`), and a copy that is
/// waiting for data holds no buffer and no descriptor. Otherwise they pass through 64 KiB on the
/// heap. That is so for a wrapper, whose `read` and `write` see every byte, and for a socket whose
/// descriptor other code may have made blocking, after getting it through `as_fd`, raw access, a
/// control hook or a conversion.
///
/// # Errors
///
/// The error of the read or the write that failed. Its
/// [`bytes_transferred`](crate::net::Error::bytes_transferred) is all that the copy wrote to `dst`,
/// and its [`unwritten`](crate::net::Error::unwritten) has the bytes that were read beyond those,
/// which only a failed write leaves. So after a timeout nothing is lost:
///
/// ```
/// use gonet::{io, net, time};
/// use std::time::Duration;
///
/// let ((producer, src), (dst, consumer)) = (net::buffered_pipe(64), net::buffered_pipe(4));
/// producer.write(b"too long")?;
///
/// dst.set_write_deadline(time::from_now(Duration::from_millis(100)))?;
/// let error = io::copy(&dst, &src).unwrap_err();
/// assert!(error.is_timeout());
/// assert_eq!(error.unwritten(), &b"too long"[error.bytes_transferred()..]);
/// # Ok::<(), net::Error>(())
/// ```
#[doc(alias("Copy", "CopyBuffer", "ReadFrom", "WriteTo", "splice"))]
pub fn copy(dst: &dyn Conn, src: &dyn Conn) -> Result<u64> {
    copy_from(src).to(dst)
}

/// Like [`copy`], for exactly `n` bytes. It reads no more than that, and returns `n`.
///
/// # Errors
///
/// The errors of [`copy`], and [`Cause::UnexpectedEof`] if `src`
/// ends sooner.
#[doc(alias = "CopyN")]
pub fn copy_n(dst: &dyn Conn, src: &dyn Conn, n: u64) -> Result<u64> {
    copy_from(src).exactly(n).to(dst)
}

/// Starts a [`copy`] whose direction cannot be misread: `io::copy_from(&src).to(&dst)`.
///
/// ```
/// use gonet::{io, net};
///
/// let ((producer, src), (dst, _consumer)) = (net::buffered_pipe(64), net::buffered_pipe(64));
/// producer.write(b"head, and body")?;
/// producer.close()?;
/// assert_eq!(io::copy_from(&src).exactly(4).to(&dst)?, 4);
/// assert_eq!(io::copy_from(&src).to(&dst)?, 10);
/// # Ok::<(), net::Error>(())
/// ```
pub fn copy_from(src: &dyn Conn) -> CopyFrom<'_> {
    CopyFrom { src, wanted: None }
}

/// The source of a copy, from [`copy_from`].
#[derive(Debug)]
#[must_use = "nothing is copied until `to`"]
pub struct CopyFrom<'a> {
    src: &'a dyn Conn,
    wanted: Option<u64>,
}

impl CopyFrom<'_> {
    /// Copies `n` bytes, as [`copy_n`] does, and not the whole stream.
    pub fn exactly(mut self, n: u64) -> Self {
        self.wanted = Some(n);
        self
    }

    /// Copies to `dst`, and returns how many bytes that was.
    ///
    /// # Errors
    ///
    /// The errors of [`copy`], or of [`copy_n`].
    pub fn to(self, dst: &dyn Conn) -> Result<u64> {
        Progress::track(self.wanted, None, |progress| {
            transfer(dst, self.src, progress)
        })
    }
}

pub(super) fn transfer(dst: &dyn Conn, src: &dyn Conn, progress: &mut Progress) -> Result<()> {
    // What fits in the buffer is not worth opening a pipe for.
    if progress.left() > BUFFER_SIZE {
        splice(dst, src, progress)?;
    }
    progress.pump(dst, |buf| read_some(src, buf))
}

/// Copies for as long as the kernel can. It leaves the rest, and the end, to be read.
fn splice(dst: &dyn Conn, src: &dyn Conn, progress: &mut Progress) -> Result<()> {
    let Some((to, from)) = stream_socket(dst).zip(stream_socket(src)) else {
        return Ok(());
    };
    let splicer = Splicer::new();
    while progress.left() > 0 && !to.is_exposed() && !from.is_exposed() {
        let filled = from.splice_in(&splicer, progress.left());
        let Some(mut pipe) = filled.map_err(|error| from.op_error("read", error))? else {
            break;
        };
        let poured = progress.writing(|progress| {
            let count = pipe.held();
            let poured = to.splice_out(&mut pipe);
            progress.add(count - pipe.held());
            poured.map_err(|error| to.op_error("write", error))
        });
        match poured {
            Ok(Some(())) => splicer.give_back(pipe),
            Ok(None) => return progress.write(dst, &pipe.into_bytes()?),
            Err(error) => return Err(error.with_unwritten(pipe.into_bytes()?)),
        }
    }
    Ok(())
}

/// Copies `file` from its position to its end, and returns how many bytes that was.
///
/// The bytes stay in the kernel (`sendfile`) if the file allows it and `dst` is a socket that
/// [`copy`] would splice to. A goroutine waits for the disk on the
/// [`blocking`](crate::blocking) pool, so its worker does not. The deadline of `dst` bounds the
/// writing, but cannot end a read of the file, such as that of an idle FIFO.
///
/// The socket may still refer to the file's pages after this returns, so overwriting them can
/// change what the peer receives. To update a file that is being served, rename a new one over it.
///
/// ```
/// use gonet::{io, net};
///
/// let (conn, peer) = net::buffered_pipe(1 << 20);
/// let sent = io::send_file(&conn, &std::fs::File::open("/proc/self/status")?)?;
/// conn.close()?;
/// assert_eq!(std::io::read_to_string(peer)?.len() as u64, sent);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// As for [`copy`]. The file's position is then just after the error's
/// [`unwritten`](Error::unwritten) bytes.
#[doc(alias("sendfile", "ReadFrom"))]
pub fn send_file(dst: &dyn Conn, file: &File) -> Result<u64> {
    Progress::track(None, None, |progress| transfer_file(dst, file, progress))
}

/// Like [`send_file`], for exactly `n` bytes. Seek first to send a range.
///
/// # Errors
///
/// The errors of [`send_file`], and [`Cause::UnexpectedEof`] if
/// the file ends sooner.
pub fn send_file_n(dst: &dyn Conn, file: &File, n: u64) -> Result<u64> {
    Progress::track(Some(n), None, |progress| transfer_file(dst, file, progress))
}

fn transfer_file(dst: &dyn Conn, file: &File, progress: &mut Progress) -> Result<()> {
    if let Some(socket) = stream_socket(dst) {
        while progress.left() > 0 && !socket.is_exposed() {
            let sent = socket.send_file(file, progress.left());
            match sent.map_err(|error| socket.op_error("write", error))? {
                Some(0) => return Ok(()),
                Some(count) => progress.add(count),
                None => break,
            }
        }
    }
    progress.pump(dst, |buf| off_worker(|| read_file(file, buf)))
}

fn read_file(mut file: &File, buf: &mut [u8]) -> Result<usize> {
    loop {
        match file.read(buf) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result.map_err(|error| Error::syscall("read", error)),
        }
    }
}

/// The socket, if `conn` is one that the kernel can copy to and from.
pub(crate) fn stream_socket(conn: &dyn Conn) -> Option<&NetFd> {
    conn.net_fd()
        .filter(|fd| fd.network().socket_type() == Type::STREAM)
}

/// It holds the longest UDP datagram.
const BUFFER_SIZE: usize = 64 << 10;

/// What other goroutines can see of a copy while it runs.
#[derive(Default)]
pub(super) struct Meter {
    written: AtomicU64,
    /// Held across each write, until its error has been stored.
    writing: Mutex<()>,
    write_error: OnceLock<Error>,
}

impl Meter {
    pub(super) fn written(&self) -> u64 {
        self.written.load(SeqCst)
    }

    pub(super) fn write_error(&self) -> Option<&Error> {
        self.write_error.get()
    }

    /// Waits for a write that is under way, since that may be about to fail.
    pub(super) fn write_error_when_idle(&self) -> Option<&Error> {
        drop(self.writing.lock());
        self.write_error()
    }
}

/// How far a copy has got.
pub(super) struct Progress<'a> {
    written: u64,
    /// `None` copies to the end.
    wanted: Option<u64>,
    meter: Option<&'a Meter>,
}

impl<'a> Progress<'a> {
    /// Runs `copy`, which stops at the source's end or when nothing is left, and counts for it.
    pub(super) fn track(
        wanted: Option<u64>,
        meter: Option<&'a Meter>,
        copy: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<u64> {
        let mut progress = Self {
            written: 0,
            wanted,
            meter,
        };
        let result = copy(&mut progress);
        let Self { written, .. } = progress;
        let error = match result {
            Ok(()) if wanted.is_none_or(|wanted| wanted == written) => return Ok(written),
            Ok(()) => Cause::UnexpectedEof.into(),
            Err(error) => error,
        };
        Err(error.with_bytes_transferred(saturate(written)))
    }

    fn left(&self) -> usize {
        saturate(self.wanted.map_or(u64::MAX, |wanted| wanted - self.written))
    }

    fn add(&mut self, count: usize) {
        self.written += count as u64;
        if let Some(meter) = self.meter {
            meter.written.store(self.written, SeqCst);
        }
    }

    /// Runs `write`, which writes to the destination, so that the meter sees it.
    pub(super) fn writing<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(meter) = self.meter else {
            return write(self);
        };
        let _writing = meter.writing.lock();
        write(self).inspect_err(|error| drop(meter.write_error.set(error.clone())))
    }

    /// Writes `bytes`, and leaves in the error those that did not go.
    pub(super) fn write(&mut self, dst: &dyn Conn, bytes: &[u8]) -> Result<()> {
        self.writing(|progress| {
            let (count, error) = match dst.write(bytes) {
                Ok(count) if count >= bytes.len() => {
                    progress.add(bytes.len());
                    return Ok(());
                }
                Ok(count) => (count, short_write()),
                Err(error) => (error.bytes_transferred().min(bytes.len()), error),
            };
            progress.add(count);
            Err(error.with_unwritten(bytes[count..].to_vec()))
        })
    }

    /// Copies through a buffer, which is on the heap because a stack keeps the pages it touches.
    fn pump(
        &mut self,
        dst: &dyn Conn,
        mut read: impl FnMut(&mut [u8]) -> Result<usize>,
    ) -> Result<()> {
        let mut buf = vec![0; self.left().min(BUFFER_SIZE)];
        while self.left() > 0 {
            let room = self.left().min(buf.len());
            match read(&mut buf[..room])? {
                0 => break,
                count => self.write(dst, &buf[..count])?,
            }
            // A conn of the user's may never wait or yield.
            maybe_yield();
        }
        Ok(())
    }
}

pub(super) fn saturate(count: u64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

pub(super) fn short_write() -> Error {
    io::Error::new(ErrorKind::WriteZero, "short write").into()
}
