//! `https`: trust, ALPN, and tunnels through proxies.

use std::io::Write;

use gonet::http::{self, Request, ResponseWriter, ReverseProxy, Version, httptest};
use gonet::net;
use gonet::tls::{self, ClientConfig, ServerConfig};

use super::bodies::{converse, echo};
use super::mock::{Dials, Mock, Peer, client, start_get, text};
use super::proxies::through;
use super::redirects::{redirecting, via};
use crate::common::{Child, from_both, ms, spawn};

const CERTIFICATE_FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/src/http/httptest/certificate.pem"
);

fn trusting() -> ClientConfig {
    ClientConfig::trusting_pem(httptest::Server::CERTIFICATE).unwrap()
}

fn server_config() -> ServerConfig {
    let key_file = CERTIFICATE_FILE.replace("certificate.pem", "insecure_test_key.pem");
    ServerConfig::from_pem_files(CERTIFICATE_FILE, key_file).unwrap()
}

fn describe(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    let has_secret = r.headers().contains_key("proxy-authorization");
    Ok(write!(
        w,
        "{:?} {:?} {has_secret}",
        r.version(),
        r.tls().unwrap().server_name()
    )?)
}

fn quiet_server() -> httptest::Server {
    httptest::Server::start_tls(http::Server::new(describe).error_log(|_| ())).unwrap()
}

#[test]
fn https_needs_no_set_up_when_the_system_trusts_the_server() {
    Child::new().env("SSL_CERT_FILE", CERTIFICATE_FILE).run(|| {
        let server = quiet_server();
        assert_eq!(text(http::get(server.url())), "HTTP/2.0 None false");
    });
}

#[test]
fn alpn_chooses_the_version_and_the_conn_is_reused() {
    from_both(|| {
        let server = quiet_server();
        for (config, version) in [
            (trusting(), "HTTP/2.0"),
            (trusting().with_alpn(["http/1.1"]), "HTTP/1.1"),
        ] {
            let dials = Dials::to(server.addr());
            let client = client().tls_config(config).dial(dials.dial_fn());
            for _ in 0..3 {
                let seen = text(client.post("https://example.com/", "a/b", ""));
                assert_eq!(seen, format!("{version} Some(\"example.com\") false"));
            }
            assert_eq!(dials.asked.recv().unwrap(), "example.com:443");
            assert!(dials.asked.is_empty());
        }
    });
}

#[test]
fn an_upgrade_takes_http1_beside_an_http2_conn() {
    from_both(|| {
        let server = quiet_server();
        assert_eq!(
            server.client().get(server.url()).unwrap().version(),
            Version::HTTP_2
        );
        let mut request = Request::new(http::Method::GET, server.url(), "").unwrap();
        request
            .headers_mut()
            .insert("connection", "upgrade".parse().unwrap());
        request
            .headers_mut()
            .insert("upgrade", "chat".parse().unwrap());
        assert_eq!(
            server.client().send(request).unwrap().version(),
            Version::HTTP_11
        );
    });
}

#[test]
fn a_certificate_that_is_unknown_or_for_another_name_is_refused() {
    from_both(|| {
        let server = quiet_server();
        let stranger = rcgen::generate_simple_self_signed(["example.com".into()]).unwrap();
        let unknown = ClientConfig::trusting_pem(stranger.cert.pem()).unwrap();
        for (config, url) in [
            (unknown, "https://example.com/"),
            (trusting(), "https://a.example/"),
        ] {
            let client = client()
                .tls_config(config)
                .dial(Dials::to(server.addr()).dial_fn());
            let error = client.get(url).unwrap_err();
            assert!(error.to_string().contains("certificate"), "{error}");
        }
    });
}

#[test]
fn a_server_that_is_silent_or_has_no_tls_is_named_as_such() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client().tls_config(trusting()));
        let url = mock.url.replace("http", "https");
        let error = client
            .clone()
            .tls_handshake_timeout(ms(10))
            .get(&url)
            .unwrap_err();
        assert!(
            error.is_timeout() && error.to_string().ends_with("TLS handshake timeout"),
            "{error}"
        );
        mock.accept().await_close();

        let call = start_get(&client, &url);
        let mut peer = mock.accept();
        peer.send("HTTP/1.1 400 Bad Request\r\n\r\n");
        let error = call.join().unwrap().unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("server gave HTTP response to HTTPS client"),
            "{error}"
        );
        peer.await_close();
    });
}

#[test]
fn a_redirect_from_https_to_http_has_no_referer() {
    from_both(|| {
        let secure = httptest::Server::new_tls(redirecting).unwrap();
        let plain = httptest::Server::new(redirecting).unwrap();
        assert!(text(secure.client().get(&via(plain.url(), secure.url()))).contains("referer"));
        assert!(!text(secure.client().get(&via(secure.url(), plain.url()))).contains("referer"));
    });
}

