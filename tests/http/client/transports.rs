//! `RoundTripper`, and bodies that can be sent again.

use std::io::Read;

use gonet::http::{self, Body, Client, Request, Response, ReverseProxy, StatusCode, httptest};
use gonet::sync::Chan;

use super::mock::{Mock, OK, client, text};
use super::redirects::redirecting;
use crate::common::{LATE, from_both, refusing_port, spawn};

#[test]
fn a_transport_sees_each_request_of_a_redirect_under_the_timeout() {
    let server = httptest::Server::new(redirecting).unwrap();
    let (next, paths) = (client(), Chan::new(2));
    let seen = paths.clone();
    let client = Client::new().timeout(LATE);
    let client = client.transport(move |mut request: Request| {
        assert!(request.context().deadline().is_some());
        seen.send(request.uri().path().to_owned()).unwrap();
        request.set_header("other", "added")?;
        next.round_trip(request)
    });
    let response = client.get(&format!("{}/from?to=/end", server.url()));
    assert!(text(response).contains("other=added"));
    assert!(paths.iter().take(2).eq(["/from", "/end"]));
}

#[test]
fn an_error_names_its_request_once() {
    let port = refusing_port();
    let url = format!("http://{}/", port.addr);
    let error = Client::new().transport(client()).get(&url).unwrap_err();
    let expected = format!("Get {url:?}: dial tcp");
    assert!(error.to_string().starts_with(&expected), "{error}");
}

#[test]
fn a_fake_answers_a_client_and_a_proxy() {
    let fake = |request: Request| {
        let mut response = Response::new(StatusCode::CREATED, request.uri().to_string());
        response.headers_mut().insert("a", 1.into());
        Ok(response)
    };
    let response = Client::new().transport(fake).get("http://a.example/b");
    assert_eq!(response.unwrap().uri(), "http://a.example/b");

    let proxy = ReverseProxy::new("http://a.example/v1").unwrap();
    let front = httptest::Server::new(proxy.client(fake)).unwrap();
    let response = client().get(&format!("{}/b", front.url())).unwrap();
    assert_eq!(
        (response.status().as_u16(), response.header("a")),
        (201, Some("1"))
    );
    assert_eq!(text(Ok(response)), "http://a.example/v1/b");
}

#[test]
fn a_body_from_an_opener_follows_a_redirect_and_a_retry() {
    from_both(|| {
        let body = || Body::from_opener(|| Ok(&b"data"[..]), 4);
        let server = httptest::Server::new(redirecting).unwrap();
        let url = format!("{}/?status=307&to=/end", server.url());
        assert!(text(client().post(&url, "a/b", body())).contains("/end data"));

        let (mock, client) = (Mock::new(), client());
        let (_, mut first) = mock.answer(&client, OK);
        let request = Request::new(http::Method::OPTIONS, &mock.url, body()).unwrap();
        let call = spawn(move || client.send(request));
        let sent = (first.head(), first.take(4));
        drop(first);
        let mut second = mock.accept();
        assert_eq!((second.head(), second.take(4)), sent);
        second.send(OK);
        assert_eq!(text(call.join().unwrap()), "ok");
    });
}

#[test]
fn a_copy_of_a_body_has_what_is_left_or_does_not_exist() {
    let mut bytes = Body::from("abc");
    let mut opened = Body::from_opener(|| Ok(&b"abc"[..]), None);
    for body in [&mut bytes, &mut opened] {
        body.read_exact(&mut [0]).unwrap();
    }
    let copy = bytes.try_clone().unwrap();
    assert_eq!(std::io::read_to_string(copy).unwrap(), "bc");
    assert!(opened.try_clone().is_none());
    assert!(Body::from_reader(&b"abc"[..], 3).try_clone().is_none());
}
