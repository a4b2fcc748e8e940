//! The timeouts, and the deadlines that a handler moves.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use gonet::http::{self, Server};
use gonet::net::{DynListener, PipeListener};
use gonet::time::{from_now, sleep};

use super::peer::Peer;
use super::peer::Protocol::{Http1, Http2};
use super::support::{echo, for_both, hello, reports, start};
use crate::common::{HOUR, ms, past, watchdog};

const LIMIT: Duration = ms(250);

#[test]
fn a_head_that_trickles_in_is_cut_off() {
    watchdog(|| {
        let server = start(Server::new(hello).read_header_timeout(LIMIT));
        for is_first in [true, false] {
            let mut start = Instant::now();
            let mut peer = server.connect(Http1);
            if !is_first {
                peer.get("/").response();
                // The timeout does not run while the conn is idle.
                sleep(LIMIT + ms(50));
                start = Instant::now();
            }
            peer.conn.write(b"GET / HTTP/1.1\r\nX: ").unwrap();
            while peer.conn.write(b"x").is_ok() {
                sleep(ms(10));
            }
            assert!(start.elapsed() >= LIMIT);
        }
    });
}

#[test]
fn an_idle_conn_is_closed() {
    watchdog(|| {
        let server = start(
            Server::new(hello)
                .idle_timeout(LIMIT)
                .read_header_timeout(HOUR),
        );
        let settings = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
        for opening in [&b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"[..], settings] {
            let (start, mut conn) = (Instant::now(), server.dial());
            conn.write(opening).unwrap();
            assert!(conn.read_to_end(&mut Vec::new()).unwrap() > 0);
            assert!(start.elapsed() >= LIMIT);
        }
    });
}

#[test]
fn only_the_write_timeout_limits_a_slow_handler() {
    for_both(|protocol| {
        let slow = http::handler_func(|w, r| {
            sleep(2 * LIMIT);
            assert_eq!(r.context().err(), None);
            hello(w, r)
        });
        let server = start(Server::new(slow).read_timeout(LIMIT).idle_timeout(LIMIT));
        assert_eq!(server.get(protocol, "/").response(), (200, "hello".into()));
    });
}

#[test]
fn a_response_that_is_late_is_not_sent() {
    for_both(|protocol| {
        let slow = http::handler_func(|w, r| {
            sleep(ms(40));
            hello(w, r)
        });
        let server = start(Server::new(slow).write_timeout(ms(20)));
        assert!(server.get(protocol, "/").try_head().is_err());
        assert!(server.log.recv().unwrap().is_timeout());
    });
}

#[test]
fn the_read_timeout_ends_a_body_that_stalls() {
    for_both(|protocol| {
        let server = start(Server::new(echo).read_timeout(LIMIT));
        let start = Instant::now();
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        call.send(b"half");
        assert_eq!(call.response().0, 408);
        assert!(start.elapsed() >= LIMIT);
        assert!(server.log.recv().unwrap().is_timeout());
    });
}

#[test]
fn the_write_timeout_frees_a_handler_from_a_client_that_does_not_read() {
    for_both(|protocol| {
        let endless = http::handler_func(|w, _| {
            loop {
                w.write_all(&[b'x'; 8192])?;
            }
        });
        let server = start(Server::new(endless).write_timeout(LIMIT));
        let start = Instant::now();
        let mut call = server.get(protocol, "/");
        assert!(server.log.recv().unwrap().is_timeout());
        assert!(start.elapsed() >= LIMIT);
        assert!(call.try_head().and_then(|_| call.body()).is_err());
    });
}

#[test]
fn a_handler_can_extend_both_deadlines() {
    for_both(|protocol| {
        let patient = http::handler_func(|w, r| {
            w.set_read_deadline(None)?;
            w.set_write_deadline(from_now(HOUR))?;
            w.flush()?;
            echo(w, r)
        });
        let server = start(
            Server::new(patient)
                .read_timeout(LIMIT)
                .write_timeout(LIMIT),
        );
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        call.head();
        sleep(LIMIT + ms(50));
        call.send(b"late");
        call.finish(None);
        assert_eq!(call.body().unwrap(), "late");
    });
}

