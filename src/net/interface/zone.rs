//! IPv6 zones: the `eth0` of `fe80::1%eth0`, which sockets know by its index.
//!
//! Nothing is cached, since interfaces come and go. Each conversion is the one `ioctl` of
//! `if_nametoindex` or `if_indextoname`, which needs no netlink socket.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice};

use crate::net::ip::parse_decimal;

/// The scope id for `zone`, which is an interface's name or else a number. `None` if it is neither.
pub(crate) fn zone_index(zone: &str) -> io::Result<Option<u32>> {
    let by_name = any_socket().and_then(|socket| netdevice::name_to_index(socket, zone));
    match (by_name, parse_decimal(zone)) {
        // The kernel would read only as far as a NUL.
        _ if zone.contains('\0') => Ok(None),
        (Ok(index), _) | (Err(_), Some(index)) => Ok(Some(index)),
        (Err(Errno::NODEV), None) => Ok(None),
        (Err(error), None) => Err(error.into()),
    }
}

/// The zone for `scope_id`: its interface's name, or the number if there is no such interface.
pub(crate) fn zone_name(scope_id: u32) -> String {
    let name = any_socket().and_then(|socket| netdevice::index_to_name(socket, scope_id));
    name.unwrap_or_else(|_| scope_id.to_string())
}

/// The kernel answers questions about interfaces on a socket of any family.
fn any_socket() -> rustix::io::Result<OwnedFd> {
    rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )
}
