//! `CookieJar`, alone and in a client.

use std::io::Write;

use gonet::http::{self, Cookie, CookieJar, Method, Request, StatusCode, httptest};

use super::mock::{Dials, client, text};

fn set(jar: &CookieJar, url: &str, lines: &[&str]) {
    let cookies = lines.iter().map(|line| Cookie::parse(line).unwrap());
    jar.set_cookies(&url.parse().unwrap(), cookies);
}

fn sent(jar: &CookieJar, url: &str) -> String {
    let cookies = jar.cookies(&url.parse().unwrap()).into_iter();
    Vec::from_iter(cookies.map(|it| format!("{}={}", it.name, it.value))).join(" ")
}

#[test]
fn a_cookie_goes_only_to_the_hosts_that_its_server_may_speak_for() {
    for (from, domain, to, is_sent) in [
        ("a.example.com", "", "A.example.com.:81", true),
        ("a.example.com", "", "b.a.example.com", false),
        ("a.example.com", ".Example.com", "b.example.com", true),
        ("a.example.com", "example.com", "notexample.com", false),
        ("a.example.com", "b.example.com", "b.example.com", false),
        ("a.example.com", "example.com.", "example.com", false),
        ("a.example.com", "com", "a.example.com", false),
        ("a.co.uk", "co.uk", "b.co.uk", false),
        ("a.github.io", "github.io", "a.github.io", false),
        ("github.io", "github.io", "github.io", true),
        ("github.io", "github.io", "a.github.io", false),
        (
            "a.s3.amazonaws.com",
            "amazonaws.com",
            "a.s3.amazonaws.com",
            false,
        ),
        ("localhost", "localhost", "localhost", true),
        ("10.0.0.1", "10.0.0.1", "10.0.0.1", true),
        ("10.0.0.1", "0.0.1", "10.0.0.1", false),
        ("[::1]:80", "", "[::1]", true),
        ("bücher.example", "", "xn--bcher-kva.example", true),
    ] {
        let jar = CookieJar::new();
        let line = format!("a=1; Domain={domain}");
        set(&jar, &format!("http://{from}/"), &[&line]);
        let seen = sent(&jar, &format!("http://{to}"));
        assert_eq!(seen == "a=1", is_sent, "{from} {domain} {to}");
    }
}

#[test]
fn the_path_and_the_scheme_choose_the_cookies_and_their_order() {
    let jar = CookieJar::new();
    let lines = [
        "a=1; Path=/",
        "b=2",
        "c=3; Path=/x/y/",
        "d=4; Path=/; Secure",
    ];
    set(&jar, "https://example.com/x/page", &lines);
    for (url, expected) in [
        ("https://example.com/x/y/z", "c=3 b=2 a=1 d=4"),
        ("http://example.com/x/y", "b=2 a=1"),
        ("http://example.com/xy", "a=1"),
        ("ftp://example.com/", ""),
    ] {
        assert_eq!(sent(&jar, url), expected);
    }
}

#[test]
fn a_cookie_is_replaced_in_its_place_and_deleted_by_an_expiry() {
    let (jar, url) = (CookieJar::new(), "http://example.com/");
    let past = "Expires=Thu, 01 Jan 1970 00:00:01 GMT";
    set(&jar, url, &["a=1", "b=2", "c=3", "d=4"]);
    set(&jar, url, &["b=; Max-Age=0", &format!("c=; {past}")]);
    set(&jar, url, &[&format!("a=5; {past}; Max-Age=9000")]);
    assert_eq!(sent(&jar, url), "a=5 d=4");
}

#[test]
fn a_server_cannot_fill_the_jar_without_limit() {
    let (jar, url) = (CookieJar::new(), "http://example.com/");
    for n in 0..=500 {
        set(&jar, url, &[&format!("c{n}=1")]);
    }
    set(&jar, url, &[&format!("large={}", "a".repeat(4096))]);
    let cookies = jar.cookies(&url.parse().unwrap());
    assert_eq!((cookies.len(), &*cookies[0].name), (500, "c1"));
    for n in 0..10_000 {
        set(&jar, &format!("http://site{n}.example/"), &["a=1"]);
    }
    assert_eq!(sent(&jar, url), "");
    assert_eq!(sent(&jar, "http://site0.example/"), "a=1");
}

#[test]
fn a_redirect_carries_the_cookies_of_its_response_in_place_of_older_ones() {
    let server = httptest::Server::new(http::handler_func(|w, r| match r.query_value("to") {
        Some(to) => {
            w.set_cookie(&Cookie::new("id", "new"))?;
            http::redirect(w, r, &to, StatusCode::FOUND)
        }
        None => Ok(w.write_all(r.header("cookie").unwrap_or_default().as_bytes())?),
    }));
    let server = server.unwrap();
    let client = client().dial(Dials::to(server.addr()).dial_fn());
    let client = client.jar(CookieJar::new());
    let mut request = Request::new(Method::GET, "http://a.example/?to=/", "").unwrap();
    request.set_header("cookie", "id=old; own=1").unwrap();
    assert_eq!(text(client.send(request)), "own=1; id=new");
    assert_eq!(text(client.get("http://a.example/")), "id=new");
    assert_eq!(text(client.get("http://a.example/?to=//b.example/")), "");

    let mut request = Request::new(Method::GET, "http://b.example/", "").unwrap();
    request.set_header("host", "a.example").unwrap();
    assert_eq!(text(client.send(request)), "id=new");
}