#[test]
fn a_new_read_deadline_reaches_a_read_that_is_waiting() {
    for_both(|protocol| {
        let server = start(Server::new(http::handler_func(|w, r| {
            let mut body = std::mem::take(r.body());
            let reader = crate::common::blocked(move || body.next_chunk());
            w.set_read_deadline(past())?;
            Ok(write!(
                w,
                "{}",
                reader.join().unwrap().unwrap_err().is_timeout()
            )?)
        })));
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        assert_eq!(call.response(), (200, "true".into()));
    });
}

#[test]
fn a_deadline_of_one_stream_leaves_the_others_alone() {
    watchdog(|| {
        let (go_on, wait) = reports();
        let server = start(Server::new(http::handler_func(move |w, r| {
            if r.uri().path() == "/hasty" {
                w.set_write_deadline(from_now(ms(10)))?;
                r.context().done().recv();
            } else {
                wait.recv();
            }
            hello(w, r)
        })));
        let mut peer = server.connect(Http2);
        let mut patient = peer.get("/");
        assert!(peer.get("/hasty").try_head().is_err());
        go_on.send(()).unwrap();
        assert_eq!(patient.response(), (200, "hello".into()));
        assert!(server.log.recv().unwrap().is_timeout());
    });
}

#[test]
fn a_head_that_begins_behind_a_request_is_timed_too() {
    watchdog(|| {
        let server = Server::new(hello).idle_timeout(HOUR);
        let server = start(server.read_header_timeout(8 * LIMIT));
        // The rest of the head comes at once, after a pause, or never.
        for pause in [Some(ms(0)), Some(ms(20)), None] {
            let mut peer = server.connect(Http1);
            assert_eq!(peer.get("/").response().0, 200);
            let one_and_a_half = b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HTT";
            peer.conn.write(one_and_a_half).unwrap();
            if let Some(pause) = pause {
                sleep(pause);
                peer.conn.write(b"P/1.0\r\n\r\n").unwrap();
            }
            let replies = std::io::read_to_string(&peer.conn).unwrap();
            let expected = 1 + usize::from(pause.is_some());
            assert_eq!(replies.matches("hello").count(), expected, "{replies}");
        }
    });
}

#[test]
fn a_wait_that_begins_at_the_end_of_a_time_slice_keeps_its_deadline() {
    for_both(|protocol| {
        let greedy = http::handler_func(|w, r| {
            gonet::runtime::no_yield(|| {
                std::thread::sleep(ms(20));
                (0..1000).for_each(|_| sleep(Duration::ZERO));
                echo(w, r)
            })
        });
        let server = start(Server::new(greedy).read_timeout(LIMIT));
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        assert_eq!(call.response().0, 408);
        assert!(server.log.recv().unwrap().is_timeout());
    });
}

#[test]
fn a_stream_outlives_a_deadline_only_if_it_has_cleared_it() {
    for_both(|protocol| {
        let server = start(Server::new(http::handler_func(|w, r| {
            w.flush()?;
            w.set_write_deadline(from_now(LIMIT))?;
            if r.uri().path() == "/cleared" {
                w.set_write_deadline(None)?;
            }
            sleep(LIMIT + ms(50));
            Ok(())
        })));
        assert_eq!(server.get(protocol, "/cleared").response().0, 200);
        let mut call = server.get(protocol, "/kept");
        assert!(call.try_head().and_then(|_| call.body()).is_err());
        let logged = server.log.recv().unwrap().to_string();
        assert!(logged.starts_with("http: GET /kept "), "{logged}");
        assert!(
            logged.ends_with("response aborted: i/o timeout"),
            "{logged}"
        );
    });
}

