//! When a body is sent, and how long either side may take over one.

use std::io::{Read, Write};
use std::time::Duration;

use gonet::http::{self, Body, Method, Request};
use gonet::sync::Chan;
use gonet::time;

use super::mock::{Counted, Fed, Mock, OK, body_error, client, in_both_versions, text};
use crate::common::{from_both, ms, spawn};

fn expecting(url: &str, body: Body) -> Request {
    let mut request = Request::new(Method::PUT, url, body).unwrap();
    request.set_header("expect", "100-continue").unwrap();
    request
}

/// Runs `test` in virtual time, where a server can be slow without being late.
#[cfg(feature = "sim")]
fn simulated<H: http::Handler>(
    handler: impl Fn() -> H + Send + Sync + 'static,
    test: impl Fn(http::Client, &str) + Send + Sync + 'static,
) {
    gonet::sim::run(move || in_both_versions(&handler, &test));
}

#[cfg(feature = "sim")]
#[test]
fn a_body_that_is_refused_is_never_read_even_behind_a_proxy() {
    let refusing_or_counting = || {
        http::handler_func(|w, r| {
            time::sleep(ms(100));
            if r.uri().path() == "/refuse" {
                return http::error(w, "too large", http::StatusCode::PAYLOAD_TOO_LARGE);
            }
            let len = std::io::copy(r.body(), &mut std::io::sink())?;
            Ok(write!(w, "{len}")?)
        })
    };
    simulated(refusing_or_counting, |direct, url| {
        let proxy = http::ReverseProxy::new(url).unwrap().client(direct.clone());
        let front = http::httptest::Server::new(proxy).unwrap();
        for (client, url) in [(direct, url), (client(), front.url())] {
            let (zeros, start) = (Counted::default(), time::now());
            let body = Body::from_reader(zeros.clone(), 1 << 30);
            let response = client.send(expecting(&format!("{url}/refuse"), body));
            assert_eq!(text(response), "too large\n");
            assert_eq!(text(client.send(expecting(url, "four".into()))), "4");
            assert!(time::since(start) < Duration::from_secs(1));
            time::sleep(Duration::from_secs(5));
            assert_eq!(zeros.count(), 0);
        }
    });
}

#[test]
fn a_body_is_sent_after_a_second_to_a_server_that_says_nothing() {
    let (mock, start) = (Mock::new(), time::now());
    let request = expecting(&mock.url, "four".into());
    let call = spawn(move || client().send(request));
    let mut peer = mock.accept();
    peer.head();
    peer.send("HTTP/1.1 103 Early Hints\r\n\r\n");
    assert_eq!(peer.take(4), b"four");
    assert!(time::since(start) >= Duration::from_secs(1));
    peer.send(OK);
    assert_eq!(text(call.join().unwrap()), "ok");
}

#[cfg(feature = "sim")]
#[test]
fn no_timeout_cuts_a_slow_server_that_keeps_moving() {
    let slow = || {
        http::handler_func(|w, r| {
            let mut len = 0;
            while let count @ 1.. = r.body().read(&mut [0; 32 << 10])? {
                len += count;
                time::sleep(ms(100));
            }
            let reply = format!("{len:040}");
            w.set_header("content-length", "40")?;
            for byte in reply.bytes() {
                w.write_all(&[byte])?;
                w.flush()?;
                time::sleep(Duration::from_secs(4));
            }
            Ok(())
        })
    };
    simulated(slow, |client, url| {
        let client = client.response_header_timeout(Duration::from_secs(20));
        let client = client.stall_timeout(Duration::from_secs(5));
        let len = text(client.post(url, "a/b", vec![0; 16 << 20]));
        assert_eq!(len.parse(), Ok(16 << 20));
    });
}

#[test]
fn a_server_that_stops_fails_the_upload_or_a_body_of_declared_length() {
    let stopping = || {
        http::handler_func(|w, r| {
            if r.method() == Method::GET {
                w.set_header("content-length", "2")?;
                w.write_all(b"a")?;
                w.flush()?;
            }
            r.context().done().recv();
            Ok(())
        })
    };
    from_both(move || {
        in_both_versions(stopping, |client, url| {
            let client = client.stall_timeout(ms(30));
            let endless = Body::from_reader(Counted::default(), None);
            let error = client.post(url, "a/b", endless).unwrap_err();
            assert!(error.is_timeout());
            assert!(error.to_string().ends_with("stopped reading the request"));

            let mut response = client.get(url).unwrap();
            for _ in 0..2 {
                assert!(body_error(&mut response).is_timeout());
            }
        });
    });
}

#[test]
fn a_quiet_stream_is_not_a_stall_in_either_direction() {
    from_both(|| {
        let (mock, feed) = (Mock::new(), Chan::new(0));
        let (url, body) = (mock.url.clone(), Body::from_reader(Fed(feed.clone()), 1));
        let client = client().stall_timeout(ms(10));
        let call = spawn(move || text(client.post(&url, "a/b", body)));
        let mut peer = mock.accept();
        peer.head();
        peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        time::sleep(ms(50));
        feed.send("b").unwrap();
        assert_eq!(peer.take(1), b"b");
        peer.send("2\r\nok\r\n0\r\n\r\n");
        assert_eq!(call.join().unwrap(), "ok");
    });
}

#[cfg(feature = "sim")]
#[test]
fn a_get_is_chunked_only_if_its_body_is_not_empty_or_is_late() {
    gonet::sim::run(|| {
        let late = Chan::new(0);
        for (body, is_late, expected) in [
            (Body::from_reader(std::io::empty(), None), false, ""),
            (
                Body::from_reader(&b"b"[..], None),
                false,
                "1\r\nb\r\n0\r\n\r\n",
            ),
            (
                Body::from_reader(Fed(late.clone()), None),
                true,
                "1\r\nc\r\n0\r\n\r\n",
            ),
        ] {
            let mock = Mock::new();
            let request = Request::new(Method::GET, &mock.url, body).unwrap();
            let call = spawn(move || client().send(request));
            let mut peer = mock.accept();
            let head = peer.head();
            assert_eq!(head.contains("chunked"), !expected.is_empty(), "{head}");
            assert!(!head.contains("Content-Length"), "{head}");
            if is_late {
                late.send("c").unwrap();
                late.close();
            }
            assert_eq!(peer.take(expected.len()), expected.as_bytes());
            peer.send(OK);
            assert_eq!(text(call.join().unwrap()), "ok");
        }
    });
}

/// The pipe takes a few bytes at a time, so each write stops in another part of the framing.
#[test]
fn a_request_is_whole_however_its_writes_are_split() {
    from_both(|| {
        for capacity in 1..8 {
            let pipes = gonet::net::PipeListener::new(capacity);
            let server = http::Server::new(http::handler_func(|w, r| {
                let body = std::io::read_to_string(r.body())?;
                Ok(w.write_all(body.as_bytes())?)
            }));
            let (serving, listener) = (server.clone(), pipes.clone());
            spawn(move || serving.serve(listener.into()));
            let client = client().dial(gonet::net::DialFn::new(move |_, _, _| pipes.dial()));
            let pieces = b"several ".chain(&b"small "[..]).chain(&b"pieces"[..]);
            for body in [
                "several small pieces".into(),
                Body::from_reader(pieces, None),
            ] {
                let response = client.post("http://pipe/", "a/b", body);
                assert_eq!(text(response), "several small pieces");
            }
            server.close().unwrap();
        }
    });
}
