//! Forms, replies, middleware and the recorder, which need no server.

use std::convert::Infallible;
use std::future::{Ready, poll_fn, ready};
use std::io::{ErrorKind, Read, Write, read_to_string};
use std::task::{Context, Poll};

use gonet::http::httptest::ResponseRecorder;
use gonet::http::{self, Body, Handler, MaxBytesError, Method, Request, StatusCode, Values};
use tower_service::Service;

use super::support::{echo, for_both, hello, reports, serve_handler};
use crate::common::{HOUR, ms, watchdog};

fn record(handler: &impl Handler, url: &str) -> ResponseRecorder {
    let mut w = ResponseRecorder::new();
    let mut r = Request::new(Method::GET, url, "sent").unwrap();
    handler.serve_http(&mut w, &mut r).unwrap();
    w
}

fn form(body: impl Into<Body>) -> Request {
    let mut r = Request::new(Method::POST, "/?a=query&b=%E2%9C%93", body).unwrap();
    let content_type = "Application/X-WWW-Form-Urlencoded; charset=utf-8";
    r.headers_mut()
        .insert("content-type", content_type.parse().unwrap());
    r
}

#[test]
fn the_form_in_the_body_comes_before_the_query() {
    let mut r = form("a=in+body&empty");
    assert_eq!(r.form_value("a").unwrap().unwrap(), "in body");
    assert_eq!(r.form_value("b").unwrap().unwrap(), "✓");
    assert_eq!(r.form_value("empty").unwrap().unwrap(), "");
    assert_eq!(r.form_value("absent").unwrap(), None);
    assert!(r.form().unwrap().get_all("a").eq(["in body", "query"]));
    assert_eq!(r.post_form().unwrap().get("b"), None);

    let mut other = Request::new(Method::POST, "/", "a=1").unwrap();
    assert_eq!(other.form().unwrap(), Values::default());
    assert_eq!(other.body().remaining(), Some(3));
}

#[test]
fn a_form_has_limits_and_keeps_failing_beyond_them() {
    let mut endless = form(Body::from_reader(std::io::repeat(b'a'), None));
    for _ in 0..2 {
        let error = endless.form().unwrap_err();
        assert_eq!(
            error.downcast_ref::<MaxBytesError>().unwrap().limit,
            10 << 20
        );
    }
    assert!(form("a&".repeat(10_000)).post_form().is_ok());
    assert!(form("a&".repeat(10_001)).post_form().is_err());
}

