//! `PacketConn`, and `DynPacketConn`, which holds any.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use super::forward::{forward, handle};
use crate::net::{Addr, Result};

/// A socket for datagrams, each with its own peer. Its [deadlines](crate::net::Conn#deadlines) are
/// those of a `Conn`.
pub trait PacketConn: Any + Send + Sync {
    /// Waits for a datagram, and returns its length and its sender.
    ///
    /// What does not fit in `buf` is lost. A length of 0 is an empty datagram, not an end.
    ///
    /// # Errors
    ///
    /// The conn is closed, the read deadline has passed, or the caller's context ended.
    #[doc(alias = "ReadFrom")]
    fn read_from(&self, buf: &mut [u8]) -> Result<(usize, Addr)>;

    /// Sends `buf` as one datagram to `addr`, and returns its length.
    ///
    /// # Errors
    ///
    /// The conn is closed or connected, `addr` does not suit it, the datagram is too long, the
    /// write deadline has passed, or the caller's context ended.
    #[doc(alias = "WriteTo")]
    fn write_to(&self, buf: &[u8], addr: &Addr) -> Result<usize>;

    /// Fails every blocked call, and returns once the conn is really closed.
    ///
    /// # Errors
    ///
    /// It was closed already.
    #[doc(alias = "Close")]
    fn close(&self) -> Result<()>;

    /// The address that it is bound to.
    #[doc(alias = "LocalAddr")]
    fn local_addr(&self) -> Addr;

    /// Sets the deadline of blocked and later calls to [`read_from`](Self::read_from).
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetReadDeadline")]
    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;

    /// Sets the deadline of blocked and later calls to [`write_to`](Self::write_to).
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetWriteDeadline")]
    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;

    /// Sets both deadlines.
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetDeadline")]
    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.set_read_deadline(t)?;
        self.set_write_deadline(t)
    }
}

/// Any [`PacketConn`]: Go's `net.PacketConn` interface value.
///
/// Clones share the conn, and are equal only to each other. Dropping the last one closes a socket.
#[derive(Clone)]
pub struct DynPacketConn(Arc<dyn PacketConn>);

handle!(DynPacketConn, PacketConn, local_addr);

// An `Arc<UdpConn>` is a `Conn`. If it were a `PacketConn` too, a call of `close` on it would be
// ambiguous wherever both traits are imported.
forward! {
    impl PacketConn for DynPacketConn, pointers to dyn PacketConn {
        fn read_from(&self, buf: &mut [u8]) -> Result<(usize, Addr)>;
        fn write_to(&self, buf: &[u8], addr: &Addr) -> Result<usize>;
        fn close(&self) -> Result<()>;
        fn local_addr(&self) -> Addr;
        fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn set_deadline(&self, t: Option<Instant>) -> Result<()>;
    }
}
