//! `sendmsg` and `recvmsg`, and taking ownership of the descriptors that arrive.

use std::ffi::{c_int, c_long};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use socket2::{SockAddr, SockAddrStorage};

use super::transfer::{SEND_FLAGS, count};
use crate::net::fd::{Socket, as_simulated, simulated};
use crate::net::message::{SCM_PIDFD, records};

pub(crate) struct Message {
    pub(crate) len: usize,
    pub(crate) control_len: usize,
    pub(crate) flags: c_int,
    pub(crate) from: SockAddr,
    pub(crate) fds: Vec<OwnedFd>,
    pub(crate) pidfd: Option<OwnedFd>,
}

/// It goes around the C library, since musl's wrapper refuses more than 1,056 bytes of `control`.
pub(crate) fn send(
    socket: &Socket,
    buf: &[u8],
    control: &[u8],
    to: Option<&SockAddr>,
) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return simulated::send_message(socket, buf, control, to);
    }
    let mut buf = IoSlice::new(buf);
    // SAFETY: a `msghdr` is integers and pointers, for which zero is a value.
    let mut header: libc::msghdr = unsafe { mem::zeroed() };
    if let Some(to) = to {
        header.msg_namelen = to.len();
        header.msg_name = to.as_ptr().cast_mut().cast();
    }
    header.msg_iov = (&raw mut buf).cast();
    header.msg_iovlen = 1;
    header.msg_controllen = control.len() as _;
    header.msg_control = control.as_ptr().cast_mut().cast();
    let (fd, flags) = (c_long::from(socket.as_raw_fd()), c_long::from(SEND_FLAGS));
    // SAFETY: `header` points to live buffers and gives their sizes, and the kernel only reads
    // them. Its padding is zero, so it is the kernel's `msghdr` too. An `IoSlice` is an `iovec`.
    count(unsafe { libc::syscall(libc::SYS_sendmsg, fd, &raw const header, flags) })
}

/// Every descriptor that arrives has an owner before this returns, whatever the kind of socket.
pub(crate) fn recv(socket: &Socket, buf: &mut [u8], control: &mut [u8]) -> io::Result<Message> {
    if let Some(socket) = as_simulated(socket) {
        return simulated::recv_message(socket, buf);
    }
    let mut from = SockAddrStorage::zeroed();
    let mut buf = IoSliceMut::new(buf);
    // SAFETY: a `msghdr` is integers and pointers, for which zero is a value.
    let mut header: libc::msghdr = unsafe { mem::zeroed() };
    header.msg_namelen = from.size_of();
    header.msg_name = (&raw mut from).cast();
    header.msg_iov = (&raw mut buf).cast();
    header.msg_iovlen = 1;
    header.msg_controllen = control.len() as _;
    header.msg_control = control.as_mut_ptr().cast();
    let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
    // SAFETY: `header` points to live buffers and gives their sizes. An `IoSliceMut` is an `iovec`.
    let len = count(unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut header, flags) })?;
    let mut message = Message {
        len,
        control_len: header.msg_controllen as _,
        flags: header.msg_flags,
        // SAFETY: the kernel left an address and its length, or a length of 0 and the zeroes.
        from: unsafe { SockAddr::new(from, header.msg_namelen) },
        fds: Vec::new(),
        pidfd: None,
    };
    for (level, kind, data) in records(&control[..message.control_len]) {
        // In place of a pidfd that it could not open, the kernel gives a negative errno.
        let numbers = data
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| RawFd::from_ne_bytes(bytes));
        let mut fds = numbers.filter(|&number| number >= 0).map(|number| {
            // SAFETY: this runs only for the two types below, whose data are descriptors that the
            // call has just opened. Each is listed once, and nothing else has seen the list.
            unsafe { OwnedFd::from_raw_fd(number) }
        });
        match (level, kind) {
            (libc::SOL_SOCKET, libc::SCM_RIGHTS) => message.fds.extend(fds),
            (libc::SOL_SOCKET, SCM_PIDFD) => message.pidfd = fds.next(),
            _ => {}
        }
    }
    Ok(message)
}
