//! The system calls of the read and write paths.
//!
//! They pass `MSG_DONTWAIT`, since a duplicate of the descriptor can clear `O_NONBLOCK`, and
//! `MSG_NOSIGNAL`, since the host program may not ignore `SIGPIPE`. The busiest go around the
//! C library's wrappers, which pay for thread cancellation on every call.

use std::ffi::{c_int, c_long};
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, SendFlags};
use socket2::{SockAddr, SockAddrStorage};

use crate::net::fd::{Socket, as_simulated};

pub(crate) const SEND_FLAGS: c_int = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

#[inline]
pub(super) fn count(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

#[inline]
pub(crate) fn recv(socket: &Socket, buf: &mut [u8]) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return socket.recv(buf);
    }
    Ok(rustix::net::recv(socket, buf, RecvFlags::DONTWAIT)?.0)
}

#[inline]
pub(crate) fn recv_from(socket: &Socket, buf: &mut [u8]) -> io::Result<(usize, SockAddr)> {
    if let Some(socket) = as_simulated(socket) {
        let (len, from) = socket.recv_from(buf)?;
        return Ok((len.min(buf.len()), from.into()));
    }
    let mut from = SockAddrStorage::zeroed();
    let mut from_len = from.size_of();
    // SAFETY: the kernel writes at most `buf.len()` bytes to `buf`, and `from_len` to `from`.
    let len = count(unsafe {
        libc::syscall(
            libc::SYS_recvfrom,
            c_long::from(socket.as_raw_fd()),
            buf.as_mut_ptr(),
            buf.len(),
            c_long::from(libc::MSG_DONTWAIT),
            &raw mut from,
            &raw mut from_len,
        )
    })?;
    // SAFETY: the kernel left an address and its length, or a length of 0 and the zeroes.
    Ok((len, unsafe { SockAddr::new(from, from_len) }))
}

#[inline]
pub(crate) fn send(socket: &Socket, buf: &[u8]) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return socket.send(&[IoSlice::new(buf)], None);
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    Ok(rustix::net::send(socket, buf, flags)?)
}

#[inline]
pub(crate) fn send_to(socket: &Socket, buf: &[u8], to: &SockAddr) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return socket.send(&[IoSlice::new(buf)], Some(to));
    }
    let (to, to_len) = (to.as_ptr(), to.len() as usize);
    // SAFETY: the kernel reads at most `buf.len()` bytes of `buf`, and `to_len` of `to`.
    count(unsafe {
        libc::syscall(
            libc::SYS_sendto,
            c_long::from(socket.as_raw_fd()),
            buf.as_ptr(),
            buf.len(),
            c_long::from(SEND_FLAGS),
            to,
            to_len,
        )
    })
}

/// Sends from as many of `bufs` as one call can take.
pub(crate) fn send_vectored(socket: &Socket, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    let bufs = &bufs[..bufs.len().min(libc::UIO_MAXIOV as usize)];
    socket.send_vectored_with_flags(bufs, SEND_FLAGS)
}

/// Fails with `WouldBlock` unless the socket is readable now.
pub(crate) fn check_readable(socket: &Socket) -> io::Result<()> {
    if read_events(socket)?.is_empty() {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    Ok(())
}

/// The `poll` events that would end a read's wait now. Unlike a peek, it leaves an error pending.
pub(crate) fn read_events(socket: &Socket) -> io::Result<PollFlags> {
    if let Some(socket) = as_simulated(socket) {
        return socket.read_events();
    }
    let mut entries = [PollFd::new(socket, PollFlags::IN | PollFlags::RDHUP)];
    poll(&mut entries, Some(&Timespec::default()))?;
    Ok(entries[0].revents())
}
