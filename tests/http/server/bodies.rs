//! The bodies of requests.

use std::io::{ErrorKind, Read, Write, read_to_string};
use std::mem;

use gonet::context::Context;
use gonet::http::{self, StatusCode};

use super::peer::Protocol::Http1;
use super::support::{echo, for_both, hello, reports, serve, serve_handler, wait_for_departure};
use crate::common::{ms, watchdog};

#[test]
fn a_handler_reads_and_writes_at_the_same_time() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            while let Some(chunk) = r.body().next_chunk()? {
                w.write_bytes(chunk)?;
                w.flush()?;
            }
            *w.trailers_mut() = r.body().trailers().unwrap().clone();
            Ok(())
        });
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        call.send(b"ping");
        call.head();
        assert_eq!(call.chunk().unwrap().unwrap(), b"ping");
        call.send(b"pong");
        assert_eq!(call.chunk().unwrap().unwrap(), b"pong");
        call.finish(Some(("x-sum", "8")));
        assert_eq!(call.body().unwrap(), "");
        assert_eq!(call.trailers["x-sum"], "8");
    });
}

#[test]
fn a_body_larger_than_every_window_arrives_whole() {
    for_both(|protocol| {
        let sent: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(24 << 10);
        let expected = sent.clone();
        let server = serve(move |w, r| {
            let mut received = Vec::new();
            r.body().read_to_end(&mut received)?;
            Ok(write!(w, "{}", received == expected)?)
        });
        let mut call = server.connect(protocol).post("/", &[], &sent);
        assert_eq!(call.response(), (200, "true".into()));
    });
}

#[test]
fn a_handler_that_does_not_read_holds_the_client_back() {
    watchdog(|| {
        let server = serve(wait_for_departure);
        let mut peer = server.connect(Http1);
        peer.request("POST", "/", &[("content-length", "1000000000")]);
        peer.conn
            .set_write_deadline(gonet::time::from_now(ms(300)))
            .unwrap();
        assert!(
            peer.conn
                .write(&vec![0; 64 << 20])
                .unwrap_err()
                .is_timeout()
        );
    });
}

#[test]
fn the_first_read_tells_the_client_to_continue() {
    for_both(|protocol| {
        let server = serve(echo);
        let mut peer = server.connect(protocol);
        let mut call = peer.request("POST", "/", &[("expect", "100-continue")]);
        assert_eq!(call.informational().status, 100);
        call.send(b"here it is");
        call.finish(None);
        assert_eq!(call.response(), (200, "here it is".into()));
        assert_eq!(peer.get("/").response().0, 200);
    });
}

#[test]
fn a_body_that_is_refused_is_never_asked_for() {
    watchdog(|| {
        let server = serve(|w, _| http::error(w, "no", StatusCode::FORBIDDEN));
        let request =
            "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n";
        let reply = server.exchange(request);
        assert!(reply.starts_with("HTTP/1.1 403 "), "{reply}");
        assert!(reply.contains("Connection: close\r\n"), "{reply}");
    });
}

#[test]
fn a_short_unread_body_is_discarded_and_the_conn_kept() {
    watchdog(|| {
        let server = serve(hello);
        let mut peer = server.connect(Http1);
        let mut call = peer.request("POST", "/", &[("content-length", "100000")]);
        assert_eq!(call.head().field("connection"), None);
        assert_eq!(call.body().unwrap(), "hello");
        peer.conn.write(&b"GET /x\r\n\r\n".repeat(10_000)).unwrap();
        assert_eq!(peer.get("/").response(), (200, "hello".into()));
    });
}

#[test]
fn a_long_unread_body_ends_the_conn_without_destroying_the_response() {
    watchdog(|| {
        let server = serve(hello);
        let head = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n";
        let reply = server.exchange(head.to_owned() + &"x".repeat(300_000));
        assert!(
            reply.contains("Connection: close\r\n") && reply.ends_with("hello"),
            "{reply}"
        );
    });
}

#[test]
fn a_body_that_is_cut_short_is_an_error_every_time() {
    for_both(|protocol| {
        let (report, seen) = reports();
        let server = serve(move |_, r| {
            r.body().read_exact(&mut [0; 4])?;
            report.send(true).unwrap();
            for _ in 0..2 {
                report.send(r.body().read(&mut [0; 4]).is_err()).unwrap();
            }
            Ok(())
        });
        let mut peer = server.connect(protocol);
        let mut call = peer.request("POST", "/", &[]);
        call.send(b"half");
        seen.recv();
        call.leave();
        assert_eq!([seen.recv(), seen.recv()], [Some(true); 2]);
    });
}

#[test]
fn a_body_works_on_another_goroutine_until_the_handler_returns() {
    for_both(|protocol| {
        let (report, seen) = reports();
        let server = serve(move |w, r| {
            let (mut body, report, (read, has_read)) =
                (mem::take(r.body()), report.clone(), reports());
            gonet::go(move || {
                read.send(body.next_chunk().unwrap().unwrap()).unwrap();
                report.send(body.next_chunk().unwrap_err()).unwrap();
            });
            w.write_bytes(has_read.recv().unwrap())
        });
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        call.send(b"first");
        assert_eq!(call.response(), (200, "first".into()));
        assert!(
            seen.recv()
                .unwrap()
                .to_string()
                .contains("after its handler returned")
        );
    });
}

#[test]
fn a_context_ends_a_read_and_loses_nothing() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            let (ctx, _cancel) = Context::background().with_timeout(ms(5));
            let error = ctx.run(|| read_to_string(r.body())).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            w.flush()?;
            echo(w, r)
        });
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        assert_eq!(call.head().status, 200);
        call.send(b"late");
        call.finish(None);
        assert_eq!(call.body().unwrap(), "late");
    });
}

#[test]
fn a_body_over_its_limit_gets_a_413() {
    for_both(|protocol| {
        let server = serve_handler(http::max_bytes_handler(5, echo));
        let post = |body| server.connect(protocol).post("/", &[], body).response();
        assert_eq!(post(b"12345"), (200, "12345".into()));
        assert_eq!(post(b"123456").0, 413);
        // No byte of this one is sent, so the refusal cannot have waited for any.
        let declared = [("content-length", "6"), ("expect", "100-continue")];
        assert_eq!(
            server
                .connect(protocol)
                .request("POST", "/", &declared)
                .response()
                .0,
            413
        );
    });
}
