//! The socket options that socket2 does not wrap.

use std::ffi::c_int;
use std::io;
use std::os::fd::AsRawFd;

use super::transfer::count;
use crate::net::Credentials;
use crate::net::fd::{Socket, as_simulated, simulated};

/// Sets an option whose value is so many 32-bit words, none of them a pointer.
fn set(socket: &Socket, level: c_int, name: c_int, value: &[u32]) -> io::Result<()> {
    if as_simulated(socket).is_some() {
        return Err(simulated::no_option());
    }
    let (fd, len) = (socket.as_raw_fd(), size_of_val(value) as libc::socklen_t);
    // SAFETY: the kernel reads at most `len` bytes of `value`.
    count(unsafe { libc::setsockopt(fd, level, name, value.as_ptr().cast(), len) }).map(drop)
}

pub(crate) fn set_receive_packet_info_v4(socket: &Socket, enable: bool) -> io::Result<()> {
    set(socket, libc::SOL_IP, libc::IP_PKTINFO, &[enable.into()])
}

pub(crate) fn set_receive_packet_info_v6(socket: &Socket, enable: bool) -> io::Result<()> {
    set(
        socket,
        libc::SOL_IPV6,
        libc::IPV6_RECVPKTINFO,
        &[enable.into()],
    )
}

/// Makes a `bind` to port 0 leave the choice of the port to `connect`. It serves IPv6 as well.
pub(crate) fn set_bind_address_no_port(socket: &Socket) -> io::Result<()> {
    set(socket, libc::SOL_IP, libc::IP_BIND_ADDRESS_NO_PORT, &[1])
}

/// By index, which unlike an address every interface has.
pub(crate) fn set_multicast_interface_v4(socket: &Socket, index: u32) -> io::Result<()> {
    // An `ip_mreqn` with neither a group nor an address.
    set(socket, libc::SOL_IP, libc::IP_MULTICAST_IF, &[0, 0, index])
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
