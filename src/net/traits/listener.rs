//! `Listener`, and `DynListener`, which holds any.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use super::forward::{forward, handle};
use crate::net::{Addr, Cause, DynConn, Result};

/// A source of connections that any number of goroutines and threads can use at once.
pub trait Listener: Any + Send + Sync {
    /// Waits for the next connection.
    ///
    /// # Errors
    ///
    /// The listener is closed, its deadline has passed, or the caller's context ended. After one
    /// that [`is_temporary`](crate::net::Error::is_temporary), such as having no descriptor to spare,
    /// the client is still queued: [`accept_with_backoff`](crate::net::accept_with_backoff) waits a
    /// little and accepts again.
    #[doc(alias = "Accept")]
    fn accept(&self) -> Result<DynConn>;

    /// Fails every blocked accept, and returns once the address is free. Accepted conns stay open.
    ///
    /// # Errors
    ///
    /// It was closed already.
    #[doc(alias = "Close")]
    fn close(&self) -> Result<()>;

    /// The address that it listens on, with the port that the kernel chose.
    #[doc(alias = "Addr")]
    fn addr(&self) -> Addr;

    /// Sets the [deadline](crate::net::Conn#deadlines) of blocked and later accepts. Conns do not
    /// inherit it.
    ///
    /// # Errors
    ///
    /// The listener is closed, or has no deadline, which is the default: [`Cause::Unsupported`].
    #[doc(alias = "SetDeadline")]
    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
        let _ = t;
        Err(Cause::Unsupported.into())
    }
}

/// Any [`Listener`]: Go's `net.Listener` interface value.
///
/// Clones share the listener, and are equal only to each other. Dropping the last one closes a
/// socket.
#[derive(Clone)]
pub struct DynListener(Arc<dyn Listener>);

handle!(DynListener, Listener, addr);

forward! {
    impl<T> Listener for DynListener, pointers to T {
        fn accept(&self) -> Result<DynConn>;
        fn close(&self) -> Result<()>;
        fn addr(&self) -> Addr;
        fn set_deadline(&self, t: Option<Instant>) -> Result<()>;
    }
}
