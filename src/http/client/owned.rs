//! Closing the conns that the client has dialled.

use crate::net::{self, DynConn, TcpConn};
use crate::runtime::{self, Builder};

/// Closes a conn when it is dropped, since a [`DialFn`](net::DialFn) may have kept another handle
/// to it, or may count the calls of `close`.
pub(super) struct Owned(Option<DynConn>);

impl Owned {
    pub(super) fn new(conn: &DynConn) -> Self {
        Self(Some(conn.clone()))
    }

    /// Leaves the conn open.
    pub(super) fn release(&mut self) {
        self.0 = None;
    }

    /// Resets the conn. A close would queue behind the data that the server is not reading.
    pub(super) fn abort(&mut self) {
        self.end(DynConn::abort);
    }

    /// It never waits. A failure concerns nobody, since the conn is not wanted any more.
    fn end(&mut self, end: fn(&DynConn) -> net::Result<()>) {
        match self.0.take() {
            Some(conn) if conn.downcast_ref::<TcpConn>().is_some() => {
                drop(runtime::no_yield(|| end(&conn)));
            }
            // If there is no stack for this, dropping the handle still closes a socket.
            Some(conn) => drop(Builder::new().go(move || end(&conn))),
            None => {}
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.end(DynConn::close);
    }
}