#[test]
fn a_body_from_a_reader_has_exactly_its_length() {
    let body = |len| read_to_string(Body::from_reader(&b"12345"[..], len));
    assert_eq!(body(None).unwrap(), "12345");
    assert_eq!(body(Some(3)).unwrap(), "123");
    assert_eq!(body(Some(6)).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_limited_body_gives_all_that_it_may_before_it_fails() {
    let mut r = form(Body::from_reader(&b"12345"[..], None));
    r.limit_body(3);
    let mut read = Vec::new();
    assert!(r.body().read_to_end(&mut read).is_err());
    assert_eq!(read, b"123");
}

#[test]
fn a_redirect_is_resolved_and_its_text_stays_text() {
    for (url, location) in [
        ("c", "/a/c"),
        ("../c/?q=..//", "/c/?q=..//"),
        ("?q", "/a/?q"),
        ("/x/./y//z/..", "/x/y"),
        ("///elsewhere", "/elsewhere"),
        ("./\\elsewhere", "/a/%5Celsewhere"),
        ("https://elsewhere/a/../b", "https://elsewhere/a/../b"),
        ("/é\r\nSet-Cookie: a", "/%C3%A9%0D%0ASet-Cookie: a"),
        ("/\"><script>", "/\"><script>"),
    ] {
        let handler = http::handler_func(move |w, r| http::redirect(w, r, url, StatusCode::FOUND));
        let w = record(&handler, "/a/b");
        assert_eq!(w.headers()["location"], location);
        assert_eq!(w.body().iter().filter(|&&byte| byte == b'<').count(), 2);
    }
}

#[test]
fn an_error_page_is_plain_text() {
    let handler = http::handler_func(|w, _| {
        w.headers_mut().insert("content-length", 1.into());
        http::error(w, "<script>", StatusCode::BAD_REQUEST)
    });
    let response = record(&handler, "/").result().unwrap();
    assert_eq!(
        response.headers()["content-type"],
        "text/plain; charset=utf-8"
    );
    assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    assert_eq!(read_to_string(response.into_body()).unwrap(), "<script>\n");
}

#[test]
fn content_types_are_detected() {
    for (data, expected) in [
        (&b" \n<!doctype html>"[..], "text/html; charset=utf-8"),
        (b"<bold>", "text/plain; charset=utf-8"),
        (b"<?xml version", "text/xml; charset=utf-8"),
        (b"\x89PNG\r\n\x1a\n", "image/png"),
        (b"RIFF1234WAVE", "audio/wave"),
        (b"RIFF", "text/plain; charset=utf-8"),
        (b"\0\0\0\x14ftypisom\0\0\0\0mp41", "video/mp4"),
        (b"\x01\x02", "application/octet-stream"),
    ] {
        assert_eq!(http::detect_content_type(data), expected, "{data:?}");
    }
}

#[test]
fn a_recorder_keeps_all_that_is_written() {
    let handler = http::handler_func(|w, _| {
        w.write_all(&[b'x'; 100_000])?;
        w.flush()?;
        w.headers_mut().insert("x-late", 1.into());
        w.trailers_mut().insert("x-sum", 7.into());
        Ok(())
    });
    let w = record(&handler, "/");
    assert!(w.flushed() && !record(&hello, "/").flushed());
    assert_eq!((w.body().len(), w.bytes_written()), (100_000, 100_000));
    let response = w.result().unwrap();
    assert!(!response.headers().contains_key("x-late"));
    assert_eq!(response.body().trailers().unwrap()["x-sum"], "7");
}

#[test]
fn a_prefix_is_stripped_or_not_found() {
    let show = http::handler_func(|w, r| Ok(write!(w, "{}", r.uri())?));
    for (prefix, url, seen) in [
        ("/api", "/api/a%2Fb?q", "/a%2Fb?q"),
        ("/api/", "http://test/api/a", "http://test/a"),
        ("/api", "/api", "/"),
        ("/a b", "/%61%20b/c", "/c"),
        ("/api/", "/api%2Fa", "404 page not found\n"),
        ("/api", "/other", "404 page not found\n"),
    ] {
        assert_eq!(
            record(&http::strip_prefix(prefix, show), url).body(),
            seen.as_bytes()
        );
    }
}

#[test]
fn the_timeout_handler_passes_on_what_comes_in_time() {
    watchdog(|| {
        let inner = http::handler_func(|w, r| {
            assert!(r.context().deadline().is_some());
            w.headers_mut().insert("x-inner", 1.into());
            w.write_header(StatusCode::CREATED);
            echo(w, r)
        });
        let w = record(&http::timeout_handler(HOUR, "too slow", inner), "/");
        assert_eq!((w.status().as_u16(), w.body()), (201, &b"sent"[..]));
        assert_eq!(w.headers()["x-inner"], "1");

        let panicking = http::handler_func(|_, _| panic!("the inner handler"));
        let server = serve_handler(http::timeout_handler(HOUR, "too slow", panicking));
        assert!(
            server
                .exchange("GET / HTTP/1.0\r\n\r\n")
                .starts_with("HTTP/1.0 500 ")
        );
    });
}

#[test]
fn the_timeout_handler_answers_without_waiting_for_a_slow_handler() {
    for_both(|protocol| {
        let ((report, seen), (go_on, wait)) = (reports(), reports::<()>());
        let slow = http::handler_func(move |w, r| {
            // On a loaded machine, even this write may be too late.
            let _ = w.write_all(b"discarded");
            wait.recv();
            let has_expired = r.context().err().unwrap().is_timeout();
            let late = hello(w, r).unwrap_err();
            report.send(has_expired && late.is_timeout()).unwrap();
            Ok(())
        });
        let server = serve_handler(http::timeout_handler(ms(10), "too slow", slow));
        assert_eq!(
            server.get(protocol, "/").response(),
            (503, "too slow\n".into())
        );
        go_on.close();
        assert_eq!(seen.recv(), Some(true));
    });
}

/// Replies with the request's own body, as a stream.
#[derive(Clone)]
struct Echo;

impl Service<::http::Request<Body>> for Echo {
    type Response = ::http::Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: ::http::Request<Body>) -> Self::Future {
        assert!(request.extensions().get::<std::net::SocketAddr>().is_some());
        let response = ::http::Response::builder().status(202);
        ready(Ok(response.body(request.into_body()).unwrap()))
    }
}

#[test]
fn a_tower_service_streams_both_ways() {
    for_both(|protocol| {
        let server = serve_handler(http::service_handler(async |request| {
            let mut service = Echo;
            poll_fn(|cx| service.poll_ready(cx)).await?;
            service.call(request).await
        }));
        let mut call = server.connect(protocol).request("POST", "/", &[]);
        let head = call.head();
        assert_eq!(
            (head.status.as_u16(), head.field("content-type")),
            (202, None)
        );
        call.send(b"ping");
        assert_eq!(call.chunk().unwrap().unwrap(), b"ping");
        call.finish(Some(("x-sum", "4")));
        assert_eq!(call.body().unwrap(), "");
        assert_eq!(call.trailers["x-sum"], "4");
    });
}

#[test]
fn a_services_body_is_dropped_if_its_status_allows_none() {
    for_both(|protocol| {
        let server = serve_handler(http::service_handler(async |request| {
            let response = ::http::Response::builder().status(&request.uri().path()[1..]);
            response.body(String::from("null"))
        }));
        let mut peer = server.connect(protocol);
        for status in [204, 304] {
            let head = peer.get(&format!("/{status}")).head();
            assert_eq!(head.status, status);
            assert_eq!(head.field("content-length"), None);
        }
        assert_eq!(peer.get("/200").response(), (200, "null".into()));
    });
}

#[test]
fn middleware_passes_on_a_value_and_the_address_behind_a_proxy() {
    let inner = http::handler_func(|w, r| {
        let user = r.extensions().get::<&str>().unwrap();
        Ok(write!(w, "{user} at {}", r.remote_addr())?)
    });
    let outer = http::handler_func(move |w, r| {
        r.extensions_mut().insert("admin");
        r.set_remote_addr(gonet::net::Addr::Tcp(([192, 0, 2, 1], 80).into()));
        inner.serve_http(w, r)
    });
    assert_eq!(record(&outer, "/").body(), b"admin at 192.0.2.1:80");
}
