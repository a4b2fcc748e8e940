//! What goes into a request, and what comes out of a response.

use std::io::{ErrorKind, Write};

use gonet::http::{self, Body, Method, Request, StatusCode, Values, Version, header, httptest};
use gonet::net::{self, DialFn, Dialer, PipeListener};

use super::mock::{Dials, Mock, OK, client, in_both_versions, text};
use crate::common::{from_both, refusing_port, spawn};

/// The head that `request` is sent with, and the address that is dialled for it.
fn sent(request: Request) -> (String, String) {
    sent_by(client(), request)
}

fn sent_by(client: http::Client, request: Request) -> (String, String) {
    let mock = Mock::new();
    let dials = Dials::to(mock.listener.addr());
    let client = client.dial(dials.dial_fn());
    let call = spawn(move || client.send(request));
    let mut peer = mock.accept();
    let head = peer.head();
    peer.send(OK);
    call.join().unwrap().unwrap();
    (
        head.replace(env!("CARGO_PKG_VERSION"), "V"),
        dials.asked.recv().unwrap(),
    )
}

fn request(method: Method, url: &str, fields: &[(&'static str, &str)]) -> Request {
    let mut request = Request::new(method, url, "").unwrap();
    for (name, value) in fields {
        request
            .headers_mut()
            .append(*name, value.as_bytes().try_into().unwrap());
    }
    request
}

#[test]
fn a_get_has_the_fields_that_gos_has() {
    from_both(|| {
        let (head, dialled) = sent(request(Method::GET, "http://a.example/p%20q?x=1#part", &[]));
        let expected = "GET /p%20q?x=1 HTTP/1.1\nHost: a.example\nUser-Agent: gonet/V\nAccept-Encoding: gzip\n";
        assert_eq!((&*head, &*dialled), (expected, "a.example:80"));
    });
}

#[test]
fn urls_give_their_target_host_and_address() {
    from_both(|| {
        for (url, target, host, address) in [
            ("http://a.example", "/", "a.example", "a.example:80"),
            ("http://a.example?q", "/?q", "a.example", "a.example:80"),
            ("HTTP://a.example:/", "/", "a.example", "a.example:80"),
            (
                "http://a.example:81//b/../c",
                "//b/../c",
                "a.example:81",
                "a.example:81",
            ),
            (
                "http://[fe80::1%25lo]/",
                "/",
                "[fe80::1]",
                "[fe80::1%lo]:80",
            ),
            (
                "http://0x7f.1/b/x/../my k",
                "/b/x/../my%20k",
                "0x7f.1",
                "0x7f.1:80",
            ),
            ("http://h/\\|{}?'|{}", "/%5C%7C%7B%7D?'|{}", "h", "h:80"),
            ("http://[::1]:81/", "/", "[::1]:81", "[::1]:81"),
            (
                "http://[fe80::1%25lo]:81/",
                "/",
                "[fe80::1]:81",
                "[fe80::1%lo]:81",
            ),
            (
                "http://a.example/b c/é?d e",
                "/b%20c/%C3%A9?d%20e",
                "a.example",
                "a.example:80",
            ),
            (
                "http://bücher.example/",
                "/",
                "xn--bcher-kva.example",
                "xn--bcher-kva.example:80",
            ),
        ] {
            let (head, dialled) = sent(request(Method::GET, url, &[]));
            assert!(
                head.starts_with(&format!("GET {target} HTTP/1.1\nHost: {host}\n")),
                "{url}: {head}"
            );
            assert_eq!(dialled, address);
        }
    });
}

#[test]
fn the_callers_fields_outrank_the_defaults_but_not_the_framing() {
    from_both(|| {
        let fields = [
            ("host", "b.example"),
            ("user-agent", ""),
            ("accept-encoding", "br"),
            ("content-length", "9"),
            ("transfer-encoding", "chunked"),
        ];
        let (head, dialled) = sent(request(Method::POST, "http://a.example/", &fields));
        assert_eq!(
            head,
            "POST / HTTP/1.1\nHost: b.example\nAccept-Encoding: br\nContent-Length: 0\n"
        );
        assert_eq!(dialled, "a.example:80");
    });
}

#[test]
fn credentials_in_the_url_are_sent_as_a_field_and_hidden_in_errors() {
    from_both(|| {
        let url = "http://us%40er:s%3Acret@a.example/";
        let (head, _) = sent(request(Method::GET, url, &[]));
        assert!(head.contains("Host: a.example\n"), "{head}");
        assert!(
            head.contains("Authorization: Basic dXNAZXI6czpjcmV0\n"),
            "{head}"
        );
        let (head, _) = sent(request(Method::GET, url, &[("authorization", "Bearer t")]));
        assert!(
            head.contains("Bearer t") && !head.contains("Basic"),
            "{head}"
        );

        let port = refusing_port();
        let client = client().dial(Dials::to(port.addr).dial_fn());
        let error = client.get(url).unwrap_err();
        let expected = "Get \"http://us%40er:***@a.example/\": dial tcp ";
        assert!(error.to_string().starts_with(expected), "{error}");
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_bad_url_is_refused_by_name_and_never_dialled() {
    let client = client().dial(DialFn::new(|_, _, address| panic!("dialled {address}")));
    for (url, reason) in [
        ("ftp://a.example/", "unsupported protocol scheme \"ftp\""),
        ("/path", "unsupported protocol scheme \"\""),
        ("a.example:80", "unsupported protocol scheme \"\""),
        ("http:///users/7", "no Host in request URL"),
        ("http:/users/7", "no Host in request URL"),
        ("http://[name.invalid]/", "invalid IP-literal"),
        ("http://a.example\\@b.example/", "invalid userinfo"),
        ("http://a.example/%zz", "invalid URL escape"),
        ("http://:80/", "no Host in request URL"),
        ("http://a.example:65536/", "invalid port \":65536\""),
        ("http://a.example:http/", "invalid port \":http\""),
        ("http://a.example/\r\nInjected: 1", "parse "),
        ("", "parse "),
    ] {
        let error = client.get(url).unwrap_err().to_string();
        assert!(error.contains(reason), "{url}: {error}");
    }
}

#[cfg(not(feature = "tls"))]
#[test]
fn https_without_the_feature_says_so() {
    let client = client().dial(DialFn::new(|_, _, address| panic!("dialled {address}")));
    let error = client.get("https://a.example/").unwrap_err();
    assert!(error.to_string().contains("feature `tls`"), "{error}");
}

fn describe(w: &mut http::ResponseWriter, r: &mut Request) -> http::Result<()> {
    let body = std::io::read_to_string(r.body())?;
    let content_type = r.headers().get(header::CONTENT_TYPE).cloned();
    w.write_header(StatusCode::IM_A_TEAPOT);
    Ok(write!(w, "{} {content_type:?} {body}", r.method())?)
}

#[test]
fn each_call_sends_its_method_and_any_status_is_a_response() {
    from_both(|| {
        in_both_versions(
            || describe,
            |client, url| {
                assert_eq!(text(client.get(url)), "GET None ");
                assert_eq!(text(client.post(url, "a/b", "c")), "POST Some(\"a/b\") c");
                let posted = text(client.post_form(url, &Values::from_iter([("a", "b c")])));
                assert_eq!(
                    posted,
                    "POST Some(\"application/x-www-form-urlencoded\") a=b+c"
                );

                let response = client.head(url).unwrap();
                assert_eq!(response.status(), StatusCode::IM_A_TEAPOT);
                assert_eq!(response.content_length(), Some(10));
                assert_eq!(text(Ok(response)), "");
            },
        );
    });
}

#[test]
fn the_free_functions_share_one_client() {
    let server = httptest::Server::new(http::handler_func(|w, r| {
        w.headers_mut()
            .insert("peer", r.remote_addr().to_string().try_into()?);
        Ok(())
    }));
    let server = server.unwrap();
    let peers = [
        http::get(server.url()),
        http::head(server.url()),
        http::post(server.url(), "a/b", ""),
        http::post_form(server.url(), &Values::default()),
    ]
    .map(|response| response.unwrap().headers()["peer"].clone());
    assert!(peers.iter().all(|peer| peer == peers[0]), "{peers:?}");
}

#[test]
fn a_dial_function_reaches_a_unix_socket_and_a_pipe() {
    from_both(|| {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("s").to_str().unwrap().to_owned();
        let (unix, pipes) = (net::listen("unix", &path).unwrap(), PipeListener::new(4096));
        let server = http::Server::new(describe).unencrypted_http2(true);
        for listener in [unix, net::DynListener::new(pipes.clone())] {
            let server = server.clone();
            spawn(move || server.serve(listener));
        }
        let to_unix = DialFn::new(move |ctx, _, _| Dialer::new().dial_context(ctx, "unix", &path));
        let to_pipe = DialFn::new(move |_, _, _| pipes.dial());
        for (dial, version) in [to_unix, to_pipe]
            .iter()
            .flat_map(|d| [(d, Version::HTTP_11), (d, Version::HTTP_2)])
        {
            let client = client()
                .dial(dial.clone())
                .unencrypted_http2(version == Version::HTTP_2);
            for _ in 0..2 {
                let body = Body::from_reader(&b"c"[..], None);
                let response = client.post("http://socket/", "a/b", body).unwrap();
                assert_eq!(response.version(), version);
                assert_eq!(text(Ok(response)), "POST Some(\"a/b\") c");
            }
        }
        server.close().unwrap();
    });
}

#[test]
fn an_upgrade_gives_the_conn_with_the_bytes_that_came_early() {
    from_both(|| {
        let mock = Mock::new();
        let fields = [("connection", "keep-alive, Upgrade"), ("upgrade", "chat")];
        let request = request(Method::GET, &mock.url, &fields);
        let call = spawn(move || client().unencrypted_http2(true).send(request));
        let mut peer = mock.accept();
        assert!(peer.head().contains("Upgrade: chat\n"));
        peer.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: chat\r\n\r\nearly");
        let conn = call.join().unwrap().unwrap().into_conn().unwrap();
        conn.write(b"ping").unwrap();
        assert_eq!(peer.take(4), b"ping");
        peer.send(" late");
        drop(peer);
        assert_eq!(std::io::read_to_string(conn).unwrap(), "early late");

        let error = mock
            .answer(&client(), OK)
            .0
            .unwrap()
            .into_conn()
            .unwrap_err();
        assert_eq!(error.to_string(), "the response did not switch protocols");
    });
}

#[test]
fn closing_a_test_server_waits_for_its_requests() {
    from_both(|| {
        let gate = gonet::sync::Chan::<()>::new(0);
        let inner = gate.clone();
        let server = httptest::Server::new(http::handler_func(move |w, _| {
            inner.send(()).unwrap();
            inner.recv();
            Ok(write!(w, "done")?)
        }));
        let server = server.unwrap();
        let (address, call) = (
            server.addr(),
            super::mock::start_get(&server.client(), server.url()),
        );
        gate.recv();
        let closing = crate::common::blocked(move || server.close());
        gate.close();
        assert_eq!(text(call.join().unwrap()), "done");
        closing.join().unwrap().unwrap();
        assert!(matches!(address, net::Addr::Tcp(addr) if addr.ip().is_loopback()));
    });
}

#[test]
fn a_url_with_a_query_and_no_path_asks_for_the_root() {
    let target = |w: &mut http::ResponseWriter, r: &mut Request| {
        Ok(w.write_all(r.uri().path_and_query().unwrap().as_str().as_bytes())?)
    };
    from_both(move || {
        in_both_versions(
            || target,
            |client, url| assert_eq!(text(client.get(&format!("{url}?q=1"))), "/?q=1"),
        );
    });
}

#[test]
fn a_malformed_content_length_is_refused_with_the_requests_name() {
    let mock = Mock::new();
    let mut request = request(Method::PUT, &mock.url, &[("content-length", "many")]);
    *request.body() = Body::from_reader(&b"b"[..], None);
    assert_eq!(
        client().send(request).unwrap_err().to_string(),
        format!("Put \"{}/\": invalid Content-Length header", mock.url)
    );
}

/// In a simulation, a name that is not diverted cannot reach a real network.
#[cfg(all(feature = "sim", feature = "tls"))]
#[test]
fn a_test_servers_client_reaches_it_as_example_com() {
    gonet::sim::run(|| {
        let host = http::handler_func(|w, r| Ok(write!(w, "{}", r.host())?));
        let servers = [httptest::Server::new(host), httptest::Server::new_tls(host)];
        for (server, scheme) in servers.into_iter().zip(["http", "https"]) {
            let server = server.unwrap();
            let get = |host| server.client().get(&format!("{scheme}://{host}/"));
            for host in ["example.com", "api.example.com"] {
                assert_eq!(text(get(host)), host);
            }
            for host in ["example.com:81", "other-example.com"] {
                get(host).unwrap_err();
            }
        }
    });
}

#[test]
fn a_uri_that_was_made_by_hand_follows_the_same_rules() {
    let with_uri = |uri: &str| {
        let mut request = request(Method::GET, "/", &[]);
        *request.uri_mut() = uri.parse().unwrap();
        request
    };
    let (head, _) = sent(with_uri("http://h/a|é?|"));
    assert!(head.starts_with("GET /a%7C%C3%A9?| HTTP/1.1\n"), "{head}");
    let client = client().dial(DialFn::new(|_, _, address| panic!("dialled {address}")));
    let error = client.send(with_uri("http://[name.invalid]/")).unwrap_err();
    assert!(error.to_string().ends_with("invalid IP-literal"), "{error}");
}

#[test]
fn fields_are_trimmed_and_spelled_as_asked_and_a_client_with_no_pool_says_so() {
    let fields = [
        ("soapaction", " a "),
        ("x-other", "b"),
        ("host", "bücher.example:81"),
    ];
    let client = client().header_case(["SOAPAction"]).max_idle_conns(0);
    let (head, _) = sent_by(client, request(Method::GET, "http://h/", &fields));
    for line in [
        "SOAPAction: a",
        "X-Other: b",
        "Connection: close",
        "Host: xn--bcher-kva.example:81",
    ] {
        assert!(head.lines().any(|it| it == line), "{head}");
    }
}

#[test]
fn the_slips_of_real_devices_are_accepted() {
    let cookies = "Set-Cookie: a=b\r\n".repeat(120);
    for head in [
        "HTTP/1.1  200  OK\r\nA: b c",
        "HTTP/1.1 200\r\nA : b c",
        "HTTP/1.1 200 OK\nA: b\n\tc",
        "HTTP/1.1 200 OK\r\nDevice Name: d\r\nA: b\r\n c",
        "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\nA: b c",
        &format!("HTTP/1.1 200 OK\r\n{cookies}A: b c"),
    ] {
        let response = format!("{head}\r\nContent-Length: 2\r\n\r\nok");
        let response = Mock::new().answer(&client(), &response).0.unwrap();
        assert_eq!(response.header("a"), Some("b c"), "{head}");
        assert_eq!(response.cookies().count(), head.matches("a=b").count());
        assert_eq!(text(Ok(response)), "ok");
    }
}
