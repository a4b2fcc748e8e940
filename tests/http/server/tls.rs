//! The server behind TLS.

use std::io::{ErrorKind, Write, read_to_string};
use std::time::Instant;

use gonet::http::{self, Handler, Server};
use gonet::net::DynConn;
use gonet::tls::{self, ClientConfig, ServerConfig};

use super::peer::{Peer, Protocol};
use super::support::{Running, echo, for_both, hello, start_with};
use crate::common::{ms, watchdog};

fn start_tls(server: Server) -> (Running, ClientConfig) {
    let identity = rcgen::generate_simple_self_signed(["gonet.test".to_owned()]).unwrap();
    let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let config = ServerConfig::from_pem(&cert, key).unwrap();
    let running = start_with(server, |server, listener| {
        server.serve_tls(listener, config)
    });
    (running, ClientConfig::trusting_pem(cert).unwrap())
}

fn connect(protocol: Protocol, handler: impl Handler) -> (Running, Peer) {
    let (server, config) = start_tls(Server::new(handler));
    let alpn = if protocol == Protocol::Http2 {
        "h2"
    } else {
        "http/1.1"
    };
    let conn = tls::client(server.dial(), config.with_alpn([alpn]), "gonet.test").unwrap();
    (server, Peer::new(protocol, DynConn::new(conn)))
}

#[test]
fn alpn_chooses_the_protocol_and_the_handler_sees_the_session() {
    for_both(|protocol| {
        let handler = http::handler_func(|w, r| {
            assert_eq!(r.tls().unwrap().server_name(), Some("gonet.test"));
            echo(w, r)
        });
        let (_server, mut peer) = connect(protocol, handler);
        for len in [1, 200_000] {
            let sent = "x".repeat(len);
            assert!(peer.post("/", &[], sent.as_bytes()).response() == (200, sent));
        }
    });
}

#[test]
fn a_whole_response_ends_with_close_notify_and_a_cut_one_does_not() {
    watchdog(|| {
        let read = |path: &str| {
            let handler = http::handler_func(|w, r| {
                w.flush()?;
                (r.uri().path() == "/")
                    .then_some(())
                    .ok_or(http::Error::other("cut"))
            });
            let (_server, peer) = connect(Protocol::Http1, handler);
            peer.conn
                .write(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
                .unwrap();
            read_to_string(peer.conn)
        };
        assert!(read("/").unwrap().starts_with("HTTP/1.0 200 "));
        assert_eq!(read("/cut").unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn plain_http_on_the_tls_port_gets_a_400() {
    watchdog(|| {
        let (server, _) = start_tls(Server::new(hello));
        let head = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n";
        assert_eq!(
            server.exchange(head.to_owned() + &"x".repeat(99_999)),
            "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n"
        );
        assert!(
            server
                .log
                .recv()
                .unwrap()
                .to_string()
                .contains("TLS handshake error")
        );
    });
}

#[test]
fn a_log_that_blocks_holds_up_no_conn() {
    watchdog(|| {
        let identity = rcgen::generate_simple_self_signed(["gonet.test".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_pem();
        let config = ServerConfig::from_pem(identity.cert.pem(), key).unwrap();
        let (log, logged) = std::sync::mpsc::sync_channel(0);
        let server = start_with(Server::new(hello), move |server, listener| {
            let log = move |error: &http::Error| drop(log.send(error.to_string()));
            server.clone().error_log(log).serve_tls(listener, config)
        });
        for _ in 0..10 {
            assert!(server.exchange("GET / HTTP/1.0\r\n\r\n").contains(" 400 "));
        }
        for _ in 0..10 {
            assert!(logged.recv().unwrap().contains("TLS handshake error"));
        }
    });
}

#[test]
fn the_header_timeout_covers_the_handshake() {
    watchdog(|| {
        let (server, _) = start_tls(Server::new(hello).read_header_timeout(ms(100)));
        let start = Instant::now();
        assert_eq!(server.exchange(b"\x16\x03\x01\x02\x00"), "");
        assert!(start.elapsed() >= ms(100));
    });
}

#[test]
fn listen_and_serve_tls_serves_https() {
    crate::common::in_network_namespace(|| {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let config = ServerConfig::from_pem(&cert, key).unwrap();
        gonet::go(|| http::listen_and_serve_tls("127.0.0.1:8443", config, hello));
        let client = http::Client::new().proxy(http::Proxy::none());
        let client = client.tls_config(ClientConfig::trusting_pem(cert).unwrap());
        let get = || client.get("https://127.0.0.1:8443/");
        crate::common::eventually("it listens", || get().is_ok());
        assert_eq!(read_to_string(get().unwrap().body()).unwrap(), "hello");
    });
}
