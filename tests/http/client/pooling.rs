//! Keeping HTTP/1 conns, and trying again when one has died.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use gonet::http::{self, Body, Method, Request, httptest};
use gonet::net::{Conn, DialFn, DynConn, Liveness};
use gonet::sync::Chan;

use super::mock::{Dials, Mock, OK, client, start_get, text};
use crate::common::{from_both, ms, spawn};

#[test]
fn one_conn_serves_responses_of_every_framing_read_or_not() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        let (_, mut peer) = mock.answer(&client, OK);
        for response in [
            "HTTP/1.1 204 No Content\r\n\r\n",
            "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
            "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
            "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\na",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n1\r\nc\r\n0\r\nT: v\r\n\r\n",
        ] {
            for is_read in [true, false] {
                let call = start_get(&client, &mock.url);
                peer.head();
                peer.send(response);
                let response = call.join().unwrap();
                if is_read {
                    text(response);
                }
            }
        }
        peer.serve(&client.clone().timeout(Duration::from_secs(60)), &mock.url);
    });
}

#[test]
fn a_conn_is_free_once_the_last_byte_has_been_read() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        let (response, mut peer) =
            mock.answer(&client, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
        let mut response = response.unwrap();
        peer.send("ok");
        assert_eq!(response.body().next_chunk().unwrap().unwrap(), "ok");
        peer.serve(&client, &mock.url);
    });
}

#[test]
fn a_conn_that_cannot_be_reused_is_closed() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        for response in [
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart",
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
            "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n",
            &format!("{OK}{OK}"),
        ] {
            let (response, mut peer) = mock.answer(&client, response);
            drop(response.unwrap());
            peer.await_close();
        }
    });
}

#[test]
fn an_idle_conn_is_closed_for_each_of_its_reasons() {
    from_both(|| {
        let mock = Mock::new();
        let idle = |client: &http::Client| mock.answer(client, OK).1;
        let mut peer = idle(&client());
        peer.await_close();

        for kept in [
            client().idle_conn_timeout(ms(10)),
            client().max_idle_conns_per_host(0),
            client().max_idle_conns(0),
        ] {
            idle(&kept).await_close();
        }
        let kept = client();
        let mut peer = idle(&kept);
        kept.close_idle_conns();
        peer.await_close();

        let mut peer = idle(&kept);
        peer.conn.close_write().unwrap();
        peer.await_close();

        let mut peer = idle(&kept);
        peer.send("HTTP/1.1 408 Request Timeout\r\n\r\n");
        peer.await_close();
    });
}

#[test]
fn the_oldest_idle_conn_makes_room() {
    from_both(|| {
        let client = client().max_idle_conns(2);
        let mocks = [(); 3].map(|()| Mock::new());
        let mut peers = mocks.each_ref().map(|mock| mock.answer(&client, OK).1);
        peers[0].await_close();
        peers[1].serve(&client, &mocks[1].url);
        peers[2].serve(&client, &mocks[2].url);
    });
}

#[test]
fn a_conn_of_the_callers_own_kind_is_closed_and_not_only_dropped() {
    struct Noting(DynConn, Chan<()>);
    impl Conn for Noting {
        gonet::embed!(Conn from self.0, except close);
        fn close(&self) -> gonet::net::Result<()> {
            self.1.close();
            self.0.close()
        }
    }
    from_both(|| {
        let (mock, closed) = (Mock::new(), Chan::new(0));
        let (dial, noted) = (Dials::to(mock.listener.addr()).dial_fn(), closed.clone());
        let wrap = DialFn::new(move |ctx, network, address| {
            Ok(DynConn::new(Noting(
                dial.dial(ctx, network, address)?,
                noted.clone(),
            )))
        });
        let (_, _peer) = mock.answer(&client().dial(wrap), OK);
        assert_eq!(closed.recv(), None);
    });
}

#[test]
fn only_a_request_that_is_safe_to_repeat_is_retried_after_it_was_sent() {
    from_both(|| {
        let reader = || Body::from_reader(&b"b"[..], 1);
        for (method, key, body, is_retried) in [
            (Method::GET, None, Body::empty(), true),
            (Method::OPTIONS, None, "b".into(), true),
            (Method::POST, Some("idempotency-key"), "b".into(), true),
            (Method::POST, Some("x-idempotency-key"), "b".into(), true),
            (Method::POST, Some("idempotency-key"), reader(), false),
            (Method::POST, None, "b".into(), false),
            (Method::DELETE, None, Body::empty(), false),
        ] {
            let (mock, client) = (Mock::new(), client());
            let (_, mut first) = mock.answer(&client, OK);
            let len = body.remaining().unwrap() as usize;
            let mut request = Request::new(method, &mock.url, body).unwrap();
            key.map(|key| request.headers_mut().insert(key, 1.into()));
            let call = spawn(move || client.send(request));
            let sent = (first.head(), first.take(len));
            drop(first);
            if is_retried {
                let mut second = mock.accept();
                assert_eq!((second.head(), second.take(len)), sent);
                second.send(OK);
                assert_eq!(text(call.join().unwrap()), "ok");
            } else {
                assert_eq!(
                    call.join().unwrap().unwrap_err().kind(),
                    ErrorKind::UnexpectedEof
                );
            }
        }
    });
}

