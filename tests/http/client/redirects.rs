//! Go's rules for redirects. Every host name here is dialled to one server on loopback.

use std::io::Write;

use gonet::http::{self, Body, Client, Method, Request, StatusCode, header, httptest};

use super::mock::{Dials, client, text};
use crate::common::{LATE, watchdog};

/// Redirects as the query says, or else describes the request.
pub(super) fn redirecting(w: &mut http::ResponseWriter, r: &mut Request) -> http::Result<()> {
    let body = std::io::read_to_string(r.body())?;
    if let Some(to) = r.query_value("to") {
        w.headers_mut()
            .insert(header::LOCATION, to.as_bytes().try_into()?);
        w.write_header(
            r.query_value("status")
                .map_or(StatusCode::FOUND, |it| it.parse().unwrap()),
        );
        return Ok(write!(w, "moved")?);
    }
    w.headers_mut()
        .insert("method", r.method().as_str().try_into()?);
    write!(w, "{}{} {body}", r.host(), r.uri().path())?;
    for name in [
        "authorization",
        "cookie",
        "content-type",
        "other",
        "referer",
    ] {
        if let Some(value) = r.headers().get(name) {
            write!(w, " {name}={}", value.to_str()?)?;
        }
    }
    Ok(())
}

/// A URL on `base` that redirects to `to`.
pub(super) fn via(base: &str, to: &str) -> String {
    format!(
        "{base}/dir/from?{}",
        http::Values::from_iter([("to", to)]).encode()
    )
}

fn with_client(test: impl FnOnce(Client, Dials) + Send + 'static) {
    watchdog(|| {
        let server = httptest::Server::new(redirecting).unwrap();
        let dials = Dials::to(server.addr());
        test(client().dial(dials.dial_fn()), dials);
    });
}

