//! Connected ends in a known state, and what the tests send between them.

use std::io::Read;
use std::iter;
use std::sync::Arc;

use gonet::net::{self, DynConn};
use gonet::runtime::JoinHandle;
use gonet::tls::rustls::{self, ClientConfig, ServerConnection, StreamOwned};
use gonet::tls::{self, ServerConfig, TlsConn};

use crate::common::{blocked, spawn, tcp, tcp_pair};
use crate::pki::{NAME, client_config, server_config};

/// A client and its server.
pub(crate) type Pair = (Arc<TlsConn>, Arc<TlsConn>);

/// Several times what the sockets of [`narrow_tcp`] hold.
pub(crate) const FLOOD: usize = 1 << 20;

pub(crate) fn narrow_tcp() -> (DynConn, DynConn) {
    let ends = tcp_pair();
    for end in [&ends.0, &ends.1] {
        tcp(end).set_write_buffer(32 << 10).unwrap();
        tcp(end).set_read_buffer(64 << 10).unwrap();
    }
    ends
}

/// A pair that has not begun its handshake.
pub(crate) fn fresh_over(
    (near, far): (DynConn, DynConn),
    client: impl Into<Arc<ClientConfig>>,
    server: impl Into<ServerConfig>,
) -> Pair {
    let client = tls::client(near, client, NAME).unwrap();
    (client.into(), tls::server(far, server).unwrap().into())
}

pub(crate) fn fresh() -> Pair {
    fresh_over(narrow_tcp(), client_config(), server_config())
}

/// Does both ends' handshakes, and returns how each went.
pub(crate) fn shake_hands((client, server): &Pair) -> (net::Result<()>, net::Result<()>) {
    let server = Arc::clone(server);
    let serving = spawn(move || server.handshake());
    (client.handshake(), serving.join().unwrap())
}

pub(crate) fn establish(pair: Pair) -> Pair {
    let (client, server) = shake_hands(&pair);
    client.and(server).unwrap();
    pair
}

pub(crate) fn established() -> Pair {
    establish(fresh())
}

/// A client whose server is plain rustls, which a test can drive one step at a time.
pub(crate) fn with_bare_server() -> (Arc<TlsConn>, StreamOwned<ServerConnection, DynConn>) {
    let (near, mut far) = narrow_tcp();
    let client = tls::client(near, client_config(), NAME).unwrap();
    let serving = spawn(move || {
        let mut session = ServerConnection::new(server_config().into()).unwrap();
        session.complete_io(&mut far).unwrap();
        StreamOwned::new(session, far)
    });
    client.handshake().unwrap();
    (client.into(), serving.join().unwrap())
}

/// Makes a call on `conn` beside the caller, and returns when that call is waiting.
#[track_caller]
pub(crate) fn blocked_on<T: Send + 'static>(
    conn: &Arc<TlsConn>,
    call: impl FnOnce(&TlsConn) -> T + Send + 'static,
) -> JoinHandle<T> {
    let conn = Arc::clone(conn);
    blocked(move || call(&conn))
}

/// Bytes in which a loss, a repeat or a swap shows.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    let words = iter::successors(Some(0u32), |count| Some(count + 1));
    words.flat_map(u32::to_be_bytes).take(len).collect()
}

#[track_caller]
pub(crate) fn expect(mut conn: &TlsConn, bytes: &[u8]) {
    let mut got = vec![0; bytes.len()];
    conn.read_exact(&mut got).unwrap();
    assert!(got == bytes, "other bytes arrived");
}

/// Reads until the stream ends, and returns what came and how it ended.
pub(crate) fn drain(mut conn: &TlsConn) -> (Vec<u8>, net::Result<()>) {
    let mut got = Vec::new();
    let end = conn.read_to_end(&mut got).map(drop).map_err(Into::into);
    (got, end)
}

/// Sends a message each way, which does the handshake if need be.
#[track_caller]
pub(crate) fn converse((client, server): &Pair) {
    let server = Arc::clone(server);
    let serving = spawn(move || {
        expect(&server, b"ping");
        server.write(b"pong").unwrap();
    });
    client.write(b"ping").unwrap();
    expect(client, b"pong");
    serving.join().unwrap();
}

#[track_caller]
pub(crate) fn tls_error<T: std::fmt::Debug>(result: net::Result<T>) -> rustls::Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::InvalidData, "{error}");
    error.downcast_ref::<rustls::Error>().unwrap().clone()
}
