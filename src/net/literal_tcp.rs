//! Dialling and listening on literal TCP addresses.

use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

use super::fd::{Endpoints, NetFd};
use super::network::{Family, Network};
use super::socket::to_addr;
use super::{Addr, DynConn, DynListener, Error, KeepAliveConfig, Result, TcpConn, TcpListener};

fn open(address: &str) -> Result<(NetFd, SocketAddr)> {
    let addr: SocketAddr = address.parse().map_err(Error::other)?;
    let domain = Domain::for_address(addr);
    let endpoints = Endpoints {
        network: Network::Tcp(Family::Any),
        local: Addr::Nil,
        remote: Addr::Nil,
    };
    let socket = Socket::new(domain, Type::STREAM.nonblocking(), None)?;
    Ok((NetFd::new(socket, domain, endpoints)?, addr))
}

/// Connects to a literal TCP address.
///
/// # Errors
///
/// The connection fails.
pub fn dial(_network: &str, address: &str) -> Result<DynConn> {
    let (mut fd, addr) = open(address)?;
    let peer = fd.connect(&addr.into())?;
    let local = fd.control("getsockname", Socket::local_addr)?;
    fd.set_addrs(to_addr(fd.network(), &local), to_addr(fd.network(), &peer));
    Ok(TcpConn::new(fd, KeepAliveConfig::new()).into())
}

/// Listens on a literal TCP address.
///
/// # Errors
///
/// The address cannot be bound.
pub fn listen(_network: &str, address: &str) -> Result<DynListener> {
    let (mut fd, addr) = open(address)?;
    let (local, keep_alive) = fd.control("bind", |socket| {
        socket.set_reuse_address(true)?;
        socket.bind(&addr.into())?;
        let keep_alive = KeepAliveConfig::new().pass_down(socket);
        socket.listen(i32::MAX)?;
        Ok((socket.local_addr()?, keep_alive))
    })?;
    fd.set_addrs(to_addr(fd.network(), &local), Addr::Nil);
    Ok(TcpListener::new(fd, keep_alive).into())
}
