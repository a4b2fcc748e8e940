//! `ReverseProxy`, between peers that a test scripts and between real servers.

use std::io::Write;

use gonet::http::{self, Body, Handler, ReverseProxy, StatusCode, httptest};
use gonet::net;
use gonet::sync::Chan;

use super::bodies::{converse, echo};
use super::ending::stalling;
use super::mock::{Mock, OK, Peer, body_error, client, in_both_versions, start_get, text};
use crate::common::{from_both, refusing_port, watchdog};

fn proxy_to(url: &str) -> ReverseProxy {
    ReverseProxy::new(url).unwrap().client(client())
}

fn serve(handler: impl Handler) -> httptest::Server {
    httptest::Server::start(http::Server::new(handler).error_log(|_| ())).unwrap()
}

/// Sends `request` to the server, with each line feed made a CRLF.
fn ask(server: &httptest::Server, request: &str) -> Peer {
    let peer = Peer::new(net::dial("tcp", &server.addr().to_string()).unwrap());
    peer.send(request.replace('\n', "\r\n"));
    peer
}

/// The lines of a head in lower case, sorted, without the `Date`.
fn lines(head: &str) -> Vec<String> {
    let lines = head.lines().map(str::to_lowercase);
    let mut lines = Vec::from_iter(lines.filter(|line| !line.starts_with("date:")));
    lines.sort();
    lines
}

#[test]
fn only_end_to_end_fields_pass_and_forwarded_ones_cannot_be_forged() {
    from_both(|| {
        let mock = Mock::new();
        let front = serve(proxy_to(&mock.url).preserve_host(true));
        let mut user = ask(
            &front,
            "GET /a HTTP/1.1\nHost: site.example\nConnection: Private, X-Forwarded-For\nPrivate: 1\n\
             Keep-Alive: 1\nProxy-Authorization: 1\nProxy-Connection: 1\nTE: gzip, trailers\nUpgrade: chat\n\
             Forwarded: for=x\nX-Forwarded-For: x\nX-Forwarded-Host: x\nX-Forwarded-Proto: x\n\
             Kept: 1\nKept: 2\nCookie: a=1\nCookie: b=2\n\n",
        );
        let mut backend = mock.accept();
        let expected = "GET /a HTTP/1.1\nHost: site.example\nKept: 1\nKept: 2\nCookie: a=1; b=2\nTE: trailers\n\
             X-Forwarded-For: 127.0.0.1\nX-Forwarded-Host: site.example\nX-Forwarded-Proto: http";
        assert_eq!(lines(&backend.head()), lines(expected));

        backend.send(
            "HTTP/1.1 302 Found\r\nLocation: /b\r\nConnection: Private\r\nPrivate: 1\r\nKeep-Alive: 1\r\n\
             Proxy-Authenticate: 1\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 6\r\n\r\n<html>",
        );
        let expected =
            "HTTP/1.1 302 Found\nLocation: /b\nSet-Cookie: a\nSet-Cookie: b\nContent-Length: 6";
        assert_eq!(lines(&user.head()), lines(expected));
        assert_eq!(user.take(6), b"<html>");
    });
}

#[test]
fn the_targets_path_and_query_come_first_and_its_host_is_used() {
    watchdog(|| {
        let backend = serve(http::handler_func(|w, r| {
            Ok(write!(w, "http://{}{}", r.host(), r.uri())?)
        }));
        for (target, asked, expected) in [
            ("", "/", "/"),
            ("/", "//a/../b%2F?x;y", "//a/../b%2F?x;y"),
            ("/base", "/", "/base/"),
            ("/base/", "/a%20b", "/base/a%20b"),
            ("/base?k=v", "/a", "/base/a?k=v"),
            ("?k=v", "/a?x=y", "/a?k=v&x=y"),
        ] {
            let front = serve(proxy_to(&format!("{}{target}", backend.url())));
            let seen = text(front.client().get(&format!("{}{asked}", front.url())));
            assert_eq!(seen, format!("{}{expected}", backend.url()));
        }
        for target in ["/path", "ftp://a.example", "a.example:80"] {
            ReverseProxy::new(target).unwrap_err();
        }
    });
}

