//! Sockets in a known state, and short ways to look at them.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::Instant;

use gonet::net::{self, Conn, ControlMessage, UdpConn, UnixAddr, UnixConn, UnixNetwork};
use tempfile::TempDir;

use crate::common::{LATE, ms};

pub(crate) const UNIX_NETWORKS: [UnixNetwork; 3] = [
    UnixNetwork::Stream,
    UnixNetwork::Datagram,
    UnixNetwork::Packet,
];

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// An unconnected socket on a free port of 127.0.0.1.
pub(crate) fn udp_socket() -> UdpConn {
    net::listen_udp("udp", loopback(0)).unwrap()
}

/// An unconnected socket on a free port of every address, and that port.
pub(crate) fn wildcard_udp_socket(network: &str) -> (UdpConn, u16) {
    let conn = net::listen_udp(network, (Ipv4Addr::UNSPECIFIED, 0).into()).unwrap();
    let port = addr_of(&conn).port();
    (conn, port)
}

pub(crate) fn addr_of(conn: &UdpConn) -> SocketAddr {
    conn.local_addr().socket_addr().unwrap()
}

/// A connected client, and the unconnected server that it sends to.
pub(crate) fn udp_pair() -> (UdpConn, UdpConn) {
    let server = udp_socket();
    (
        net::dial_udp("udp", None, addr_of(&server)).unwrap(),
        server,
    )
}

/// A port that answers like a closed one, and that no other test can be given meanwhile.
pub(crate) fn refusing_udp_port() -> (SocketAddr, UdpSocket) {
    let socket = UdpSocket::bind(loopback(0)).unwrap();
    let addr = socket.local_addr().unwrap();
    socket.connect(addr).unwrap();
    (addr, socket)
}

pub(crate) fn stream_pair() -> (UnixConn, UnixConn) {
    UnixConn::pair(UnixNetwork::Stream).unwrap()
}

/// A free path in a directory that lasts as long as this does.
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    pub(crate) dir: TempDir,
}

impl Place {
    pub(crate) fn new() -> Self {
        // Not `TMPDIR`, which can be longer than the name of a socket may be.
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        Self {
            path: dir.path().join("socket"),
            dir,
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.path.to_str().unwrap()
    }

    pub(crate) fn addr(&self, network: UnixNetwork) -> UnixAddr {
        UnixAddr {
            name: self.name().into(),
            network,
        }
    }
}

/// A descriptor to pass, and a conn that reads its end once every copy of that is closed.
pub(crate) fn watched_fd() -> (OwnedFd, UnixConn) {
    let (passed, watcher) = stream_pair();
    (passed.try_into().unwrap(), watcher)
}

#[track_caller]
pub(crate) fn assert_ends(conn: &dyn Conn) {
    conn.set_read_deadline(Some(Instant::now() + LATE)).unwrap();
    assert_eq!(conn.read(&mut [0]).unwrap(), 0);
}

pub(crate) fn send_fd(conn: &UnixConn, data: &[u8], fd: impl AsFd) -> net::Result<usize> {
    conn.write_msg(data, &[ControlMessage::Rights(&[fd.as_fd()])], None)
}

/// What one read gives.
#[track_caller]
pub(crate) fn next(conn: &dyn Conn) -> Vec<u8> {
    let mut buf = [0; 2048];
    let len = conn.read(&mut buf).unwrap();
    buf[..len].to_vec()
}

/// Gives `set` a deadline that is near, and checks that `call` ends at it and no sooner.
#[track_caller]
pub(crate) fn assert_times_out<T>(
    set: impl FnOnce(Option<Instant>) -> net::Result<()>,
    call: impl FnOnce() -> net::Result<T>,
) -> net::Error {
    let deadline = Instant::now() + ms(20);
    set(Some(deadline)).unwrap();
    let error = call().err().expect("the call times out");
    assert!(error.is_deadline_exceeded(), "{error}");
    assert!(Instant::now() >= deadline);
    error
}

/// Checks that nothing is waiting to be read.
#[track_caller]
pub(crate) fn assert_silent(conn: &dyn Conn) {
    assert_times_out(|t| conn.set_read_deadline(t), || conn.read(&mut [0; 64]));
    conn.set_read_deadline(None).unwrap();
}

/// Checks that `result` is an error whose text ends with `cause`.
#[track_caller]
pub(crate) fn assert_fails<T>(result: net::Result<T>, cause: &str) -> net::Error {
    let error = result.err().expect("the call fails");
    assert!(error.to_string().ends_with(cause), "{error}");
    error
}