#[test]
fn https_goes_through_a_proxy_in_a_tunnel_that_alone_has_its_credentials() {
    from_both(|| {
        let (server, mock) = (quiet_server(), Mock::new());
        for scheme in ["http", "https"] {
            let client = through(&mock, &format!("{scheme}://u:p@proxy.example.com"));
            let call = start_get(
                &client.tls_config(trusting()),
                "https://example.com/private",
            );
            let mut conn = mock.listener.accept().unwrap();
            if scheme == "https" {
                conn = net::DynConn::new(tls::server(conn, server_config()).unwrap());
            }
            let mut proxy = Peer::new(conn);
            let head = proxy.head();
            assert!(
                head.starts_with("CONNECT example.com:443 HTTP/1.1\nHost: example.com:443\n"),
                "{head}"
            );
            assert!(head.contains("Proxy-Authorization: Basic dTpw\n"), "{head}");
            proxy.send("HTTP/1.1 200 Connection established\r\n\r\n");
            let onward = net::dial("tcp", &server.addr().to_string()).unwrap();
            spawn(move || gonet::io::copy_bidirectional(&proxy.conn, &onward));
            assert_eq!(
                text(call.join().unwrap()),
                "HTTP/2.0 Some(\"example.com\") false"
            );
        }
    });
}

#[test]
fn a_proxys_refusal_is_an_error_and_never_the_servers_response() {
    from_both(|| {
        let mock = Mock::new();
        let client = through(&mock, "proxy.example").tls_config(trusting());
        let call = start_get(&client, "https://example.com/");
        let mut proxy = mock.accept();
        proxy.head();
        proxy.send("HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n");
        let error = call.join().unwrap().unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("CONNECT with 407 Proxy Authentication Required"),
            "{error}"
        );
        proxy.await_close();
    });
}

#[test]
fn a_reverse_proxy_streams_between_tls_on_both_sides() {
    from_both(|| {
        let backend = httptest::Server::new_tls(http::handler_func(|w, r| {
            assert_eq!(r.headers()["x-forwarded-proto"], "https");
            echo(w, r)
        }));
        let backend = backend.unwrap();
        let proxy = ReverseProxy::new(backend.url())
            .unwrap()
            .client(backend.client());
        let front = httptest::Server::new_tls(proxy).unwrap();
        converse(&front.client(), front.url());
        converse(
            &front
                .client()
                .tls_config(trusting().with_alpn(["http/1.1"])),
            front.url(),
        );
    });
}

#[test]
fn a_response_has_the_tls_state_of_its_conn_each_time() {
    let server = quiet_server();
    for protocol in ["h2", "http/1.1"] {
        let client = client().tls_config(trusting().with_alpn([protocol]));
        for _ in 0..2 {
            let response = client.get(server.url()).unwrap();
            let chosen = response.tls().unwrap().negotiated_protocol();
            assert_eq!(chosen, Some(protocol.as_bytes()));
        }
    }
    let (response, _) = Mock::new().answer(&client(), super::mock::OK);
    assert!(response.unwrap().tls().is_none());
}

#[test]
fn a_close_without_close_notify_ends_only_a_body_with_no_framing() {
    from_both(|| {
        for (framing, last_bytes, is_whole) in [
            ("", &b""[..], true),
            ("", b"\x17\x03\x03\x00\x20part of a record", false),
            ("Content-Length: 9\r\n", b"", false),
        ] {
            let mock = Mock::new();
            let url = mock.url.replace("http", "https");
            let call = start_get(&client().tls_config(trusting()), &url);
            let socket = mock.listener.accept().unwrap();
            let conn = tls::server(socket.clone(), server_config()).unwrap();
            let mut peer = Peer::new(net::DynConn::new(conn));
            peer.head();
            peer.send(format!("HTTP/1.0 200 OK\r\n{framing}\r\nall"));
            socket.write(last_bytes).unwrap();
            socket.close_write().unwrap();
            let body = std::io::read_to_string(call.join().unwrap().unwrap().body());
            assert_eq!(body.ok().as_deref(), is_whole.then_some("all"));
        }
    });
}

#[test]
fn a_connect_has_the_fields_that_are_meant_for_the_proxy() {
    let mock = Mock::new();
    let mut fields = http::HeaderMap::new();
    fields.insert("x-token", "secret".parse().unwrap());
    let proxy = http::Proxy::all(&mock.url).unwrap().connect_headers(fields);
    let client = client().proxy(proxy);
    assert!(!format!("{client:?}").contains("secret"));
    let call = start_get(&client, "https://example.com/");
    assert!(mock.accept().head().contains("X-Token: secret\n"));
    call.join().unwrap().unwrap_err();
}
