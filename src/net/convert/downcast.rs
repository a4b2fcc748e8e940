//! From a trait object to the socket inside it.

use crate::net::{
    Cause, Conn, IpConn, Listener, PacketConn, RawConn, Result, TcpConn, TcpListener, UdpConn,
    UnixConn, UnixListener,
};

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
