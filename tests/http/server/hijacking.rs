//! Taking the conn from the server.

use std::io::{ErrorKind, Write};

use gonet::context::Context;
use gonet::http::{self, Request, ResponseWriter, Server, StatusCode};

use super::peer::Protocol::{Http1, Http2};
use super::peer::read_exact;
use super::support::{serve, start};
use crate::common::{ms, watchdog};

fn hijack_and_echo(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    if let Some(status) = r.headers().get("x-status") {
        w.write_header(status.to_str()?.parse().unwrap());
    }
    let conn = w.hijack()?;
    assert!(w.write_all(b"x").is_err() && w.hijack().is_err());
    gonet::io::copy(&conn, &conn)?;
    Ok(())
}

#[test]
fn a_hijacked_conn_begins_with_what_was_read_ahead() {
    watchdog(|| {
        let server = serve(hijack_and_echo);
        let early = "early".repeat(8000);
        for (start, reply) in [
            ("GET / HTTP/1.1\r\n", ""),
            ("POST / HTTP/1.1\r\nContent-Length: 30000\r\n", ""),
            (
                "GET / HTTP/1.1\r\nUpgrade: x\r\nConnection: upgrade\r\nX-Status: 101\r\n",
                "HTTP/1.1 101 ",
            ),
            (
                "CONNECT test:443 HTTP/1.1\r\nX-Status: 200\r\n",
                "HTTP/1.1 200 ",
            ),
        ] {
            let conn = server.dial();
            conn.write(format!("{start}Host: a\r\n\r\n{early}").as_bytes())
                .unwrap();
            conn.write(b"late").unwrap();
            conn.close_write().unwrap();
            let received = std::io::read_to_string(conn).unwrap();
            let (head, rest) = received.split_once("\r\n\r\n").unwrap_or(("", &received));
            assert!(
                head.starts_with(reply) && !head.contains("chunked"),
                "{head}"
            );
            assert!(rest == early.clone() + "late", "{start}");
        }
    });
}

#[test]
fn a_hijacked_conn_outlives_the_timeouts_and_the_server() {
    watchdog(|| {
        let limit = ms(300);
        let timed = Server::new(hijack_and_echo)
            .read_timeout(limit)
            .write_timeout(limit);
        let server = start(timed);
        let mut peer = server.connect(Http1);
        let head = peer.request("GET", "/", &[("x-status", "101")]).head();
        assert_eq!(head.status, StatusCode::SWITCHING_PROTOCOLS);
        server.server.shutdown(&Context::background()).unwrap();
        server.server.close().unwrap();
        gonet::time::sleep(limit);
        peer.conn.write(b"still here").unwrap();
        assert_eq!(read_exact(&peer.conn, 10).unwrap(), b"still here");
    });
}

#[test]
fn an_http2_stream_cannot_be_hijacked_and_can_still_be_answered() {
    watchdog(|| {
        let server = serve(|w, _| {
            let is_unsupported = w.hijack().unwrap_err().kind() == ErrorKind::Unsupported;
            Ok(write!(w, "{is_unsupported}")?)
        });
        assert_eq!(server.get(Http2, "/").response(), (200, "true".into()));
    });
}