#[test]
fn a_response_that_is_aborted_after_its_handler_has_returned_is_logged() {
    for_both(|protocol| {
        // The last write stays in the buffer, and fits neither the pipe nor HTTP/2's first window.
        let handler = http::handler_func(|w, r| {
            if r.version() == http::Version::HTTP_2 {
                w.write_all(&[0; 60_000])?;
            }
            Ok(w.write_all(&[0; 16_000])?)
        });
        let server = start(Server::new(handler).write_timeout(LIMIT));
        let _call = if protocol == Http1 {
            let (listener, serving) = (PipeListener::new(4096), server.server.clone());
            let dialer = listener.clone();
            gonet::go(move || serving.serve(DynListener::new(listener)));
            Peer::new(Http1, dialer.dial().unwrap()).get("/")
        } else {
            server.get(Http2, "/")
        };
        assert!(server.log.recv().unwrap().is_timeout());
    });
}

#[test]
fn a_client_that_stops_reading_loses_its_handler() {
    for_both(|protocol| {
        let endless = http::handler_func(|w, _| {
            loop {
                w.write_all(&[b'x'; 8192])?;
            }
        });
        let server = start(Server::new(endless).stall_timeout(LIMIT));
        let start = Instant::now();
        let mut call = server.get(protocol, "/");
        let logged = server.log.recv().unwrap();
        assert!(start.elapsed() >= LIMIT);
        assert!(logged.is_timeout() && logged.to_string().contains("stopped reading"));
        assert!(call.try_head().and_then(|_| call.body()).is_err());
    });
}

#[test]
fn only_a_body_with_a_declared_length_can_stall() {
    for_both(|protocol| {
        let server = start(Server::new(echo).stall_timeout(LIMIT));
        let mut stream = server.connect(protocol).request("POST", "/", &[]);
        stream.send(b"quiet ");

        let (start, mut peer) = (Instant::now(), server.connect(protocol));
        let mut sized = peer.request("POST", "/", &[("content-length", "9")]);
        assert_eq!(sized.response().0, 408);
        assert!(start.elapsed() >= LIMIT);

        sleep(LIMIT);
        stream.send(b"for long");
        stream.finish(None);
        assert_eq!(stream.response(), (200, "quiet for long".into()));
    });
}

#[test]
fn a_form_can_stall_without_a_length() {
    for_both(|protocol| {
        let handler = gonet::http::handler_func(|_, r| r.form().map(drop));
        let server = start(Server::new(handler).stall_timeout(LIMIT));
        for kind in [
            "application/x-www-form-urlencoded",
            "multipart/form-data; boundary=b",
        ] {
            let fields = [("content-type", kind)];
            let mut form = server.connect(protocol).request("POST", "/", &fields);
            form.send(b"--");
            assert_eq!(form.response().0, 408);
        }
    });
}

/// In virtual time, so that the default can be tested, and no pause is longer than it was meant to be.
#[cfg(feature = "sim")]
#[test]
fn a_slow_client_that_moves_outlasts_the_default_stall_timeout() {
    const PAUSE: Duration = Duration::from_secs(100);
    gonet::sim::run(|| {
        let server = start(Server::new(http::handler_func(|w, r| {
            std::io::copy(r.body(), &mut std::io::sink())?;
            Ok(w.write_all(&vec![0; 32 << 20])?)
        })));
        let mut conn = server.dial();
        conn.write(b"PUT / HTTP/1.0\r\nContent-Length: 3\r\n\r\n")
            .unwrap();
        for _ in 0..3 {
            sleep(PAUSE);
            conn.write(b"x").unwrap();
        }
        for _ in 0..10 {
            sleep(PAUSE);
            conn.read_exact(&mut [0; 2000]).unwrap();
        }
        assert_eq!(server.log.len(), 0);
        let stopped = gonet::time::now();
        assert!(server.log.recv().unwrap().is_timeout());
        let waited = gonet::time::since(stopped).as_secs();
        assert!((120..130).contains(&waited), "{waited}");
    });
}
