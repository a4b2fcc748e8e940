//! What a handler writes, and what the server adds.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gonet::http::{Server, StatusCode};
use gonet::net::PipeListener;

use super::peer::{Peer, Protocol};
use super::support::{for_both, hello, reports, serve};
use crate::common::{eventually, ms, watchdog};

#[test]
fn a_small_response_gets_a_length_a_date_and_a_type() {
    for_both(|protocol| {
        let server = serve(|w, _| Ok(write!(w, "<html>{}", 42)?));
        let mut peer = server.connect(protocol);
        for _ in 0..3 {
            let mut call = peer.get("/");
            let head = call.head();
            assert_eq!(head.status, 200);
            assert_eq!(head.field("content-length"), Some("8"));
            assert_eq!(head.field("content-type"), Some("text/html; charset=utf-8"));
            assert!(head.field("date").unwrap().ends_with(" GMT"));
            assert_eq!(call.body().unwrap(), "<html>42");
        }
    });
}

#[test]
fn a_handler_sees_the_request_and_runs_on_a_goroutine() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            assert!(gonet::num_goroutine() > 0);
            let (path, note) = (r.uri().path(), r.headers()["x-note"].to_str()?);
            write!(
                w,
                "{} {} {path} {note} {:?} ",
                r.method(),
                r.host(),
                r.version()
            )?;
            Ok(write!(w, "{} {}", r.remote_addr(), r.local_addr())?)
        });
        let mut peer = server.connect(protocol);
        let (_, body) = peer
            .request("DELETE", "/a%20b?c", &[("x-note", "hi")])
            .response();
        let version = if protocol == Protocol::Http1 {
            "1.1"
        } else {
            "2.0"
        };
        let (from, to) = (peer.conn.local_addr(), &server.address);
        assert_eq!(
            body,
            format!("DELETE test /a%20b hi HTTP/{version} {from} {to}")
        );
    });
}

#[test]
fn the_first_status_fixes_the_head() {
    for_both(|protocol| {
        let server = serve(|w, _| {
            w.headers_mut().insert("x-early", 1.into());
            w.headers_mut().insert("content-type", "".parse()?);
            w.write_header(StatusCode::CREATED);
            w.headers_mut().insert("x-late", 1.into());
            w.write_header(StatusCode::GONE);
            Ok(w.write_all(b"made")?)
        });
        let head = server.get(protocol, "/").head();
        assert_eq!(head.status, 201);
        let fields = ["x-early", "x-late", "content-type"].map(|name| head.field(name));
        assert_eq!(fields, [Some("1"), None, None]);
    });
}

#[test]
fn a_response_to_head_has_the_fields_and_no_body() {
    for_both(|protocol| {
        let server =
            serve(|w, r| Ok(w.write_all(&vec![b'x'; r.uri().path()[1..].parse().unwrap()])?));
        let mut peer = server.connect(protocol);
        for (path, length) in [("/5", Some("5")), ("/0", None), ("/100000", None)] {
            let mut call = peer.request("HEAD", path, &[]);
            assert_eq!(call.head().field("content-length"), length);
            assert_eq!(call.body().unwrap(), "");
        }
        assert_eq!(peer.get("/2").response(), (200, "xx".into()));
    });
}

#[test]
fn a_status_without_a_body_refuses_one() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            w.write_header(r.uri().path()[1..].parse().unwrap());
            assert!(w.write_all(b"body").is_err());
            Ok(())
        });
        let mut peer = server.connect(protocol);
        for status in [204, 304, 204] {
            let head = peer.get(&format!("/{status}")).head();
            assert_eq!(
                (head.status.as_u16(), head.field("content-length")),
                (status, None)
            );
        }
    });
}

#[test]
fn a_flush_reaches_the_client_while_the_handler_waits() {
    for_both(|protocol| {
        let (next, go_on) = reports();
        let server = serve(move |w, _| {
            w.flush()?;
            while let Some(word) = go_on.recv() {
                w.write_all(word)?;
                w.flush()?;
            }
            Ok(())
        });
        let mut call = server.get(protocol, "/");
        assert_eq!(call.head().field("content-length"), None);
        for word in [b"one", b"two"] {
            next.send(&word[..]).unwrap();
            assert_eq!(call.chunk().unwrap().unwrap(), word);
        }
        next.close();
        assert_eq!(call.body().unwrap(), "");
    });
}

#[test]
fn a_client_that_does_not_read_holds_the_handler_back() {
    const TOTAL: usize = 48 << 20;
    for_both(|protocol| {
        let written = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&written);
        let server = serve(move |w, _| {
            while count.load(SeqCst) < TOTAL {
                count.fetch_add(w.write(&[b'x'; 32 << 10])?, SeqCst);
            }
            Ok(())
        });
        let mut call = server.get(protocol, "/");
        call.head();
        eventually("the handler stalls", || {
            let before = written.load(SeqCst);
            gonet::time::sleep(ms(50));
            written.load(SeqCst) == before
        });
        assert!(written.load(SeqCst) < TOTAL / 2);
        let chunks = std::iter::from_fn(|| call.chunk().unwrap());
        assert_eq!(chunks.map(|chunk| chunk.len()).sum::<usize>(), TOTAL);
    });
}

