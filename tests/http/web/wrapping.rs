//! Middleware that wraps the response, `gzip_handler`, and what an access log sees.

use std::io::{self, Cursor, Read, Write};
use std::time::Duration;

use flate2::read::GzDecoder;
use gonet::http::httptest::{self, ResponseRecorder};
use gonet::http::{self, Handler, Method, Request, ResponseWrapper, ResponseWriter, StatusCode};
use gonet::sync::Chan;
use gonet::{net, time};

use super::{Fields, call, request, text};
use crate::common::watchdog;

const GZIP: (&str, &str) = ("accept-encoding", "br, gzip");

/// Changes every part of a response.
struct Editor;

impl ResponseWrapper for Editor {
    fn write_header(&mut self, w: &mut ResponseWriter, status: StatusCode) -> http::Result<()> {
        w.set_header("x-was", status.as_str())?;
        w.write_header(if status == 200 {
            StatusCode::CREATED
        } else {
            status
        });
        Ok(())
    }

    fn write(&mut self, w: &mut ResponseWriter, data: &[u8]) -> http::Result<()> {
        Ok(w.write_all(&data.to_ascii_uppercase())?)
    }

    fn finish(&mut self, w: &mut ResponseWriter) -> http::Result<()> {
        Ok(w.write_all(b"!")?)
    }
}

/// `next` inside two wrappers.
fn wrapped(
    next: impl Fn(&mut ResponseWriter, &mut Request) -> http::Result<()> + Send + Sync + 'static,
) -> impl Handler {
    http::gzip_handler(http::handler_func(move |w, r| {
        w.wrap(Editor, |w| next(w, r))
    }))
}

fn page() -> String {
    "<p>some text</p>".repeat(5000)
}

