//! Choosing and using a forward proxy. Each client dials a mock on loopback, whatever the name.

use gonet::http::{Client, Proxy};
use gonet::net::{self, DialFn};

use super::mock::{Dials, Mock, OK, Peer, start_get, text};
use crate::common::{Child, from_both};

/// The address that `client` would dial for `url`, or else its error. Nothing is really dialled.
fn first_hop(client: &Client, url: &str) -> String {
    let refuse = DialFn::new(|_, _, address| Err(net::Error::other(address.to_owned())));
    let error = client
        .clone()
        .dial(refuse)
        .get(url)
        .unwrap_err()
        .to_string();
    error.rsplit_once(": ").unwrap().1.to_owned()
}

/// A child process in which no proxy variable is set but `variables`.
fn with_env(variables: &[(&str, &str)]) -> Child {
    let names = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUEST_METHOD"];
    let cleared = names.into_iter().fold(Child::new(), |child, name| {
        child.env(name, "").env(&name.to_lowercase(), "")
    });
    variables
        .iter()
        .fold(cleared, |child, (name, value)| child.env(name, value))
}

#[test]
fn the_variables_choose_by_scheme_and_never_for_loopback() {
    let variables = [
        ("HTTP_PROXY", "plain.example:3128"),
        ("http_proxy", "outranked.example"),
        ("https_proxy", "socks5://secure.example"),
        ("no_proxy", "direct.example"),
    ];
    with_env(&variables).run(|| {
        let client = Client::new();
        assert_eq!(
            first_hop(&client, "http://a.example/"),
            "plain.example:3128"
        );
        #[cfg(feature = "tls")]
        assert_eq!(
            first_hop(&client, "https://a.example/"),
            "secure.example:1080"
        );
        for host in [
            "direct.example",
            "localhost",
            "127.0.0.1",
            "127.9.9.9",
            "[::1]",
            "[::ffff:127.0.0.1]",
        ] {
            assert_eq!(
                first_hop(&client, &format!("http://{host}/")),
                format!("{host}:80")
            );
        }
        assert_eq!(
            first_hop(&client.proxy(Proxy::none()), "http://a.example/"),
            "a.example:80"
        );
    });
}

#[test]
fn a_cgi_program_refuses_http_proxy() {
    with_env(&[("HTTP_PROXY", "plain.example"), ("REQUEST_METHOD", "GET")]).run(|| {
        let refusal = first_hop(&Client::new(), "http://a.example/");
        assert_eq!(
            refusal,
            "refusing to use HTTP_PROXY value in CGI environment"
        );
    });
}

#[test]
fn a_malformed_variable_fails_the_requests_that_it_is_for() {
    with_env(&[("HTTP_PROXY", "ftp://plain.example")]).run(|| {
        let client = Client::new();
        assert_eq!(
            first_hop(&client, "http://a.example/"),
            "unsupported protocol scheme \"ftp\""
        );
        assert_eq!(first_hop(&client, "http://localhost/"), "localhost:80");
    });
}

