//! What the helpers do differently for gonet's own conns than for a wrapper or a user's conn.

use socket2::Type;

use crate::net::fd::NetFd;
use crate::net::{Conn, IpConn, Result, TcpConn, UdpConn, UnixConn, is_unended_pipe};

/// The socket, if `conn` is one that the kernel can copy to and from.
pub(crate) fn stream_socket(conn: &dyn Conn) -> Option<&NetFd> {
    socket(conn).filter(|fd| fd.network().socket_type() == Type::STREAM)
}

/// Reads as [`Conn::read`] does, but passes over empty datagrams and a pipe's empty writes, so that
/// 0 is the end. `buf` must not be empty.
pub(super) fn read_some(conn: &dyn Conn, buf: &mut [u8]) -> Result<usize> {
    let has_no_end = |fd: &NetFd| matches!(fd.network().socket_type(), Type::DGRAM | Type::RAW);
    loop {
        match conn.read(buf)? {
            0 if socket(conn).is_some_and(has_no_end) || is_unended_pipe(conn) => {}
            count => return Ok(count),
        }
    }
}

fn socket(conn: &dyn Conn) -> Option<&NetFd> {
    let tcp = conn.downcast_ref::<TcpConn>().map(|tcp| &tcp.fd);
    tcp.or_else(|| conn.downcast_ref::<UnixConn>().map(|unix| &unix.fd))
        .or_else(|| conn.downcast_ref::<UdpConn>().map(|udp| &udp.fd))
        .or_else(|| conn.downcast_ref::<IpConn>().map(|ip| &ip.fd))
}
