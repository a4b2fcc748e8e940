//! What only HTTP/2 has.

use std::io::Write;

use gonet::http::{self, Server};

use super::peer::Protocol::{Http1, Http2};
use super::support::{echo, hello, reports, serve, start, start_with, wait_for_departure};
use crate::common::{eventually, ms, watchdog};

#[test]
fn the_streams_of_a_conn_run_at_the_same_time() {
    watchdog(|| {
        let ((report, started), (go_on, wait)) = (reports(), reports::<()>());
        let server = serve(move |w, r| {
            report.send(()).unwrap();
            wait.recv();
            Ok(write!(w, "{}", r.uri().path())?)
        });
        let mut peer = server.connect(Http2);
        let calls: Vec<_> = (0..200).map(|i| peer.get(&format!("/{i}"))).collect();
        calls.iter().for_each(|_| started.recv().unwrap());
        go_on.close();
        for (i, mut call) in calls.into_iter().enumerate() {
            assert_eq!(call.response(), (200, format!("/{i}")));
        }
    });
}

#[test]
fn resetting_streams_starts_no_more_handlers_than_the_limit() {
    watchdog(|| {
        let ((report, started), (go_on, wait)) = (reports(), reports::<()>());
        let stubborn = http::handler_func(move |w, r| {
            report.send(()).unwrap();
            wait.recv();
            hello(w, r)
        });
        let server = start(Server::new(stubborn).max_concurrent_streams(8));
        let mut peer = server.connect(Http2);
        for _ in 0..8 {
            let call = peer.get("/");
            started.recv();
            call.leave();
        }
        let mut queued = peer.get("/");
        gonet::time::sleep(ms(50));
        assert_eq!(started.len(), 0);
        go_on.close();
        assert_eq!(queued.response(), (200, "hello".into()));
    });
}

#[test]
fn a_body_that_nobody_reads_does_not_stall_the_others() {
    watchdog(|| {
        let server = serve(|w, r| match r.uri().path() {
            "/deaf" => wait_for_departure(w, r),
            _ => echo(w, r),
        });
        let mut peer = server.connect(Http2);
        let _deaf = peer.post("/deaf", &[], &vec![0; 2 << 20]);
        let (_, echoed) = peer.post("/", &[], &vec![b'x'; 2 << 20]).response();
        assert_eq!(echoed.len(), 2 << 20);
    });
}

#[test]
fn a_head_that_is_too_large_gets_a_431() {
    watchdog(|| {
        let server = serve(hello);
        let mut peer = server.connect(Http2);
        let large = "y".repeat(70_000);
        assert_eq!(
            peer.request("GET", "/", &[("x", &large)]).head().status,
            431
        );
        assert_eq!(peer.get("/").response().0, 200);
    });
}

#[test]
fn clear_text_http2_is_off_unless_asked_for() {
    watchdog(|| {
        let server = start_with(Server::new(hello), Server::serve);
        assert_eq!(server.exchange("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), "");
        assert_eq!(server.get(Http1, "/").response().0, 200);
    });
}

#[test]
fn cookies_that_come_as_separate_fields_are_joined() {
    watchdog(|| {
        let server = serve(|w, r| Ok(w.write_all(r.headers()["cookie"].as_bytes())?));
        let fields = [("cookie", "a=1"), ("cookie", "b=2; c=3")];
        let mut call = server.connect(Http2).request("GET", "/", &fields);
        assert_eq!(call.response(), (200, "a=1; b=2; c=3".into()));
    });
}

#[test]
fn connection_close_ends_the_conn_after_its_other_streams() {
    watchdog(|| {
        let server = serve(|w, r| {
            if r.uri().path() == "/last" {
                w.headers_mut().insert("connection", "close".try_into()?);
            }
            echo(w, r)
        });
        let mut peer = server.connect(Http2);
        let mut open = peer.request("POST", "/", &[]);
        assert_eq!(peer.get("/last").response().0, 200);
        open.send(b"late");
        open.finish(None);
        assert_eq!(open.response(), (200, "late".into()));
        eventually("a GOAWAY comes", || peer.is_going_away());
    });
}
