//! `TcpListener`.

use super::TcpConn;
use crate::net::fd::NetFd;
use crate::net::socket::methods::listener_methods;
use crate::net::{KeepAliveConfig, Result};

/// A socket that accepts TCP connections.
#[doc(alias = "TCPListener")]
pub struct TcpListener {
    pub(crate) fd: NetFd,
    /// What each accepted conn is given.
    keep_alive: KeepAliveConfig,
}

listener_methods!(TcpListener, Self::accept_tcp, |l: &Self| l.fd.close());

impl TcpListener {
    pub(crate) fn new(fd: NetFd, keep_alive: KeepAliveConfig) -> Self {
        Self { fd, keep_alive }
    }

    /// Like [`accept`](Self::accept), but returns the concrete type.
    ///
    /// # Errors
    ///
    /// The errors of [`Listener::accept`](crate::net::Listener::accept).
    #[doc(alias = "AcceptTCP")]
    pub fn accept_tcp(&self) -> Result<TcpConn> {
        self.to_conn(self.fd.accept())
    }

    #[cfg(feature = "http")]
    pub(crate) fn poll_accept(
        &self,
        watcher: crate::runtime::netpoll::Watcher<'_>,
    ) -> std::task::Poll<Result<TcpConn>> {
        self.fd.poll_accept(watcher).map(|it| self.to_conn(it))
    }

    fn to_conn(&self, accepted: Result<NetFd>) -> Result<TcpConn> {
        match accepted {
            Ok(fd) => Ok(TcpConn::new(fd, self.keep_alive)),
            Err(error) => Err(self.fd.local_op_error("accept", error)),
        }
    }
}
