//! Copying from one conn to another.

use super::own_conns::{read_some, stream_socket};
use super::progress::{BUFFER_SIZE, Progress};
use crate::net::fd::Splicer;
use crate::net::{Conn, Result};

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
/// The errors of [`copy`], and [`Cause::UnexpectedEof`](crate::net::Cause::UnexpectedEof) if `src`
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
        Progress::track(self.wanted, |progress| transfer(dst, self.src, progress))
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