#[test]
fn trailers_follow_the_body_however_they_were_set() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            let how = r.uri().path();
            if how.contains("declared") {
                w.headers_mut().insert("trailer", "X-Sum".parse()?);
            }
            w.write_all(if how.contains("empty") {
                b""
            } else {
                b"0\r\n\r\n"
            })?;
            if how.contains("flushed") {
                w.flush()?;
            }
            let fields = if how.contains("declared") {
                w.headers_mut()
            } else {
                w.trailers_mut()
            };
            fields.insert("x-sum", 7.into());
            w.trailers_mut().insert("content-length", 1.into());
            Ok(())
        });
        let mut peer = server.connect(protocol);
        for how in ["/", "/empty", "/flushed", "/declared", "/declared/flushed"] {
            let mut call = peer.get(how);
            assert_eq!(call.head().field("x-sum"), None, "{how}");
            assert_eq!(call.body().unwrap().is_empty(), how == "/empty");
            assert_eq!(call.trailers["x-sum"], "7", "{how}");
            assert_eq!(call.trailers.len(), 1, "{how}");
        }
    });
}

#[test]
fn early_hints_come_before_the_response() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            w.headers_mut().insert("link", "</a.css>".parse()?);
            w.write_header(StatusCode::EARLY_HINTS);
            hello(w, r)
        });
        let mut call = server.get(protocol, "/");
        let hints = call.informational();
        assert_eq!(
            (hints.status.as_u16(), hints.field("link")),
            (103, Some("</a.css>"))
        );
        assert_eq!(call.response(), (200, "hello".into()));
    });
}

#[test]
fn a_handlers_own_framing_fields_cannot_corrupt_the_response() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            w.headers_mut()
                .insert("transfer-encoding", "chunked".parse()?);
            w.headers_mut().insert("content-length", "many".parse()?);
            w.headers_mut().insert("keep-alive", "timeout=5".parse()?);
            hello(w, r)
        });
        assert_eq!(server.get(protocol, "/").response(), (200, "hello".into()));
    });
}

#[test]
fn any_listener_can_be_served() {
    for_both(|protocol| {
        let (listener, server) = (
            PipeListener::new(4096),
            Server::new(hello).unencrypted_http2(true),
        );
        let (accepting, handle) = (listener.clone(), server.clone());
        gonet::go(move || handle.serve(gonet::net::DynListener::new(accepting)));
        let mut peer = Peer::new(protocol, listener.dial().unwrap());
        for _ in 0..2 {
            assert_eq!(peer.get("/").response(), (200, "hello".into()));
        }
        server.close().unwrap();
    });
}

#[test]
fn a_write_to_a_client_that_keeps_up_lets_no_other_goroutine_run() {
    let child = crate::common::Child::new().workers(1);
    child.env("GONET_SCHED", "workers").run(|| {
        let server = serve(|w, _| {
            let neighbour =
                gonet::runtime::Builder::new().placement(gonet::runtime::Placement::Near);
            let (ready, is_ready) = reports();
            let (go_on, wait) = reports::<()>();
            let neighbour = neighbour.go(move || {
                ready.send(()).unwrap();
                wait.recv();
            })?;
            is_ready.recv();
            go_on.close();
            // The time slice is over, which in any other call would be enough for a switch.
            std::thread::sleep(ms(20));
            w.write_all(&[b'x'; 17_000])?;
            for _ in 0..100 {
                w.write_all(b"event")?;
                w.flush()?;
            }
            Ok(write!(w, "{}", neighbour.is_finished())?)
        });
        let (_, body) = server.get(Protocol::Http1, "/").response();
        assert!(body.ends_with("eventfalse"));
    });
}

#[test]
fn writes_of_every_size_arrive_in_order() {
    const SIZES: [usize; 9] = [3, 20_000, 0, 16_384, 1, 9000, 9000, 5 << 20, 70];
    fn piece(size: usize) -> Vec<u8> {
        Vec::from_iter((0..size).map(|i| b'a' + ((i + size) % 23) as u8))
    }
    watchdog(|| {
        let server = serve(|w, _| {
            for size in SIZES {
                w.write_all(&piece(size))?;
                w.write_bytes(piece(size).into())?;
            }
            Ok(())
        });
        let expected = SIZES.map(|size| piece(size).repeat(2)).concat();
        for protocol in [Protocol::Http1, Protocol::Http2] {
            assert!(server.get(protocol, "/").response().1.as_bytes() == expected);
        }
    });
}
