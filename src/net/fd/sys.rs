//! The system calls on sockets that std and socket2 do not wrap, as safe functions.
//!
//! Reads and writes pass `MSG_DONTWAIT`, since a duplicate of the descriptor can clear
//! `O_NONBLOCK`, and `MSG_NOSIGNAL`, since the host program may not ignore `SIGPIPE`. The busiest go
//! around the C library's wrappers, which pay for thread cancellation on every call.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{array, mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, SockAddr, SockAddrStorage};

use super::simulated::{self, SimulatedSocket};
use super::socket::{Socket, as_simulated};
use crate::net::addr::unmap;
use crate::net::message::{SCM_PIDFD, records};
use crate::net::{Credentials, Datagram};
use crate::runtime::sim::not_simulated;

const SEND_FLAGS: c_int = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

#[inline]
fn count(result: impl TryInto<usize>) -> io::Result<usize> {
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
    retry_on_intr(|| poll(&mut entries, Some(&Timespec::default())))?;
    Ok(entries[0].revents())
}

pub(crate) struct RawMessage {
    pub(crate) len: usize,
    pub(crate) control_len: usize,
    pub(crate) flags: c_int,
    pub(crate) from: SockAddr,
    pub(crate) fds: Vec<OwnedFd>,
    pub(crate) pidfd: Option<OwnedFd>,
}

