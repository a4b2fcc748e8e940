//! From a socket to the handle that holds it, and back.

use crate::net::addr::Network;
use crate::net::fd::NetFd;
use crate::net::{
    Cause, Conn, DynConn, DynPacketConn, IpConn, KeepAliveConfig, Listener, PacketConn, RawConn,
    Result, TcpConn, TcpListener, UdpConn, UnixConn, UnixListener,
};

/// A conn of the type for `fd`'s network. Only TCP has a use for `keep_alive`.
pub(crate) fn to_conn(fd: NetFd, keep_alive: KeepAliveConfig) -> DynConn {
    match fd.network() {
        Network::Tcp(_) => TcpConn::new(fd, keep_alive).into(),
        Network::Udp(_) => UdpConn::new(fd).into(),
        Network::Ip(_) => IpConn::new(fd).into(),
        Network::Unix(_) => UnixConn::new(fd).into(),
    }
}

/// Like [`to_conn`], for a socket that is not TCP.
pub(crate) fn to_packet_conn(fd: NetFd) -> DynPacketConn {
    match fd.network() {
        Network::Tcp(_) => unreachable!("TCP has no packets"),
        Network::Udp(_) => UdpConn::new(fd).into(),
        Network::Ip(_) => IpConn::new(fd).into(),
        Network::Unix(_) => UnixConn::new(fd).into(),
    }
}

/// Gives a trait object, and so its handle, the `syscall_conn` of whichever socket it is.
macro_rules! syscall_conn_by_downcast {
    ($trait:ident: $($socket:ident),+) => {
        impl dyn $trait {
            /// Access to the descriptor, if this is one of gonet's sockets.
            ///
            /// # Errors
            ///
            /// It is something else, such as a wrapper: [`Cause::Unsupported`].
            #[doc(alias = "SyscallConn")]
            pub fn syscall_conn(&self) -> Result<RawConn<'_>> {
                None$(.or_else(|| self.downcast_ref().map($socket::syscall_conn)))+
                    .ok_or_else(|| Cause::Unsupported.into())
            }
        }
    };
}

syscall_conn_by_downcast!(Conn: TcpConn, UnixConn, UdpConn, IpConn);
syscall_conn_by_downcast!(PacketConn: UdpConn, UnixConn, IpConn);
syscall_conn_by_downcast!(Listener: TcpListener, UnixListener);
