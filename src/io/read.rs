//! Reading until there is enough.

use socket2::Type;

use crate::net::fd::NetFd;
use crate::net::{Cause, Conn, Error, Result};

/// Fills `buf` and returns its length, or returns 0 if the stream ends before the first byte.
///
/// **`Ok(0)` leaves `buf` as it was**, where Go returns `io.EOF`. Test for it at a header. For a
/// body that must follow, std's [`read_exact`](std::io::Read::read_exact) makes it an error.
///
/// ```
/// use gonet::{io, net};
///
/// let (conn, peer) = net::buffered_pipe(64);
/// peer.write(b"headhe")?;
/// peer.close()?;
///
/// let mut header = [0; 4];
/// assert_eq!(io::read_full(&conn, &mut header)?, 4);
/// assert_eq!(io::read_full(&conn, &mut header).unwrap_err().bytes_transferred(), 2);
/// assert_eq!(io::read_full(&conn, &mut header)?, 0);
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Errors
///
/// The error of a read, or [`Cause::UnexpectedEof`] if the stream ends part of the way. Its
/// [`bytes_transferred`](Error::bytes_transferred) says how much of `buf` was filled, so after a
/// timeout you can read the rest into the remainder.
#[doc(alias("ReadFull", "read_exact"))]
pub fn read_full(c: &dyn Conn, buf: &mut [u8]) -> Result<usize> {
    read_at_least(c, buf, buf.len())
}

/// Like [`read_full`], but returns as soon as `buf` has `min` bytes or more.
///
/// **`Ok(0)` is the end of the stream** here too, unless `min` is 0.
///
/// # Errors
///
/// The errors of [`read_full`], and `InvalidInput` if `buf` is shorter than `min`.
#[doc(alias = "ReadAtLeast")]
pub fn read_at_least(c: &dyn Conn, buf: &mut [u8], min: usize) -> Result<usize> {
    if buf.len() < min {
        let reason = format!("short buffer: {min} bytes do not fit in {}", buf.len());
        return Err(Error::invalid_input(reason));
    }
    read_behind(c, buf, 0, min)
}

/// Reads behind the `filled` bytes at the start of `buf`, until there are `min`.
pub(super) fn read_behind(
    c: &dyn Conn,
    buf: &mut [u8],
    mut filled: usize,
    min: usize,
) -> Result<usize> {
    while filled < min {
        let error: Error = match read_some(c, &mut buf[filled..]) {
            Ok(0) if filled == 0 => break,
            Ok(0) => Cause::UnexpectedEof.into(),
            Ok(count) => {
                filled += count;
                continue;
            }
            Err(error) => error,
        };
        return Err(error.with_bytes_transferred(filled));
    }
    Ok(filled)
}

/// Reads as [`Conn::read`] does, but passes over empty datagrams, so that 0 is the end. `buf` must
/// not be empty.
pub(super) fn read_some(conn: &dyn Conn, buf: &mut [u8]) -> Result<usize> {
    let has_no_end = |fd: &NetFd| matches!(fd.network().socket_type(), Type::DGRAM | Type::RAW);
    loop {
        match conn.read(buf)? {
            0 if conn.net_fd().is_some_and(has_no_end) => {}
            count => return Ok(count),
        }
    }
}