fn serve_page(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    w.set_header("etag", r#""v1""#)?;
    w.set_header("vary", "Cookie")?;
    http::serve_content(w, r, "page.html", None, Cursor::new(page()))
}

fn gunzip(body: &[u8]) -> String {
    io::read_to_string(GzDecoder::new(body)).unwrap()
}

#[test]
fn a_wrapper_changes_the_status_the_header_and_the_body_and_keeps_the_trailers() {
    let handler = wrapped(|w, _| {
        w.write_header(StatusCode::EARLY_HINTS);
        w.set_header("trailer", "x-late")?;
        w.set_header("x-late", "early")?;
        w.write_all(b"<html>")?;
        w.trailers_mut().insert("x-sum", 7.into());
        w.set_header("x-late", "late")
    });
    let w = call(&handler, "/", &[GZIP]);
    assert_eq!(text(&w), "<HTML>!");
    let response = w.result().unwrap();
    assert_eq!(response.status(), 201);
    assert_eq!(response.headers()["x-was"], "200");
    assert_eq!(
        response.headers()["content-type"],
        "text/html; charset=utf-8"
    );
    let trailers = response.body().trailers().unwrap();
    assert_eq!(trailers["x-sum"], "7");
    assert!(trailers.get_all("x-late").iter().eq(["late"]));
}

#[test]
fn a_flush_reaches_the_client_through_wrappers_and_gzip() {
    watchdog(|| {
        let seen = Chan::new(0);
        let report = seen.clone();
        let server = httptest::Server::new(wrapped(move |w, r| {
            w.set_header("content-type", r.query_value("type").unwrap().as_bytes())?;
            for event in ["one\n", "two\n"] {
                w.write_all(event.as_bytes())?;
                w.flush()?;
                seen.recv();
            }
            Ok(())
        }))
        .unwrap();
        for (content_type, is_gzip) in [("text/event-stream", false), ("text/plain", true)] {
            let url = format!("{}/?type={content_type}", server.url());
            let response = server.client().send(request(&url, &[GZIP])).unwrap();
            assert_eq!(response.headers().contains_key("content-encoding"), is_gzip);
            let mut decoder = flate2::write::GzDecoder::new(Vec::new());
            let (mut body, mut plain) = (response.into_body(), Vec::new());
            for expected in ["ONE\n", "ONE\nTWO\n"] {
                while plain != expected.as_bytes() {
                    let chunk = body.next_chunk().unwrap().unwrap();
                    if is_gzip {
                        decoder.write_all(&chunk).unwrap();
                        decoder.flush().unwrap();
                        plain.append(decoder.get_mut());
                    } else {
                        plain.extend(chunk);
                    }
                }
                report.send(()).unwrap();
            }
            io::copy(&mut body, &mut io::sink()).unwrap();
        }
    });
}

#[test]
fn deadlines_and_a_hijack_pass_through_wrappers() {
    watchdog(|| {
        let server = httptest::Server::new(wrapped(|w, r| {
            w.set_read_deadline(time::from_now(Duration::from_millis(1)))?;
            assert!(r.body().next_chunk().unwrap_err().is_timeout());
            if r.uri().path() == "/switch" {
                w.write_header(StatusCode::SWITCHING_PROTOCOLS);
            }
            w.hijack()?.write(b"raw")?;
            assert!(w.write_all(b"late").is_err());
            Ok(())
        }))
        .unwrap();
        for (path, start) in [("/switch", "HTTP/1.1 101"), ("/", "raw")] {
            let conn = net::dial("tcp", server.url().trim_start_matches("http://")).unwrap();
            let head = format!("POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n");
            conn.write(head.as_bytes()).unwrap();
            let reply = io::read_to_string(conn).unwrap();
            assert!(
                reply.starts_with(start) && reply.ends_with("raw"),
                "{reply}"
            );
        }
    });
}

#[test]
fn a_failure_goes_past_wrappers_to_the_middleware_outside() {
    let handler = wrapped(|w, r| {
        w.set_header("x-id", "1")?;
        match r.uri().path() {
            "/reply" => http::error(w, "no", StatusCode::CONFLICT)?,
            "/panic" => panic!("the handler"),
            _ => w.write_all(b"half")?,
        }
        Err(http::Error::other("why"))
    });
    for (path, status, body) in [("/", 500, ""), ("/reply", 409, "NO\n!")] {
        let mut w = ResponseRecorder::new();
        let served = handler.serve_http(&mut w, &mut request(path, &[GZIP]));
        assert_eq!((w.status_after(&served).as_u16(), text(&w)), (status, body));
        assert_eq!(w.header("x-id"), Some("1"));
    }

    let (mut w, mut r) = (ResponseRecorder::new(), request("/panic", &[]));
    let served = handler.serve_http(&mut w, &mut r);
    assert_eq!(w.header("x-id"), Some("1"));
    assert_eq!(w.status_after(&served), 500);
    assert_eq!(served.unwrap_err().to_string(), "panic: the handler");
}

#[test]
fn a_log_inside_gzip_sees_the_500_that_replaces_a_compressed_start() {
    watchdog(|| {
        let logged = Chan::new(1);
        let log = logged.clone();
        let handler = http::gzip_handler(http::handler_func(move |w, _| {
            w.write_all(page().as_bytes())?;
            let served = Err(http::Error::other("why"));
            log.send(w.status_after(&served)).unwrap();
            served
        }));
        let server = httptest::Server::start(http::Server::new(handler).error_log(|_| ())).unwrap();
        let response = server.client().get(server.url()).unwrap();
        assert_eq!(response.status(), 500);
        assert_eq!(logged.recv(), Some(response.status()));
    });
}

#[test]
fn middleware_around_a_mux_sees_the_panic_of_any_handler_as_an_error() {
    struct Panicking;
    impl Handler for Panicking {
        fn serve_http(&self, _: &mut ResponseWriter, _: &mut http::Request) -> http::Result<()> {
            panic!("the handler")
        }
    }
    let mut mux = http::ServeMux::new();
    mux.handle("/", Panicking);
    let mut w = ResponseRecorder::new();
    let served = mux.serve_http(&mut w, &mut request("/", &[]));
    assert_eq!(w.status_after(&served), 500);
    assert!(served.unwrap_err().is_panic());
    assert!(!http::Error::other("panic: the handler").is_panic());
}

#[test]
fn only_a_safe_request_may_come_from_another_site() {
    let handler = http::cross_origin_handler(&["https://app.test"], http::not_found);
    for (method, site, origin, status) in [
        ("POST", "", "", 404),
        ("POST", "same-origin", "https://a.test", 404),
        ("POST", "none", "", 404),
        ("POST", "same-site", "https://b.a.test", 403),
        ("POST", "cross-site", "", 403),
        ("POST", "cross-site", "http://a.test", 403),
        ("POST", "cross-site", "https://app.test", 404),
        ("DELETE", "", "https://a.test", 404),
        ("DELETE", "", "https://a.test:444", 403),
        ("DELETE", "", "https://app.test.b.test", 403),
        ("PUT", "", "null", 403),
        ("GET", "cross-site", "https://b.test", 404),
    ] {
        let fields = [("sec-fetch-site", site), ("origin", origin)];
        let (mut w, mut r) = (ResponseRecorder::new(), request("http://a.test/", &fields));
        *r.method_mut() = method.parse().unwrap();
        handler.serve_http(&mut w, &mut r).unwrap();
        assert_eq!(w.status(), status, "{method} {site} {origin}");
    }
}

#[test]
fn a_stream_that_fails_inside_gzip_is_never_taken_for_whole() {
    watchdog(|| {
        let server = httptest::Server::new(wrapped(|w, _| {
            w.write_all(page().as_bytes())?;
            w.flush()?;
            Err(StatusCode::GONE.into())
        }))
        .unwrap();
        let mut response = server.client().get(server.url()).unwrap();
        response.body().read_to_end(&mut Vec::new()).unwrap_err();
    });
}

#[test]
fn gzip_is_used_only_where_it_is_accepted_and_of_use() {
    let is_gzip = |accepted: &str, fields: Fields<'static>, len: usize| {
        let handler = http::gzip_handler(http::handler_func(move |w, _| {
            for (name, value) in fields {
                w.set_header(*name, value)?;
            }
            Ok(w.write_all(&page().as_bytes()[..len])?)
        }));
        let w = call(&handler, "/", &[("accept-encoding", accepted)]);
        assert_eq!(w.header("vary"), Some("Accept-Encoding"));
        let is_gzip = w.header("content-encoding") == Some("gzip");
        let body = if is_gzip {
            gunzip(w.body())
        } else {
            text(&w).into()
        };
        assert!(body == page()[..len]);
        is_gzip
    };
    for accepted in ["gzip", "br, GZIP ; q=0.5", "*"] {
        assert!(is_gzip(accepted, &[], 80_000), "{accepted}");
    }
    for refused in ["", "identity", "gzip;q=0.000", "*, gzip;q=0", "gzipped"] {
        assert!(!is_gzip(refused, &[], 80_000), "{refused}");
    }
    assert!(is_gzip(
        "gzip",
        &[("content-type", "application/ld+json")],
        1024
    ));
    assert!(!is_gzip("gzip", &[], 1023));
    assert!(!is_gzip("gzip", &[], 0));
    assert!(!is_gzip("gzip", &[("content-type", "image/png")], 2000));
    assert!(!is_gzip("gzip", &[("content-encoding", "br")], 2000));
    assert!(!is_gzip(
        "gzip",
        &[("cache-control", "public, no-transform")],
        2000
    ));
}