/// It goes around the C library, since musl's wrapper refuses more than 1,056 bytes of `control`.
pub(crate) fn send_msg(
    socket: &Socket,
    buf: &[u8],
    control: &[u8],
    to: Option<&SockAddr>,
) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        if !control.is_empty() {
            return Err(not_simulated("control messages"));
        }
        return socket.send(&[IoSlice::new(buf)], to);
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
pub(crate) fn recv_msg(
    socket: &Socket,
    buf: &mut [u8],
    control: &mut [u8],
) -> io::Result<RawMessage> {
    if let Some(socket) = as_simulated(socket) {
        return recv_simulated_msg(socket, buf);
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
    let mut message = RawMessage {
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

/// The most datagrams in one call. Their headers take 14 KiB.
pub(crate) const MAX_BATCH: usize = 64;

fn blank_headers() -> [libc::mmsghdr; MAX_BATCH] {
    // SAFETY: a `mmsghdr` is integers and pointers, for which zero is a value.
    unsafe { mem::zeroed() }
}

/// Fills the start of `batch`, which has at most [`MAX_BATCH`] entries, and returns how many.
pub(crate) fn recv_batch(socket: &Socket, batch: &mut [Datagram]) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return recv_simulated_batch(socket, batch);
    }
    let mut senders: [_; MAX_BATCH] = array::from_fn(|_| SockAddrStorage::zeroed());
    let mut buffers = [libc::iovec {
        iov_base: ptr::null_mut(),
        iov_len: 0,
    }; MAX_BATCH];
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
/// [`MAX_BATCH`]. Returns how many went.
pub(crate) fn send_batch(
    socket: &Socket,
    batch: &[Datagram],
    destinations: &[Option<SockAddr>],
) -> io::Result<usize> {
    if let Some(socket) = as_simulated(socket) {
        return send_simulated_batch(socket, batch, destinations);
    }
    let mut buffers = [IoSlice::new(&[]); MAX_BATCH];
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

/// `recvmsg` on a simulated socket.
fn recv_simulated_msg(socket: &dyn SimulatedSocket, buf: &mut [u8]) -> io::Result<RawMessage> {
    let (len, from) = socket.recv_from(buf)?;
    Ok(RawMessage {
        len: len.min(buf.len()),
        control_len: 0,
        flags: if len > buf.len() { libc::MSG_TRUNC } else { 0 },
        from: from.into(),
        fds: Vec::new(),
        pidfd: None,
    })
}

/// `recvmmsg` on a simulated socket.
fn recv_simulated_batch(socket: &dyn SimulatedSocket, batch: &mut [Datagram]) -> io::Result<usize> {
    for (filled, datagram) in batch.iter_mut().enumerate() {
        // An error is left for the next call.
        if filled > 0 && socket.read_events()? != PollFlags::IN {
            return Ok(filled);
        }
        let mut data = vec![0; datagram.capacity];
        let (len, from) = socket.recv_from(&mut data)?;
        data.truncate(len);
        (datagram.truncated, datagram.addr) = (len > data.len(), Some(from));
        datagram.data = data;
    }
    Ok(batch.len())
}

/// `sendmmsg` on a simulated socket.
fn send_simulated_batch(
    socket: &dyn SimulatedSocket,
    batch: &[Datagram],
    destinations: &[Option<SockAddr>],
) -> io::Result<usize> {
    let mut sent = 0;
    for (datagram, to) in batch.iter().zip(destinations) {
        match socket.send(&[IoSlice::new(&datagram.data)], to.as_ref()) {
            Ok(_) => sent += 1,
            Err(error) if sent == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(sent)
}

/// Sets an option whose value is so many 32-bit words, none of them a pointer.
fn set_words(socket: &Socket, level: c_int, name: c_int, value: &[u32]) -> io::Result<()> {
    if as_simulated(socket).is_some() {
        return Err(simulated::no_option());
    }
    let (fd, len) = (socket.as_raw_fd(), size_of_val(value) as libc::socklen_t);
    // SAFETY: the kernel reads at most `len` bytes of `value`.
    count(unsafe { libc::setsockopt(fd, level, name, value.as_ptr().cast(), len) }).map(drop)
}

pub(crate) fn set_receive_packet_info(socket: &Socket, domain: Domain, on: bool) -> io::Result<()> {
    let (level, name) = match domain {
        // This covers the IPv4 datagrams of a dual-stack socket too.
        Domain::IPV6 => (libc::SOL_IPV6, libc::IPV6_RECVPKTINFO),
        _ => (libc::SOL_IP, libc::IP_PKTINFO),
    };
    set_words(socket, level, name, &[on.into()])
}

/// Makes a `bind` to port 0 leave the choice of the port to `connect`. It serves IPv6 as well.
pub(crate) fn set_bind_address_no_port(socket: &Socket) -> io::Result<()> {
    set_words(socket, libc::SOL_IP, libc::IP_BIND_ADDRESS_NO_PORT, &[1])
}

/// By index, which unlike an address every interface has.
pub(crate) fn set_multicast_interface_v4(socket: &Socket, index: u32) -> io::Result<()> {
    // An `ip_mreqn` with neither a group nor an address.
    set_words(socket, libc::SOL_IP, libc::IP_MULTICAST_IF, &[0, 0, index])
}

pub(crate) fn peer_credentials(socket: &Socket) -> io::Result<Credentials> {
    // A `ucred`.
    let mut words = [0_u32; 3];
    let (fd, mut len) = (socket.as_raw_fd(), size_of_val(&words) as libc::socklen_t);
    let value = words.as_mut_ptr().cast();
    // SAFETY: the kernel writes at most `len` bytes to `words`, and any bytes are integers.
    let result =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &raw mut len) };
    count(result)?;
    match words {
        // The kernel's way to say that it has none.
        [_, u32::MAX, _] => Err(io::Error::from_raw_os_error(libc::ENOTCONN)),
        [pid, uid, gid] => Ok(Credentials { pid, uid, gid }),
    }
}

/// Whether the socket is using Multipath TCP, as opposed to having only asked for it.
pub(crate) fn is_multipath(socket: &Socket) -> bool {
    const SOL_MPTCP: c_int = 284;
    const MPTCP_INFO: c_int = 1;
    let (mut info, mut len) = (0_u8, 1);
    let (fd, info) = (socket.as_raw_fd(), (&raw mut info).cast());
    // SAFETY: the kernel writes at most `len` bytes to `info`, which has that many.
    unsafe { libc::getsockopt(fd, SOL_MPTCP, MPTCP_INFO, info, &raw mut len) == 0 }
}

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

/// There is no `SPLICE_F_MORE`, which would hold a small message back for 200 ms.
pub(crate) fn splice(from: BorrowedFd<'_>, to: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    let (from, to, no_offset) = (from.as_raw_fd(), to.as_raw_fd(), ptr::null_mut());
    // SAFETY: both descriptors are open, and the pointers are null.
    count(unsafe { libc::splice(from, no_offset, to, no_offset, len, libc::SPLICE_F_NONBLOCK) })
}

/// A refusal leaves the pipe as it was, which works too.
pub(crate) fn try_resize_pipe(pipe: BorrowedFd<'_>, bytes: c_int) {
    // SAFETY: the descriptor is open, and this command takes an integer.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, bytes) };
}
