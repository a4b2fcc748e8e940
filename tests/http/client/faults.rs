//! Servers that are slow, vanish or frame badly, and what they leave behind.

use std::io::{ErrorKind, Read};

use gonet::http::{self, Body, Client, ReverseProxy, httptest};
use gonet::net::{DialFn, Liveness};

use super::mock::{Counted, Mock, OK, body_error, client, text};
use crate::common::{eventually, from_both, in_child, ms, open_sockets, spawn};

const BAD_HEADS: [&str; 9] = [
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "SSH-2.0-server\r\n\r\n",
    "HTTP/1.1 20 OK\r\n\r\n",
    "HTTP/1.1 200 OK\r\nNo colon\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "HTTP/1.1 200 OK\r\nA: \0\r\n\r\n",
];

/// Each is followed by the end of the stream.
const BAD_BODIES: [&str; 5] = [
    "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\nzz\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\npart\r\n0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nfffffffffffffffff\r\n",
];

#[test]
fn a_malformed_head_is_an_error_and_closes_the_conn() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        let many_fields = format!("HTTP/1.1 200 OK\r\n{}\r\n", "A: b\r\n".repeat(1001));
        for head in BAD_HEADS.into_iter().chain([&*many_fields]) {
            let (response, mut peer) = mock.answer(&client, head);
            assert_eq!(
                response.unwrap_err().kind(),
                ErrorKind::InvalidData,
                "{head}"
            );
            peer.await_close();
        }
    });
}

#[test]
fn the_limit_on_fields_is_exact_and_can_be_changed() {
    from_both(|| {
        let (mock, default) = (Mock::new(), client());
        let limited = |count| client().max_response_header_fields(count);
        for (client, most) in [
            (default, 1000),
            (limited(0), 1000),
            (limited(300), 300),
            (limited(usize::MAX), 10_000),
        ] {
            for count in [most, most + 1] {
                let head = format!("HTTP/1.0 200 OK\r\n{}\r\n", "A: b\r\n".repeat(count));
                let response = mock.answer(&client, &head).0;
                assert_eq!(response.is_ok(), count == most, "{count}");
            }
        }
    });
}

#[test]
fn a_cut_or_malformed_body_fails_every_read() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        for (index, response) in BAD_BODIES.into_iter().enumerate() {
            let mut response = mock.answer(&client, response).0.unwrap();
            let kind = body_error(&mut response).kind();
            assert_eq!(
                kind == ErrorKind::UnexpectedEof,
                index < 2,
                "{index}: {kind}"
            );
            assert_eq!(body_error(&mut response).kind(), kind);
        }
    });
}

#[test]
fn a_body_that_lasts_until_the_close_is_whole_only_without_a_reset() {
    from_both(|| {
        let (mock, response) = (Mock::new(), "HTTP/1.1 200 OK\r\nFolded: a\r\n b\r\n\r\nall");
        let closed = mock.answer(&client(), response).0;
        assert_eq!(text(closed), "all");
        let (response, peer) = mock.answer(&client(), response);
        peer.conn.abort().unwrap();
        assert_eq!(
            body_error(&mut response.unwrap()).kind(),
            ErrorKind::ConnectionReset
        );
    });
}

#[test]
fn the_limit_on_a_head_is_exact_and_counts_informational_responses() {
    from_both(|| {
        let mock = Mock::new();
        let limited = |bytes| client().max_response_header_bytes(bytes);
        let head_len = OK.len() - 2;
        assert_eq!(text(mock.answer(&limited(head_len), OK).0), "ok");
        assert_eq!(text(mock.answer(&limited(0), OK).0), "ok");
        for (client, response) in [
            (limited(head_len - 1), OK.to_owned()),
            (
                client(),
                format!("HTTP/1.1 200 OK\r\nA: {}", "b".repeat(300 << 10)),
            ),
            (client(), "HTTP/1.1 100 Continue\r\n\r\n".repeat(12_000)),
        ] {
            let error = mock.answer(&client, &response).0.unwrap_err();
            assert!(
                error.to_string().contains("response headers exceeded"),
                "{error}"
            );
        }
    });
}

/// Makes calls to `url` that the server behind it fails in every way. Its conns stay open, so the
/// client alone must end what it has started.
fn mistreat(client: &Client, url: &str, mock: &Mock) -> Vec<super::mock::Peer> {
    let stalls = ["", "HTTP/1.1 200", BAD_BODIES[0]].map(|response| (response, false));
    let ends = BAD_HEADS.into_iter().chain(BAD_BODIES).chain([""]);
    let mut peers = Vec::new();
    for (response, vanishes) in stalls
        .into_iter()
        .chain(ends.map(|response| (response, true)))
    {
        for body in [Body::empty(), Body::from_reader(Counted::default(), None)] {
            let (ctx, cancel) = gonet::context::Context::background().with_cancel();
            let request = http::Request::new(http::Method::POST, url, body).unwrap();
            let (client, request) = (client.clone(), request.with_context(&ctx));
            let call = spawn(move || {
                let mut response = client.send(request)?;
                response.body().read_to_end(&mut Vec::new())?;
                http::Result::Ok(response.status())
            });
            let mut peer = mock.accept();
            peer.head();
            peer.send(response);
            if vanishes {
                peer.hang_up();
            } else {
                gonet::time::after_func(ms(10), move || cancel.cancel());
            }
            let outcome = call.join().unwrap();
            assert!(
                !outcome.is_ok_and(|status| status.is_success()),
                "{response}"
            );
            peers.push(peer);
        }
    }
    peers
}

#[test]
fn bad_servers_leave_no_goroutine_or_descriptor_in_a_client_or_a_proxy() {
    in_child(|| {
        let (mock, client) = (Mock::new(), client());
        let proxy = ReverseProxy::new(&mock.url).unwrap().client(client.clone());
        let proxy = proxy.error_handler(|_, _, error| Err(error));
        let front = httptest::Server::start(http::Server::new(proxy).error_log(|_| ())).unwrap();
        // The test server has the caller of `serve`, and its accept loop.
        let before = (2, open_sockets());

        for url in [&*mock.url, front.url()] {
            let peers = mistreat(&client, url, &mock);
            eventually("only the mock's conns are left", || {
                client.close_idle_conns();
                (gonet::num_goroutine(), open_sockets()) == (before.0, before.1 + peers.len())
            });
        }

        // An idle conn that its server closes takes the pool's task with it.
        drop(mock.answer(&client, OK));
        eventually("the pool is empty", || {
            (gonet::num_goroutine(), open_sockets()) == before
        });
    });
}

#[test]
fn a_response_that_is_there_before_the_request_is_taken() {
    from_both(|| {
        let (conn, server) = crate::common::tcp_pair();
        server.write(OK.as_bytes()).unwrap();
        eventually("it has arrived", || conn.liveness() == Liveness::Readable);
        let client = client().dial(DialFn::new(move |_, _, _| Ok(conn.clone())));
        assert_eq!(text(client.get("http://a.example/")), "ok");
    });
}
