//! Copying from a file to a conn.

use std::fs::File;
use std::io::{ErrorKind, Read};

use super::own_conns::stream_socket;
use super::progress::Progress;
use crate::net::{Conn, Error, Result};
use crate::runtime::off_worker;

/// Copies `file` from its position to its end, and returns how many bytes that was.
///
/// The bytes stay in the kernel (`sendfile`) if the file allows it and `dst` is a socket that
/// [`copy`](super::copy) would splice to. A goroutine waits for the disk on the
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
/// As for [`copy`](super::copy). The file's position is then just after the error's
/// [`unwritten`](Error::unwritten) bytes.
#[doc(alias("sendfile", "ReadFrom"))]
pub fn send_file(dst: &dyn Conn, file: &File) -> Result<u64> {
    Progress::track(None, |progress| transfer(dst, file, progress))
}

/// Like [`send_file`], for exactly `n` bytes. Seek first to send a range.
///
/// # Errors
///
/// The errors of [`send_file`], and [`Cause::UnexpectedEof`](crate::net::Cause::UnexpectedEof) if
/// the file ends sooner.
pub fn send_file_n(dst: &dyn Conn, file: &File, n: u64) -> Result<u64> {
    Progress::track(Some(n), |progress| transfer(dst, file, progress))
}

fn transfer(dst: &dyn Conn, file: &File, progress: &mut Progress) -> Result<()> {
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
    progress.pump(dst, |buf| off_worker(|| read(file, buf)))
}

fn read(mut file: &File, buf: &mut [u8]) -> Result<usize> {
    loop {
        match file.read(buf) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result.map_err(|error| Error::syscall("read", error)),
        }
    }
}