fn request(method: Method, url: &str, body: Body, fields: &[(&'static str, &str)]) -> Request {
    let mut request = Request::new(method, url, body).unwrap();
    for (name, value) in fields.iter().chain(&[("referer", "r")]) {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    request
}

#[test]
fn the_status_decides_the_method_and_the_body() {
    with_client(|client, dials| {
        for status in [301, 302, 303, 307, 308] {
            for method in [Method::GET, Method::HEAD, Method::POST, Method::DELETE] {
                let url = format!("http://a.example/?status={status}&to=/end");
                let sent = request(
                    method.clone(),
                    &url,
                    "data".into(),
                    &[("content-type", "a/b")],
                );
                let response = client.send(sent).unwrap();
                let (expected, rest) = match (status, &method) {
                    (_, &Method::HEAD) => ("HEAD", ""),
                    (307 | 308, _) => (
                        method.as_str(),
                        "a.example/end data content-type=a/b referer=r",
                    ),
                    _ => ("GET", "a.example/end  referer=r"),
                };
                assert_eq!(response.headers()["method"], expected);
                assert_eq!(response.uri(), "http://a.example/end");
                assert_eq!(text(Ok(response)), rest, "{method} {status}");
            }
        }
        assert_eq!(dials.asked.len(), 1);
    });
}

#[test]
fn a_redirect_that_cannot_be_followed_is_the_response() {
    with_client(|client, _| {
        for (query, status) in [
            ("status=307&to=/end", 307),
            ("to=", 302),
            ("status=300&to=/end", 300),
            ("status=303&to=/end", 200),
        ] {
            let body = Body::from_reader(&b"data"[..], None);
            let response = client.post(&format!("http://a.example/?{query}"), "a/b", body);
            assert_eq!(response.unwrap().status(), status, "{query}");
        }
    });
}

#[test]
fn a_location_is_resolved_against_the_last_url() {
    with_client(|client, _| {
        for (location, expected) in [
            ("end", "http://a.example/dir/end"),
            ("../end?q=1#part", "http://a.example/end?q=1"),
            ("/f?n=UTF-8''a.txt", "http://a.example/f?n=UTF-8''a.txt"),
            ("\\\\b.example", "http://a.example/dir/%5C%5Cb.example"),
            ("//bücher.example", "http://xn--bcher-kva.example/"),
            ("?q", "http://a.example/dir/from?q"),
            ("//b.example:81", "http://b.example:81/"),
            ("/a b/é", "http://a.example/a%20b/%C3%A9"),
        ] {
            assert_eq!(
                client
                    .get(&via("http://a.example", location))
                    .unwrap()
                    .uri(),
                expected
            );
        }
        for (location, reason) in [
            (
                "http://[::1",
                "failed to parse Location header \"http://[::1\"",
            ),
            ("http:///b.example/", "no Host in request URL"),
            ("file:///a", "unsupported protocol scheme \"file\""),
            ("ftp://b.example/", "unsupported protocol scheme \"ftp\""),
        ] {
            let error = client.get(&via("http://a.example", location)).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
    });
}

#[test]
fn credentials_go_only_to_the_first_host_and_the_names_under_it() {
    with_client(|client, _| {
        let fields = [("authorization", "a"), ("cookie", "c"), ("other", "o")];
        for (to, is_trusted) in [
            ("http://a.example:81/", true),
            ("http://A.example/", true),
            ("http://sub.a.example/", true),
            ("http://nota.example/", false),
            ("http://example/", false),
            ("http://a.example.b.example/", false),
            (&via("http://b.example", "http://a.example/"), false),
        ] {
            let url = via("http://a.example", to);
            let seen = text(client.send(request(Method::GET, &url, Body::empty(), &fields)));
            assert!(seen.contains("other=o"));
            let kept = [seen.contains("authorization=a"), seen.contains("cookie=c")];
            assert_eq!(kept, [is_trusted; 2], "{to}");
        }
    });
}

#[test]
fn the_referer_is_the_last_url_without_its_credentials() {
    with_client(|client, _| {
        let seen = text(client.get(&via("http://user:secret@a.example", "http://b.example/")));
        assert_eq!(
            seen,
            format!(
                "b.example/  referer={}",
                via("http://a.example", "http://b.example/")
            )
        );
        let seen = text(client.get(&via("http://a.example", &via("http://b.example", "/"))));
        assert!(
            seen.ends_with(&format!("referer={}", via("http://b.example", "/"))),
            "{seen}"
        );
    });
}

#[test]
fn a_host_field_follows_only_a_relative_redirect() {
    with_client(|client, _| {
        for (to, host) in [
            ("/", "own.example/"),
            ("http://a.example/", "a.example/"),
            ("//b.example/", "b.example/"),
        ] {
            let url = via("http://a.example", to);
            let seen = text(client.send(request(
                Method::GET,
                &url,
                Body::empty(),
                &[("host", "own.example")],
            )));
            assert!(seen.starts_with(host), "{seen}");
        }
    });
}

#[test]
fn the_tenth_redirect_is_an_error() {
    with_client(|client, _| {
        let chain = |len| (0..len).fold("/".to_owned(), |to, _| via("", &to));
        assert_eq!(
            client
                .get(&format!("http://a.example{}", chain(9)))
                .unwrap()
                .status(),
            200
        );
        let error = client
            .get(&format!("http://a.example{}", chain(10)))
            .unwrap_err();
        assert!(
            error.to_string().ends_with("stopped after 10 redirects"),
            "{error}"
        );
    });
}

#[test]
fn a_check_can_change_stop_or_fail_a_redirect() {
    with_client(|client, _| {
        let client = client.timeout(LATE).check_redirect(|next, via| {
            assert!(next.context().deadline().is_some());
            assert_eq!(via.len(), 1);
            assert_eq!(via[0].path(), "/dir/from");
            next.headers_mut().insert("other", "added".try_into()?);
            match next.uri().path() {
                "/fail" => Err(http::Error::other("not there")),
                path => Ok(path != "/stop"),
            }
        });
        let get = |to| client.get(&via("http://a.example", to));
        assert!(text(get("/end")).contains("other=added"));
        assert_eq!(text(get("/stop")), "moved");
        assert_eq!(
            get("/fail").unwrap_err().to_string(),
            "Get \"http://a.example/fail\": not there"
        );
    });
}