#[test]
fn a_password_is_in_no_error_and_no_debug_text() {
    let proxy = Proxy::all("http://user:secret@proxy.example").unwrap();
    assert!(!format!("{:?}", Client::new().proxy(proxy)).contains("secret"));
    for address in [
        "http://user:secret",
        "http://user:secret@proxy example",
        "user:secret://@proxy.example:x",
    ] {
        let error = Proxy::all(address).unwrap_err().to_string();
        assert!(
            error.starts_with("invalid proxy address") && !error.contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn exceptions_match_as_in_go() {
    for (list, direct, proxied) in [
        ("*", "a.example 192.0.2.1", ""),
        ("", "", "a.example localhost"),
        (
            " A.example ,, b.example",
            "a.example A.EXAMPLE:81 x.a.example b.example",
            "xa.example example",
        ),
        (
            ".a.example,*.b.example",
            "x.a.example x.y.b.example",
            "a.example b.example",
        ),
        (
            "a.example:80,b.example:81",
            "a.example x.b.example:81",
            "a.example:81 b.example",
        ),
        (
            "192.0.2.1,192.0.2.2:81",
            "192.0.2.1:82 192.0.2.2:81",
            "192.0.2.2 192.0.2.3",
        ),
        (
            "192.0.2.9/24,2001:db8::/32",
            "192.0.2.200 [2001:db8::7]",
            "198.51.100.1 a.example",
        ),
        (
            "2001:db8::1,[2001:db8::2]:81",
            "[2001:db8:0::1] [2001:db8::2]:81",
            "[2001:db8::2]",
        ),
        (
            "a.example b.example,[2001:db8::1]",
            "a.example b.example [2001:db8::1]:81",
            "c.example",
        ),
        ("bücher.example", "xn--bcher-kva.example", "bucher.example"),
        (":80,a.example:x,2.1", "", "a.example 192.0.2.1"),
    ] {
        let client = Client::new().proxy(Proxy::all("proxy.example").unwrap().except(list));
        for (hosts, is_proxied) in [(direct, false), (proxied, true)] {
            for host in hosts.split_whitespace() {
                let hop = first_hop(&client, &format!("http://{host}/"));
                assert_eq!(
                    hop == "proxy.example:80",
                    is_proxied,
                    "{host} with {list:?}: {hop}"
                );
            }
        }
    }
}

pub(super) fn through(mock: &Mock, proxy: &str) -> Client {
    let dials = Dials::to(mock.listener.addr());
    Client::new()
        .dial(dials.dial_fn())
        .proxy(Proxy::all(proxy).unwrap())
}

#[test]
fn an_http_proxy_is_sent_the_whole_url_and_its_own_credentials() {
    from_both(|| {
        let mock = Mock::new();
        let client = through(&mock, "http://user:secret@proxy.example").unencrypted_http2(true);
        let call = start_get(&client, "http://a:b@a.example:81/path?q");
        let mut proxy = mock.accept();
        let head = proxy.head();
        assert!(
            head.starts_with("GET http://a.example:81/path?q HTTP/1.1\nHost: a.example:81\n"),
            "{head}"
        );
        assert!(
            head.contains("\nProxy-Authorization: Basic dXNlcjpzZWNyZXQ=\n"),
            "{head}"
        );
        assert!(head.contains("\nAuthorization: Basic YTpi\n"), "{head}");
        proxy.send(OK);
        assert_eq!(text(call.join().unwrap()), "ok");
        proxy.serve(&client, "http://a.example:81/");
    });
}

fn expect(peer: &mut Peer, bytes: &[u8]) {
    assert_eq!(peer.take(bytes.len()), bytes);
}

#[test]
fn a_socks_proxy_is_given_the_name_and_the_password() {
    from_both(|| {
        let mock = Mock::new();
        let call = start_get(
            &through(&mock, "socks5h://u:pw@proxy.example"),
            "http://a.example/",
        );
        let mut proxy = mock.accept();
        expect(&mut proxy, &[5, 2, 0, 2]);
        proxy.send([5, 2]);
        expect(&mut proxy, b"\x01\x01u\x02pw");
        proxy.send([1, 0]);
        expect(&mut proxy, b"\x05\x01\x00\x03\x09a.example\x00\x50");
        proxy.send(b"\x05\x00\x00\x03\x01b\x00\x01");
        let head = proxy.head();
        assert!(
            head.starts_with("GET / HTTP/1.1\n") && !head.contains("Proxy"),
            "{head}"
        );
        proxy.send(OK);
        assert_eq!(text(call.join().unwrap()), "ok");

        let call = start_get(
            &through(&mock, "socks5://proxy.example"),
            "http://192.0.2.1:81/",
        );
        let mut proxy = mock.accept();
        expect(&mut proxy, &[5, 1, 0]);
        proxy.send([5, 0]);
        expect(&mut proxy, &[5, 1, 0, 1, 192, 0, 2, 1, 0, 81]);
        proxy.send([5, 5, 0, 1, 0, 0, 0, 0, 0, 0]);
        let error = call.join().unwrap().unwrap_err().to_string();
        assert!(
            error.ends_with("proxyconnect: SOCKS5 proxy: connection refused"),
            "{error}"
        );
        proxy.await_close();
    });
}

#[test]
fn an_address_may_be_typed_loosely_and_its_password_needs_no_escapes() {
    for (address, hop) in [
        (" http://proxy.example:3128/\r\n", "proxy.example:3128"),
        ("HTTP://proxy.example", "proxy.example:80"),
        ("SOCKS5://proxy.example", "proxy.example:1080"),
        ("[2001:db8::1]:3128", "[2001:db8::1]:3128"),
        ("http://user:123#x@proxy.example", "proxy.example:80"),
    ] {
        let client = Client::new().proxy(Proxy::all(address).unwrap());
        assert_eq!(first_hop(&client, "http://a.example/"), hop);
    }
    from_both(|| {
        let mock = Mock::new();
        let client = through(&mock, r"CORP\me:p@s/s #?%25@proxy.example");
        let call = start_get(&client, "http://a.example/");
        let mut proxy = mock.accept();
        let head = proxy.head();
        assert!(head.contains("Basic Q09SUFxtZTpwQHMvcyAjPyU=\n"), "{head}");
        proxy.send(OK);
        assert_eq!(text(call.join().unwrap()), "ok");
    });
}
