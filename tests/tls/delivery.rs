//! A close must not let TCP's reset discard what was written before it.

use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

use gonet::net::DynConn;
use gonet::tls::rustls::{ServerConnection, StreamOwned};
use gonet::tls::{self, TlsConn};

use crate::common::{from_both, spawn, tcp, tcp_pair};
use crate::pairs::{blocked_on, converse, drain, establish, fresh_over, pattern};
use crate::pki::{NAME, client_config, server_config};

/// More than the reading end of [`lopsided_tcp`] holds, and less than both ends do.
const UPLOAD: usize = 200 << 10;

fn lopsided_tcp() -> (DynConn, DynConn) {
    let (writer, reader) = tcp_pair();
    tcp(&writer).set_write_buffer(UPLOAD).unwrap();
    tcp(&reader).set_read_buffer(64 << 10).unwrap();
    (writer, reader)
}

/// A client that has written [`UPLOAD`] bytes, and a server that has yet to read the client's last
/// flight, and so to send its tickets.
fn uploaded() -> (Arc<TlsConn>, StreamOwned<ServerConnection, DynConn>) {
    let (near, mut far) = lopsided_tcp();
    let client = tls::client(near, client_config(), NAME).unwrap();
    let writing = spawn(move || client.write(&pattern(UPLOAD)).map(|_| client));
    let mut session = ServerConnection::new(server_config().into()).unwrap();
    while !session.wants_write() {
        session.read_tls(&mut far).unwrap();
        session.process_new_packets().unwrap();
    }
    while session.wants_write() {
        session.write_tls(&mut far).unwrap();
    }
    let client = writing.join().unwrap().unwrap();
    (client.into(), StreamOwned::new(session, far))
}

fn expect_upload(mut server: impl Read) {
    let mut got = Vec::new();
    server.read_to_end(&mut got).unwrap();
    assert!(got == pattern(UPLOAD), "{} bytes arrived", got.len());
}

#[test]
fn a_client_that_only_writes_loses_nothing_to_tickets_before_or_after_its_close() {
    from_both(|| {
        for tickets_come_first in [true, false] {
            let (client, mut server) = uploaded();
            if tickets_come_first {
                server.flush().unwrap();
            }
            let closing = blocked_on(&client, TlsConn::close);
            expect_upload(&mut server);
            closing.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_client_that_only_writes_loses_nothing_when_it_is_dropped() {
    from_both(|| {
        let (client, server) = uploaded();
        drop(client);
        expect_upload(server);
    });
}

#[test]
fn a_close_fails_if_the_peer_goes_before_it_has_all_the_data() {
    from_both(|| {
        for peer_goes_first in [true, false] {
            let (client, server) = uploaded();
            let closed = if peer_goes_first {
                server.sock.abort().unwrap();
                client.close()
            } else {
                let closing = blocked_on(&client, TlsConn::close);
                server.sock.abort().unwrap();
                closing.join().unwrap()
            };
            assert_eq!(closed.unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
    });
}

#[test]
fn a_server_that_closes_with_input_unread_loses_none_of_its_reply() {
    from_both(|| {
        let (far, near) = lopsided_tcp();
        let pair = establish(fresh_over((near, far), client_config(), server_config()));
        converse(&pair);
        let (client, server) = pair;
        client.write(b"never read").unwrap();
        server.write(&pattern(UPLOAD)).unwrap();
        let closing = blocked_on(&server, TlsConn::close);
        let (got, end) = drain(&client);
        end.unwrap();
        assert!(got == pattern(UPLOAD));
        closing.join().unwrap().unwrap();
    });
}