#[test]
fn a_request_cannot_choose_another_server() {
    watchdog(|| {
        let mock = Mock::new();
        let dials = super::mock::Dials::to(mock.listener.addr());
        let front = serve(proxy_to("http://target.example").client(client().dial(dials.dial_fn())));
        let _user = ask(
            &front,
            "GET http://other.example/a HTTP/1.1\nHost: other.example\n\n",
        );
        assert!(
            mock.accept()
                .head()
                .starts_with("GET /a HTTP/1.1\nHost: target.example\n")
        );
        assert_eq!(dials.asked.recv().unwrap(), "target.example:80");
        let head = ask(
            &front,
            "CONNECT other.example:80 HTTP/1.1\nHost: other.example\n\n",
        )
        .head();
        assert!(head.starts_with("HTTP/1.1 405"), "{head}");
    });
}

/// Runs `test` through a proxy, with each version of HTTP on each side.
fn in_all_versions<H: Handler>(backend: impl Fn() -> H, test: impl Fn(http::Client, &str)) {
    in_both_versions(backend, |upstream, url| {
        in_both_versions(|| proxy_to(url).client(upstream.clone()), &test);
    });
}

#[test]
fn bodies_and_trailers_stream_both_ways() {
    from_both(|| in_all_versions(|| echo, |client, url| converse(&client, url)));
}

#[test]
fn a_requests_trailers_pass_and_a_head_keeps_its_length() {
    watchdog(|| {
        let backend = http::handler_func(|w, r| {
            let body = std::io::read_to_string(r.body())?;
            Ok(write!(
                w,
                "{body} {:?}",
                r.body().trailers().map(|it| it["sum"].clone())
            )?)
        });
        in_both_versions(
            || backend,
            |upstream, url| {
                let front = serve(proxy_to(url).client(upstream));
                let mut user = ask(
                    &front,
                    "POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\nTrailer: Sum\n\n1\na\n0\nSum: 1\n\n",
                );
                user.head();
                assert_eq!(user.take(11), b"a Some(\"1\")");
                assert_eq!(
                    front.client().head(front.url()).unwrap().content_length(),
                    Some(5)
                );
            },
        );
    });
}

#[test]
fn the_backend_learns_that_the_client_has_left() {
    from_both(|| {
        let events = Chan::new(2);
        in_all_versions(
            || stalling(&events),
            |client, url| {
                for path in ["/head", "/body"] {
                    let (ctx, cancel) = gonet::context::Context::background().with_cancel();
                    let (client, url) = (client.clone(), format!("{url}{path}"));
                    crate::common::spawn(move || ctx.run(|| client.get(&url)?.body().next_chunk()));
                    assert_eq!(events.recv(), Some("waiting"));
                    cancel.cancel();
                    assert_eq!(events.recv(), Some("left"));
                }
            },
        );
    });
}

#[test]
fn a_response_that_is_cut_short_never_looks_whole() {
    from_both(|| {
        let failing = http::handler_func(|w, r| {
            w.write_all(b"part")?;
            w.flush()?;
            r.body().next_chunk()?;
            Err(http::Error::other("the backend fails"))
        });
        in_all_versions(
            || failing,
            |client, url| {
                let feed = Chan::new(0);
                let body = Body::from_reader(super::mock::Fed(feed.clone()), None);
                let mut response = client.post(url, "a/b", body).unwrap();
                assert_eq!(response.body().next_chunk().unwrap().unwrap(), "part");
                feed.close();
                body_error(&mut response);
            },
        );
    });
}

#[test]
fn no_response_is_a_502_that_tells_the_client_nothing() {
    watchdog(|| {
        let port = refusing_port();
        let proxy = proxy_to(&format!("http://{}", port.addr));
        let front = serve(proxy.clone());
        let response = front.client().get(front.url()).unwrap();
        assert_eq!(response.status(), StatusCode::BAD_GATEWAY);
        assert_eq!(text(Ok(response)), "");

        let front = serve(proxy.error_handler(|w, _, error| Ok(write!(w, "{:?}", error.kind())?)));
        assert_eq!(text(front.client().get(front.url())), "ConnectionRefused");

        let backend = serve(http::handler_func(|_, r| r.body().next_chunk().map(drop)));
        let front = serve(http::max_bytes_handler(2, proxy_to(backend.url())));
        let response = front.client().post(front.url(), "a/b", "long").unwrap();
        assert_eq!(response.status(), StatusCode::PAYLOAD_TOO_LARGE);
    });
}

