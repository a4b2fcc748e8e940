//! Clients that leave.

use std::io::{Write, read_to_string};

use gonet::context::{self, Context};
use gonet::http::{self, Client, Handler, Proxy, ReverseProxy, Server};
use gonet::num_goroutine;
use gonet::time::from_now;

use super::peer::Protocol::{Http1, Http2};
use super::support::{echo, for_both, hello, reports, serve, start};
use crate::common::{eventually, in_child, ms, open_descriptors, watchdog};

#[test]
fn the_context_ends_when_the_client_leaves() {
    for_both(|protocol| {
        let (report, seen) = reports();
        let server = serve(move |w, r| {
            if r.uri().path() == "/flushed" {
                w.flush()?;
            }
            report.send(r.context().err()).unwrap();
            r.context().done().recv();
            report.send(r.context().err()).unwrap();
            Err(r.context().err().unwrap().into())
        });
        let mut peers = [(); 3].map(|()| server.connect(protocol));
        let [a, b, c] = &mut peers;
        let calls = [
            a.get("/"),
            b.get("/flushed"),
            c.post("/", &[], b"never read"),
        ];
        calls
            .iter()
            .for_each(|_| assert_eq!(seen.recv(), Some(None)));
        for call in calls {
            call.leave();
            assert_eq!(seen.recv(), Some(Some(context::Error::Canceled)));
        }
        server.server.shutdown(&Context::background()).unwrap();
        assert_eq!(server.log.len(), 0, "a client that leaves is no failure");
    });
}

#[test]
fn the_context_lasts_until_the_handler_returns() {
    struct Tag;
    for_both(|protocol| {
        let ((report, seen), (go_on, wait)) = (reports(), reports());
        let handler = http::handler_func(move |w, r| {
            w.headers_mut().insert("content-length", 5.into());
            hello(w, r)?;
            w.flush()?;
            report.send(r.context().clone()).unwrap();
            wait.recv();
            Ok(())
        });
        let base = Context::background().with_value(Tag);
        let server = start(Server::new(handler).base_context(&base));
        let mut call = server.get(protocol, "/");
        call.head();
        assert_eq!(call.chunk().unwrap().unwrap(), b"hello");
        let ctx = seen.recv().unwrap();
        assert!(ctx.err().is_none() && ctx.value::<Tag>().is_some());
        go_on.send(()).unwrap();
        ctx.done().recv();
    });
}

#[test]
fn a_write_fails_once_the_client_has_gone() {
    for_both(|protocol| {
        let (report, seen) = reports();
        let server = serve(move |w, _| {
            while w.write_all(&[0; 8192]).is_ok() {}
            report.send(w.flush().is_err()).unwrap();
            Ok(())
        });
        let mut peer = server.connect(protocol);
        let mut call = peer.get("/");
        call.head();
        call.leave();
        assert_eq!(seen.recv(), Some(true));
    });
}

