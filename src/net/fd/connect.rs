//! The two ways in which a connection begins: connect and accept.

use std::io::{self, ErrorKind};
#[cfg(feature = "http")]
use std::task::Poll;

use socket2::SockAddr;

use super::Socket;
use super::{Endpoints, Intent, NetFd, sys};
use crate::net::addr::sockaddr::{local_addr, to_addr};
use crate::net::{Addr, Error, Result};
#[cfg(feature = "http")]
use crate::runtime::netpoll::{Mode, Watcher};

impl NetFd {
    /// Connects under the write deadline, and returns the peer's address.
    pub(crate) fn connect(&self, addr: &SockAddr) -> Result<SockAddr> {
        let locked = self.lock(Intent::Connect)?;
        // Called once: the attempt goes on in the kernel, even after a signal.
        let started = locked.retry("connect", |socket| Ok(socket.connect(addr)))?;
        match started.map_err(|error| (error.raw_os_error(), error)) {
            // A control hook has connected it, or has asked for Fast Open, which leaves the
            // handshake to the first write. Until then the kernel names no peer.
            Ok(()) | Err((Some(libc::EISCONN), _)) => {
                return Ok(locked.socket.peer_addr().unwrap_or_else(|_| addr.clone()));
            }
            Err((Some(libc::EINPROGRESS | libc::EALREADY | libc::EINTR), _)) => {}
            Err((_, error)) => return Err(Error::syscall("connect", error)),
        }
        // A wake proves nothing. Only a connected socket has a peer.
        locked.retry("connect", |socket| {
            socket.peer_addr().or_else(|_| {
                let failure = socket.take_error()?;
                Err(failure.unwrap_or(ErrorKind::WouldBlock.into()))
            })
        })
    }

    pub(crate) fn accept(&self) -> Result<Self> {
        // Whoever accepts is about to start a goroutine for each conn, and those need every core.
        let locked = self.lock(Intent::Accept)?;
        let (socket, peer) = locked.retry("accept4", |listener| self.try_accept(listener))?;
        drop(locked);
        self.adopt(socket, &peer)
    }

    #[cfg(feature = "http")]
    pub(crate) fn poll_accept(&self, watcher: Watcher<'_>) -> Poll<Result<Self>> {
        let accept = |listener: &Socket| self.try_accept(listener);
        let accepted = self.poll_io(Mode::Read, watcher, "accept4", accept)?;
        accepted.map(|(socket, peer)| self.adopt(socket, &peer))
    }

    /// Makes a conn of a socket that this listener has accepted.
    fn adopt(&self, socket: Socket, peer: &SockAddr) -> Result<Self> {
        let network = self.network();
        let local = match self.local_addr() {
            // With an option such as `IP_TRANSPARENT`, a conn can be for any address.
            Addr::Tcp(bound) if !bound.ip().is_unspecified() && !self.is_exposed() => {
                Addr::Tcp(*bound)
            }
            _ => local_addr(network, &socket),
        };
        let endpoints = Endpoints {
            network,
            local,
            remote: to_addr(network, peer),
        };
        let conn = Self::new(socket, self.domain(), endpoints)?;
        if self.is_exposed() {
            // It has inherited whatever was done to the listener.
            conn.expose();
        }
        Ok(conn)
    }

    fn try_accept(&self, listener: &Socket) -> io::Result<(Socket, SockAddr)> {
        if self.is_exposed() {
            // A duplicate may have cleared `O_NONBLOCK`, and accept has no `MSG_DONTWAIT`.
            sys::check_readable(listener)?;
        }
        let accepted = listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        accepted.map_err(|error| match error.kind() {
            // That client has gone, and the next may be waiting.
            ErrorKind::ConnectionAborted => ErrorKind::Interrupted.into(),
            _ => error,
        })
    }
}