#[test]
fn ranges_and_etags_stay_right_under_gzip() {
    let handler = http::gzip_handler(serve_page);
    let (plain, marked) = (r#""v1""#, r#""v1+gzip""#);
    let w = call(&handler, "/", &[GZIP]);
    assert!(gunzip(w.body()) == page());
    assert_eq!(w.header("accept-ranges"), None);
    assert!(
        w.headers()
            .get_all("vary")
            .iter()
            .eq(["Cookie", "Accept-Encoding"])
    );

    let range = ("range", "bytes=0-1999");
    let cases: [(Fields, u16, &str); 7] = [
        (&[], 200, plain),
        (&[GZIP, ("if-none-match", marked)], 304, marked),
        (&[GZIP, ("if-none-match", plain)], 304, plain),
        (&[("if-none-match", marked)], 200, plain),
        (&[GZIP, ("if-match", marked)], 200, marked),
        (&[GZIP, range], 206, plain),
        (&[GZIP, range, ("if-range", marked)], 200, marked),
    ];
    for (fields, status, etag) in cases {
        let w = call(&handler, "/", fields);
        assert_eq!(
            (w.status().as_u16(), w.header("etag")),
            (status, Some(etag))
        );
        let is_gzip = status == 200 && etag == marked;
        assert_eq!(
            w.header("content-encoding").is_some(),
            is_gzip,
            "{fields:?}"
        );
    }
}

#[test]
fn head_has_the_fields_of_get_under_gzip() {
    watchdog(|| {
        let server = httptest::Server::new(http::gzip_handler(serve_page)).unwrap();
        let mut r = request(server.url(), &[GZIP]);
        *r.method_mut() = Method::HEAD;
        let response = server.client().send(r).unwrap();
        assert_eq!(response.headers()["content-encoding"], "gzip");
        assert_eq!(response.content_length(), None);
    });
}

#[cfg(feature = "tracing")]
#[test]
fn timeout_handler_carries_the_span() {
    let handler = http::handler_func(|w, _| {
        gonet::runtime::gosched();
        let span = tracing::Span::current();
        Ok(write!(
            w,
            "{}",
            span.metadata().map_or("none", |it| it.name())
        )?)
    });
    let handler = http::timeout_handler(Duration::from_secs(3600), "", handler);
    tracing::subscriber::with_default(tracing_subscriber::registry(), || {
        let _span = tracing::info_span!("request").entered();
        assert_eq!(text(&call(&handler, "/", &[])), "request");
    });
}
