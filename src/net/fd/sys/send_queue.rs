//! Measuring a TCP socket's send queue.

use std::ffi::c_int;
use std::io;
use std::os::fd::AsRawFd;

use super::transfer::count;
use crate::net::fd::{Socket, as_simulated};

/// The bytes that the peer has not acknowledged, sent or not: `SIOCOUTQ`. A FIN counts as one.
pub(crate) fn unacknowledged(socket: &Socket) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return socket.unacknowledged();
    }
    let mut bytes: c_int = 0;
    // SAFETY: this request, which is `SIOCOUTQ` on a socket, writes one `int`.
    count(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) })?;
    Ok(bytes.unsigned_abs() as usize)
}