#[test]
fn a_client_that_half_closes_still_gets_its_response() {
    watchdog(|| {
        let server = serve(|w, r| {
            r.context().done().recv();
            hello(w, r)
        });
        let conn = server.dial();
        conn.write(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        conn.close_write().unwrap();
        assert!(read_to_string(conn).unwrap().ends_with("\r\n\r\nhello"));
    });
}

#[test]
fn slow_vanishing_and_malformed_clients_leave_nothing_behind() {
    const OPENINGS: [&[u8]; 9] = [
        b"",
        b"GET / HTT",
        b"\x00\x01 nonsense\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf",
        b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nthese bytes are not a frame",
    ];
    in_child(|| {
        let handler = http::handler_func(|w, r| {
            while r.uri().path() == "/endless" {
                w.write_all(&[0; 8192])?;
            }
            echo(w, r)
        });
        let limit = ms(200);
        let timed = Server::new(handler)
            .read_timeout(limit)
            .write_timeout(limit);
        let server = start(timed.idle_timeout(limit));
        let mut warm = server.connect(Http1);
        while warm.get("/").try_head().is_err() {
            warm = server.connect(Http1);
        }
        let _ = read_to_string(&warm.conn);
        eventually("only `serve` and its accept loop run", || {
            num_goroutine() == 2
        });
        let before = open_descriptors();

        let mut silent = Vec::new();
        for opening in OPENINGS {
            let [stays, closes, resets] = [(); 3].map(|()| server.dial());
            for conn in [&stays, &closes, &resets] {
                conn.write(opening).unwrap();
            }
            resets.abort().unwrap();
            silent.push(stays);
        }
        let mut vanishing = server.connect(Http2);
        let _ = (vanishing.get("/endless").try_head(), vanishing.conn.abort());

        eventually("the server lets go of every conn", || {
            open_descriptors() <= before + silent.len() && num_goroutine() == 2
        });
        // This waits for the task of every conn.
        server.server.shutdown(&Context::background()).unwrap();
    });
}

#[test]
fn a_client_that_leaves_in_the_middle_of_its_body_is_not_logged() {
    for_both(|protocol| {
        let (report, seen) = reports();
        let server = serve(move |w, r| {
            report.send(r.body().next_chunk()?).unwrap();
            echo(w, r)
        });
        for resets in [false, true] {
            let mut peer = server.connect(protocol);
            let mut call = peer.request("POST", "/", &[]);
            call.send(b"half");
            seen.recv();
            if resets {
                peer.conn.abort().unwrap();
            } else {
                peer.conn.close().unwrap();
            }
        }
        server.server.shutdown(&Context::background()).unwrap();
        assert_eq!(server.log.try_recv().ok().map(|it| it.to_string()), None);
    });
}

#[test]
fn the_context_ends_when_the_client_leaves_behind_a_body_that_is_not_being_read() {
    watchdog(|| {
        let (report, seen) = reports();
        let server = serve(move |_, r| {
            if r.uri().path() == "/begun" {
                r.body().next_chunk()?;
            }
            r.context().done().recv();
            report.send(()).unwrap();
            Ok(())
        });
        for path in ["/", "/begun"] {
            let mut peer = server.connect(Http1);
            let _call = peer.request("POST", path, &[("content-length", "1000000000")]);
            peer.conn.write(b"x").unwrap();
            peer.conn.set_write_deadline(from_now(ms(200))).unwrap();
            while peer.conn.write(&[0; 8192]).is_ok() {}
            peer.conn.abort().unwrap();
            seen.recv();
        }
    });
}

#[test]
fn the_context_ends_when_the_client_closes_after_a_whole_body_that_is_never_read() {
    watchdog(|| {
        let (report, seen) = reports();
        let server = serve(move |_, r| {
            r.context().done().recv();
            report.send(()).unwrap();
            Ok(())
        });
        let sizes = [33_000, 60_000, 100_000];
        for size in sizes {
            let (mut peer, len) = (server.connect(Http1), size.to_string());
            let call = peer.request("POST", "/", &[("content-length", &len)]);
            peer.conn.write(&vec![0; size]).unwrap();
            call.leave();
        }
        assert_eq!(sizes.map(|_| seen.recv()), [Some(()); 3]);
    });
}

#[test]
fn an_endless_response_to_head_ends_when_the_client_leaves() {
    for_both(|protocol| {
        let server = serve(|w, _| {
            loop {
                w.write_all(b"tick")?;
                w.flush()?;
                gonet::time::sleep(ms(1));
            }
        });
        let mut peer = server.connect(protocol);
        let mut call = peer.request("HEAD", "/", &[]);
        call.head();
        call.leave();
        server.server.shutdown(&Context::background()).unwrap();
        assert_eq!(server.log.len(), 0);
    });
}

#[test]
fn a_proxy_does_not_blame_its_target_for_a_client_that_leaves_during_an_upload() {
    for_both(|protocol| {
        let ((arrived, wait), (report, seen)) = (reports(), reports());
        let target = serve(move |w, r| {
            arrived.send(r.body().next_chunk()?).unwrap();
            echo(w, r)
        });
        let proxy = ReverseProxy::new(&format!("http://{}", target.address)).unwrap();
        let proxy = proxy.client(Client::new().proxy(Proxy::none()));
        let front = serve(move |w, r| {
            let served = proxy.serve_http(w, r);
            report.send(w.status_after(&served)).unwrap();
            served
        });
        let mut peer = front.connect(protocol);
        let mut call = peer.request("POST", "/", &[]);
        call.send(b"half");
        wait.recv();
        call.leave();
        assert_ne!(seen.recv().unwrap(), 502);
        front.server.shutdown(&Context::background()).unwrap();
        assert_eq!(front.log.try_recv().ok().map(|it| it.to_string()), None);
    });
}

#[test]
fn a_failed_flush_fails_every_later_write() {
    for_both(|protocol| {
        let server = serve(|w, _| {
            loop {
                w.write_all(b"tick\n")?;
                let _ = w.flush();
            }
        });
        let mut peer = server.connect(protocol);
        let mut call = peer.get("/");
        call.head();
        call.leave();
        server.server.shutdown(&Context::background()).unwrap();
        assert_eq!(server.log.len(), 0);
    });
}
