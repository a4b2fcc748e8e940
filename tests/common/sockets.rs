//! Sockets on loopback that are in a known state.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use gonet::context::Context;
use gonet::net::{self, DynConn, DynListener, TcpConn};
use socket2::{Domain, Socket, Type};

/// A listener on a free port of 127.0.0.1.
pub fn tcp_listener() -> DynListener {
    net::listen("tcp", "127.0.0.1:0").unwrap()
}

/// A client of `listener`, which is queued there until it is accepted.
pub fn dial_to(listener: &DynListener) -> DynConn {
    let addr = listener.addr();
    net::dial(addr.network(), &addr.to_string()).unwrap()
}

/// The dialled end of a TCP connection, and the accepted end.
pub fn tcp_pair() -> (DynConn, DynConn) {
    let listener = tcp_listener();
    (dial_to(&listener), listener.accept().unwrap())
}

/// The `TcpConn` inside `conn`.
pub fn tcp(conn: &DynConn) -> &TcpConn {
    conn.downcast_ref().expect("the conn is TCP")
}

/// A TCP address that stays as it is, and nobody else's, until this is dropped.
#[derive(Debug)]
pub struct Port {
    pub addr: SocketAddr,
    pub socket: Socket,
    queued: Option<TcpStream>,
    /// What holds the address in a simulation.
    simulated: Option<(DynListener, DynConn)>,
}

/// A port that is bound and not listening, so a dial to it is refused.
pub fn refusing_port() -> Port {
    refusing_port_at((Ipv4Addr::LOCALHOST, 0).into())
}

pub fn refusing_port_at(addr: SocketAddr) -> Port {
    let socket = Socket::new(Domain::for_address(addr), Type::STREAM, None).unwrap();
    socket.bind(&addr.into()).unwrap();
    let addr = socket.local_addr().unwrap().as_socket().unwrap();
    Port {
        addr,
        socket,
        queued: None,
        simulated: None,
    }
}

/// A listener whose backlog is full, so a dial to it gets no answer.
pub fn stalled_listener() -> Port {
    stalled_listener_at((Ipv4Addr::LOCALHOST, 0).into())
}

pub fn stalled_listener_at(addr: SocketAddr) -> Port {
    let mut port = refusing_port_at(addr);
    if super::is_simulated() {
        let config = net::ListenConfig::new().backlog(0);
        let listener = config
            .listen(&Context::background(), "tcp", &port.addr.to_string())
            .unwrap();
        port.simulated = Some((listener.clone(), dial_to(&listener)));
        return port;
    }
    port.socket.listen(0).unwrap();
    port.queued = Some(TcpStream::connect(port.addr).unwrap());
    // The client can be connected a moment before the listener has queued it.
    super::sys::wait_readable(&port.socket);
    port
}
