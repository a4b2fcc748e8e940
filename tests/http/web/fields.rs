//! Fields, cookies, basic authentication, and errors with a status.

use std::time::{Duration, UNIX_EPOCH};

use gonet::http::httptest::ResponseRecorder;
use gonet::http::{self, Cookie, OrStatus, SameSite, StatusCode, header};

use super::request;

#[test]
fn a_field_is_set_and_read_in_one_call_and_cannot_add_another() {
    let mut r = request("/", &[("x-a", "1"), ("x-a", "2")]);
    assert_eq!(r.header("X-A"), Some("1"));
    assert_eq!(r.header("no such name"), None);
    r.set_header("X-A", "é").unwrap();
    assert_eq!(r.header("x-a"), Some("é"));
    assert_eq!(r.headers().len(), 1);

    let mut w = ResponseRecorder::new();
    w.set_header(header::CONTENT_LENGTH, "7").unwrap();
    assert_eq!(w.header("content-length"), Some("7"));
    let error = w.set_header("x-a", "1\r\nx-b: 2").unwrap_err();
    assert!(error.to_string().contains("x-a"), "{error}");
    assert!(w.set_header("x a", "1").is_err());
    assert_eq!(w.headers().len(), 1);
}

#[test]
fn any_error_or_missing_value_can_choose_its_status() {
    let status = |served: http::Result<()>| ResponseRecorder::new().status_after(&served);
    let parsed = "x".parse::<u8>().map(drop).or_status(400);
    let error = parsed.clone().unwrap_err();
    assert_eq!(error.to_string(), "invalid digit found in string");
    assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
    assert_eq!(status(parsed.clone()), 400);
    assert_eq!(status(parsed.or_status(503)), 503);
    assert_eq!(status(None.or_status(StatusCode::NOT_FOUND)), 404);
    assert_eq!(status(Err(StatusCode::FORBIDDEN.into())), 403);
    for no_error in [0, 200, 302] {
        assert_eq!(status(Err("why").or_status(no_error)), 500);
    }

    let mut r = http::Request::new(http::Method::POST, "/", "[1, 2, 3]").unwrap();
    r.limit_body(4);
    let parsed = serde_json::from_reader::<_, serde_json::Value>(r.body());
    assert_eq!(status(parsed.map(drop).or_status(400)), 413);
}

#[test]
fn basic_auth_is_read_and_set() {
    let read = |value| request("/", &[("authorization", value)]).basic_auth();
    let pair = Some(("Aladdin".to_owned(), "open sesame".to_owned()));
    assert_eq!(read("bAsIc QWxhZGRpbjpvcGVuIHNlc2FtZQ=="), pair);
    for malformed in ["Basic", "Basic !", "Basic QQ==", "Bearer YTpi"] {
        assert_eq!(read(malformed), None, "{malformed}");
    }
    let mut r = request("/", &[]);
    r.set_basic_auth("é", "a:b").unwrap();
    assert_eq!(r.basic_auth(), Some(("é".into(), "a:b".into())));
    assert!(r.set_basic_auth("a:b", "").is_err());
}

#[test]
fn a_malformed_cookie_does_not_hide_the_others() {
    let lines = [
        ("cookie", r#"a=\; b="x y"; é=1;; a=2"#),
        ("cookie", "c; a=3"),
    ];
    let mut r = request("/", &lines);
    assert_eq!(r.cookie("a").as_deref(), Some("2"));
    assert_eq!(r.cookie("b").as_deref(), Some("x y"));
    assert_eq!(r.cookie("A"), None);
    r.add_cookie(&Cookie::new("d", "1,2").path("/x")).unwrap();
    assert!(r.header("cookie").unwrap().ends_with(r#"a=3; d="1,2""#));
    let names = Vec::from_iter(r.cookies().map(|cookie| cookie.name));
    assert_eq!(names, ["b", "a", "c", "a", "d"]);
}

#[test]
fn a_cookie_that_is_set_parses_to_itself() {
    let cookie = Cookie::new("id", "a=b")
        .path("/x")
        .domain("example.com")
        .expires(UNIX_EPOCH + Duration::from_secs(1_257_894_000))
        .max_age(Duration::from_secs(60))
        .http_only(true)
        .secure(true)
        .same_site(SameSite::None)
        .partitioned(true);
    let mut w = ResponseRecorder::new();
    w.set_cookie(&cookie).unwrap();
    let line = "id=a=b; Path=/x; Domain=example.com; Expires=Tue, 10 Nov 2009 23:00:00 GMT; \
                Max-Age=60; HttpOnly; Secure; SameSite=None; Partitioned";
    assert_eq!(w.header("set-cookie"), Some(line));
    assert_eq!(Cookie::parse(line).unwrap(), cookie);
}

#[test]
fn no_part_of_a_cookie_can_add_an_attribute() {
    let mut w = ResponseRecorder::new();
    for cookie in [
        Cookie::new("", "1"),
        Cookie::new("a=b", "1"),
        Cookie::new("a", "1; Secure"),
        Cookie::new("a", "é"),
        Cookie::new("a", "1").path("/; Secure"),
        Cookie::new("a", "1").domain("x; Secure"),
        Cookie::new("a", "1").partitioned(true),
    ] {
        assert!(w.set_cookie(&cookie).is_err(), "{cookie:?}");
    }
    assert!(w.headers().is_empty());
}

#[test]
fn the_expiries_that_servers_send_are_understood() {
    let parse = |attribute: &str| Cookie::parse(format!("a=1; {attribute}")).unwrap();
    for (date, seconds) in [
        ("Tue, 10-Nov-2009 23:00:00 GMT", Some(1_257_894_000)),
        ("Mon, 10-Nov-09 23:00:00 UTC", Some(1_257_894_000)),
        ("Mon, 01 Jan 0001 00:00:00 GMT", Some(0)),
        ("tomorrow", None),
    ] {
        let expected = seconds.map(|it| UNIX_EPOCH + Duration::from_secs(it));
        assert_eq!(
            parse(&format!("expires={date}")).expires,
            expected,
            "{date}"
        );
    }
    assert_eq!(parse("MAX-AGE=-1").max_age, Some(Duration::ZERO));
    assert_eq!(parse("Max-Age=soon").max_age, None);
}
