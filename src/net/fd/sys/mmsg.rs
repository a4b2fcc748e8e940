//! `recvmmsg` and `sendmmsg`, with their headers on the stack.

use std::ffi::c_long;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::{array, mem, ptr};

use socket2::{SockAddr, SockAddrStorage};

use super::transfer::{SEND_FLAGS, count};
use crate::net::Datagram;
use crate::net::addr::unmap;
use crate::net::fd::{Socket, as_simulated, simulated};

/// The most datagrams in one call. Their headers take 14 KiB.
pub(crate) const MOST: usize = 64;

fn blank_headers() -> [libc::mmsghdr; MOST] {
    // SAFETY: a `mmsghdr` is integers and pointers, for which zero is a value.
    unsafe { mem::zeroed() }
}

/// Fills the start of `batch`, which has at most [`MOST`] entries, and returns how many.
pub(crate) fn recv(socket: &Socket, batch: &mut [Datagram]) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return simulated::recv_batch(socket, batch);
    }
    let mut senders: [_; MOST] = array::from_fn(|_| SockAddrStorage::zeroed());
    let mut buffers = [libc::iovec {
        iov_base: ptr::null_mut(),
        iov_len: 0,
    }; MOST];
    let headers = &mut blank_headers()[..batch.len()];
    let places = buffers.iter_mut().zip(&mut senders);
    for ((header, datagram), (buffer, sender)) in headers.iter_mut().zip(&mut *batch).zip(places) {
        let Datagram { data, capacity, .. } = datagram;
        data.reserve_exact(capacity.saturating_sub(data.len()));
        (buffer.iov_base, buffer.iov_len) = (data.as_mut_ptr().cast(), *capacity);
        header.msg_hdr.msg_iov = buffer;
        header.msg_hdr.msg_iovlen = 1;
        header.msg_hdr.msg_namelen = sender.size_of();
        header.msg_hdr.msg_name = ptr::from_mut(sender).cast();
    }
    let (fd, len) = (socket.as_raw_fd(), headers.len() as _);
    let flags = libc::MSG_DONTWAIT as _;
    // SAFETY: each header points to a live address and a live buffer, and gives their sizes.
    let filled =
        count(unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), len, flags, ptr::null_mut()) })?;
    for ((header, datagram), sender) in headers[..filled].iter().zip(batch).zip(senders) {
        // SAFETY: the kernel wrote that many bytes. Without `MSG_TRUNC` it counts no more than fit,
        // and the vector has room for `capacity`.
        unsafe { datagram.data.set_len(header.msg_len as usize) };
        // SAFETY: the kernel left an address and its length.
        let sender = unsafe { SockAddr::new(sender, header.msg_hdr.msg_namelen) };
        datagram.addr = sender.as_socket().map(unmap);
        datagram.truncated = header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0;
    }
    Ok(filled)
}

/// Sends the start of `batch`, as far as it has `destinations`, of which there are at most
/// [`MOST`]. Returns how many went.
pub(crate) fn send(
    socket: &Socket,
    batch: &[Datagram],
    destinations: &[Option<SockAddr>],
) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return simulated::send_batch(socket, batch, destinations);
    }
    let mut buffers = [IoSlice::new(&[]); MOST];
    let headers = &mut blank_headers()[..batch.len().min(destinations.len())];
    let places = buffers.iter_mut().zip(destinations);
    for ((header, datagram), (buffer, to)) in headers.iter_mut().zip(batch).zip(places) {
        *buffer = IoSlice::new(&datagram.data);
        header.msg_hdr.msg_iov = ptr::from_mut(buffer).cast();
        header.msg_hdr.msg_iovlen = 1;
        if let Some(to) = to {
            header.msg_hdr.msg_name = to.as_ptr().cast_mut().cast();
            header.msg_hdr.msg_namelen = to.len();
        }
    }
    let (fd, flags) = (c_long::from(socket.as_raw_fd()), c_long::from(SEND_FLAGS));
    let (len, headers) = (headers.len(), headers.as_mut_ptr());
    // musl's wrapper would make a system call for each datagram.
    // SAFETY: each header points to live data and gives its size, and the kernel writes only to
    // the headers. Their padding is zero, so they are the kernel's too. An `IoSlice` is an `iovec`.
    count(unsafe { libc::syscall(libc::SYS_sendmmsg, fd, headers, len, flags) })
}