#[test]
fn the_hooks_change_the_request_and_the_response() {
    watchdog(|| {
        let mock = Mock::new();
        let proxy = proxy_to(&mock.url)
            .rewrite(|incoming, outgoing| {
                outgoing
                    .headers_mut()
                    .insert("asked", incoming.uri().path().try_into()?);
                Ok(())
            })
            .modify_response(|r, response| {
                *response.body() = format!("changed for {}", r.uri()).into();
                *response.status_mut() = http::StatusCode::ACCEPTED;
                Ok(())
            });
        let front = serve(proxy);
        let call = start_get(&front.client(), &format!("{}/a", front.url()));
        let mut backend = mock.accept();
        assert!(backend.head().contains("Asked: /a\n"));
        backend.send(OK);
        let response = call.join().unwrap();
        assert_eq!(response.as_ref().unwrap().status(), 202);
        assert_eq!(text(response), "changed for /a");
    });
}

#[test]
fn an_upgrade_is_relayed_with_early_bytes_and_half_closes() {
    from_both(|| {
        let mock = Mock::new();
        let front = serve(proxy_to(&mock.url));
        let mut user = ask(
            &front,
            "GET / HTTP/1.1\nHost: a\nConnection: upgrade\nUpgrade: chat\n\nhello",
        );
        let mut backend = mock.accept();
        assert!(backend.head().contains("Upgrade: chat\n"));
        backend.send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: Chat\r\nKey: 1\r\n\r\nhi");
        let expected =
            "HTTP/1.1 101 Switching Protocols\nConnection: upgrade\nUpgrade: chat\nKey: 1";
        assert_eq!(lines(&user.head()), lines(expected));
        assert_eq!(
            (backend.take(5), user.take(2)),
            (b"hello".into(), b"hi".into())
        );
        user.conn.close_write().unwrap();
        backend.await_close();
        backend.send("bye");
        drop(backend);
        assert_eq!(user.take(3), b"bye");
        user.await_close();
    });
}

#[test]
fn a_switch_to_what_was_not_offered_or_to_h2c_is_a_502() {
    watchdog(|| {
        let mock = Mock::new();
        let front = serve(proxy_to(&mock.url));
        for (offered, chosen) in [("chat", "other"), ("h2c", "h2c")] {
            let mut user = ask(
                &front,
                &format!("GET / HTTP/1.1\nHost: a\nConnection: upgrade\nUpgrade: {offered}\n\n"),
            );
            let mut backend = mock.accept();
            assert!(!backend.head().contains("h2c"));
            backend.send(format!(
                "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: {chosen}\r\n\r\n"
            ));
            assert!(user.head().starts_with("HTTP/1.1 502"));
            backend.await_close();
        }
    });
}

#[test]
fn an_upgrade_outlives_a_context_that_a_half_close_has_ended() {
    watchdog(|| {
        let mock = Mock::new();
        let proxy = proxy_to(&mock.url);
        // The hook ends the context where a quick half-close would: after the response has come.
        let front = serve(http::handler_func(move |w, r| {
            let (ctx, cancel) = r.context().with_cancel();
            r.set_context(&ctx);
            let proxy = proxy.clone().modify_response(move |_, _| {
                cancel.cancel();
                Ok(())
            });
            proxy.serve_http(w, r)
        }));
        let mut user = ask(
            &front,
            "GET / HTTP/1.1\nHost: a\nConnection: upgrade\nUpgrade: chat\n\n",
        );
        let mut backend = mock.accept();
        backend.head();
        backend.send("HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n");
        user.head();
        backend.send("hi");
        assert_eq!(user.take(2), b"hi");
    });
}

#[test]
fn the_target_gets_no_pair_of_the_query_that_a_rewrite_hook_could_misread() {
    watchdog(|| {
        let backend = serve(http::handler_func(|w, r| Ok(write!(w, "{}", r.uri())?)));
        let plain = proxy_to(backend.url());
        let hooked = plain.clone().rewrite(|_, _| Ok(()));
        for (proxy, expected) in [
            (plain, "/a%7Cb?a=1;role=x&b=%ff+'&c=%z"),
            (hooked, "/a%7Cb?b=%ff+'"),
        ] {
            let front = serve(proxy);
            let mut peer = ask(&front, "GET /a|b?a=1;role=x&b=%ff+'&c=%z HTTP/1.0\n\n");
            peer.head();
            assert_eq!(std::io::read_to_string(peer.reader).unwrap(), expected);
        }
    });
}