#[test]
fn nothing_is_retried_on_a_new_conn_or_after_a_part_of_the_response() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        let call = start_get(&client, &mock.url);
        mock.accept().head();
        assert_eq!(
            call.join().unwrap().unwrap_err().kind(),
            ErrorKind::UnexpectedEof
        );

        let (_, mut peer) = mock.answer(&client, OK);
        let call = start_get(&client, &mock.url);
        peer.head();
        peer.send("HTTP/1.1 2");
        drop(peer);
        assert_eq!(
            call.join().unwrap().unwrap_err().kind(),
            ErrorKind::UnexpectedEof
        );
    });
}

/// Sends each conn that `dial` makes on `dialled`.
fn noting(dial: DialFn, dialled: &Chan<DynConn>) -> DialFn {
    let dialled = dialled.clone();
    DialFn::new(move |ctx, network, address| {
        let conn = dial.dial(ctx, network, address)?;
        dialled.send(conn.clone()).unwrap();
        Ok(conn)
    })
}

#[test]
fn a_post_does_not_use_a_conn_that_the_server_has_just_closed() {
    from_both(|| {
        let (mock, dialled) = (Mock::new(), Chan::new(1));
        let dial = Dials::to(mock.listener.addr()).dial_fn();
        let client = client().dial(noting(dial, &dialled));
        let (_, mut peer) = mock.answer(&client, OK);
        for _ in 0..10 {
            let (client, url, idle) = (client.clone(), mock.url.clone(), dialled.recv().unwrap());
            let call = spawn(move || {
                peer.conn.close_write().unwrap();
                // It does not park, so that the poller has little chance to see the close first.
                while idle.liveness() != Liveness::Dead {}
                client.post(&url, "a/b", Body::from_reader(&b"b"[..], 1))
            });
            peer = mock.accept();
            peer.head();
            peer.take(1);
            peer.send(OK);
            assert_eq!(text(call.join().unwrap()), "ok");
        }
    });
}

#[test]
fn concurrent_callers_get_their_own_responses_over_few_conns() {
    from_both(|| {
        for http2 in [false, true] {
            let server = http::Server::new(http::handler_func(|w, r| {
                let repeat = r.uri().path().len().pow(5);
                Ok(w.write_all(r.uri().path().repeat(repeat).as_bytes())?)
            }));
            let server = httptest::Server::start(server.unencrypted_http2(http2)).unwrap();
            let dials = Dials::to(server.addr());
            let client = client().dial(dials.dial_fn()).unencrypted_http2(http2);
            let callers = Vec::from_iter((0..8).map(|caller| {
                let client = client.clone();
                spawn(move || {
                    for path in (0..12).map(|n| format!("/{caller}/{}", n * 11)) {
                        let body = text(client.get(&format!("http://a.example{path}")));
                        assert!(body == path.repeat(path.len().pow(5)));
                    }
                })
            }));
            callers
                .into_iter()
                .for_each(|caller| caller.join().unwrap());
            assert!(dials.asked.len() <= 8, "{} conns", dials.asked.len());
        }
    });
}

#[test]
fn a_body_of_unknown_length_is_not_lost_on_a_conn_that_has_become_http10() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client());
        let old = "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n";
        let (_, _first) = mock.answer(&client, old);
        let url = mock.url.clone();
        spawn(move || client.post(&url, "a/b", Body::from_reader(&b"b"[..], None)));
        let mut second = mock.accept();
        assert!(second.head().contains("Transfer-Encoding: chunked\n"));
        assert_eq!(second.take(6), b"1\r\nb\r\n");
    });
}

#[cfg(feature = "sim")]
#[test]
fn only_one_of_several_equally_old_conns_makes_room() {
    gonet::sim::run(|| {
        let server = httptest::Server::new(http::not_found).unwrap();
        let (dial, dialled) = (Dials::to(server.addr()).dial_fn(), Chan::new(3));
        let client = client().dial(noting(dial, &dialled)).max_idle_conns(2);
        for host in ["a", "b", "c"] {
            text(client.get(&format!("http://{host}.example/")));
        }
        gonet::sim::wait();
        let is_closed = [(); 3].map(|()| dialled.recv().unwrap().liveness() == Liveness::Dead);
        assert_eq!(is_closed.into_iter().filter(|&it| it).count(), 1);
    });
}
