//! Requests that wait for a conn, and the dials that serve them.

use std::io::Write;
use std::sync::mpsc;

use gonet::context::Context;
use gonet::http::{self, Client, StatusCode, httptest};
use gonet::net::{DialFn, Dialer};
use gonet::sync::Chan;

use super::mock::{Dials, Mock, OK, Peer, client, start_get, text};
use crate::common::{Child, blocked, from_both, spawn};

/// A dial that has begun. It connects when `go_on` is closed, and fails when `ctx` ends.
struct HeldDial {
    ctx: Context,
    go_on: Chan<()>,
}

/// A client of `mock` whose dials the test holds up.
fn holding(mock: &Mock) -> (Client, Chan<HeldDial>) {
    let (dials, address) = (Chan::new(16), mock.listener.addr().to_string());
    let begun = dials.clone();
    let dial = DialFn::new(move |ctx, network, _| {
        let go_on = Chan::new(0);
        let held = HeldDial {
            ctx: ctx.clone(),
            go_on: go_on.clone(),
        };
        assert!(begun.send(held).is_ok());
        ctx.block_on(go_on.recv_async())?;
        Dialer::new().dial_context(ctx, network, &address)
    });
    (client().dial(dial), dials)
}

#[test]
fn a_request_that_waits_for_its_dial_takes_a_conn_that_becomes_idle() {
    from_both(|| {
        let mock = Mock::new();
        let (client, dials) = holding(&mock);
        let first = start_get(&client, &mock.url);
        dials.recv().unwrap().go_on.close();
        let mut peer = mock.accept();
        peer.head();
        let second = start_get(&client, &mock.url);
        let held = dials.recv().unwrap();
        peer.send(OK);
        assert_eq!(text(first.join().unwrap()), "ok");
        peer.head();

        // The dial goes on, and a later request has its conn.
        let third = start_get(&client, &mock.url);
        held.go_on.close();
        let mut other = mock.accept();
        other.head();
        for (peer, call) in [(peer, second), (other, third)] {
            peer.send(OK);
            assert_eq!(text(call.join().unwrap()), "ok");
        }
    });
}

#[test]
fn a_dial_outlives_its_request_with_its_values_until_the_idle_conns_are_closed() {
    from_both(|| {
        for drops_client in [false, true] {
            let mock = Mock::new();
            let (client, dials) = holding(&mock);
            let (ctx, cancel) = Context::background().with_value(7_u8).with_cancel();
            let request = http::Request::new(http::Method::GET, &mock.url, "").unwrap();
            let sender = client.clone();
            let call = spawn(move || sender.send(request.with_context(&ctx)));
            let held = dials.recv().unwrap();
            cancel.cancel();
            assert!(call.join().unwrap().unwrap_err().is_canceled());
            assert_eq!((held.ctx.value(), held.ctx.err()), (Some(&7_u8), None));

            // It may be stuck, so the next request does not rely on it.
            let call = start_get(&client, &mock.url);
            dials.recv().unwrap().go_on.close();
            let mut peer = mock.accept();
            peer.head();
            peer.send(OK);
            assert_eq!(text(call.join().unwrap()), "ok");
            match drops_client {
                true => drop(client),
                false => client.close_idle_conns(),
            }
            held.ctx.done().recv();
        }
    });
}

#[test]
fn no_more_dials_outlive_their_requests_than_the_pool_could_keep() {
    from_both(|| {
        let mock = Mock::new();
        let (client, dials) = holding(&mock);
        let client = client.max_idle_conns_per_host(1);
        let held = [(); 2].map(|()| {
            let (ctx, cancel) = Context::background().with_cancel();
            let (client, url) = (client.clone(), mock.url.clone());
            let call = spawn(move || ctx.run(|| client.get(&url)));
            let held = dials.recv().unwrap();
            cancel.cancel();
            call.join().unwrap().unwrap_err();
            held
        });
        held[0].ctx.done().recv();
        assert_eq!(held[1].ctx.err(), None);
    });
}

#[test]
fn at_the_limit_a_request_waits_for_a_conn_to_be_free_or_closed() {
    from_both(|| {
        let (mock, client) = (Mock::new(), client().max_conns_per_host(1));
        let get = |ctx: Context| {
            let (client, url) = (client.clone(), mock.url.clone());
            blocked(move || ctx.run(|| client.get(&url)))
        };
        let first = start_get(&client, &mock.url);
        let mut peer = mock.accept();
        peer.head();
        let (ctx, cancel) = Context::background().with_cancel();
        let (leaving, second) = (get(ctx), get(Context::background()));
        cancel.cancel();
        assert!(leaving.join().unwrap().unwrap_err().is_canceled());
        peer.send(OK);
        assert_eq!(text(first.join().unwrap()), "ok");

        peer.head();
        let third = get(Context::background());
        peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        second.join().unwrap().unwrap();
        let mut peer = mock.accept();
        peer.head();
        peer.send(OK);
        assert_eq!(text(third.join().unwrap()), "ok");
    });
}

#[test]
fn many_callers_share_the_conns_that_the_limit_allows() {
    from_both(|| {
        for (http2, idle) in [(false, 9), (true, 9), (false, 0), (true, 0)] {
            let hello = http::handler_func(|w, _| Ok(w.write_all(b"hello")?));
            let server = http::Server::new(hello).unencrypted_http2(http2);
            let server = httptest::Server::start(server).unwrap();
            let dials = Dials::to(server.addr());
            let client = client().dial(dials.dial_fn()).unencrypted_http2(http2);
            let client = client.max_conns_per_host(2).max_idle_conns_per_host(idle);
            let calls = [(); 40].map(|()| {
                let client = client.clone();
                spawn(move || text(client.get("http://a.example/")))
            });
            for call in calls {
                assert_eq!(call.join().unwrap(), "hello");
            }
            match idle {
                0 => assert_eq!(dials.asked.len(), 40),
                _ => assert!(dials.asked.len() <= 2),
            }
        }
    });
}

#[test]
fn at_the_limit_a_request_waits_for_a_stream() {
    from_both(|| {
        let gate = Chan::<()>::new(0);
        let inner = gate.clone();
        let held = http::handler_func(move |w, _| {
            w.flush()?;
            inner.recv();
            Ok(())
        });
        let server = http::Server::new(held).unencrypted_http2(true);
        let server = httptest::Server::start(server.max_concurrent_streams(1)).unwrap();
        let dials = Dials::to(server.addr());
        let client = client().dial(dials.dial_fn()).unencrypted_http2(true);
        let client = client.max_conns_per_host(1);
        let first = client.get("http://a.example/");
        let second = blocked(move || client.get("http://a.example/"));
        gate.close();
        assert_eq!(text(first), "");
        assert_eq!(text(second.join().unwrap()), "");
        assert_eq!(dials.asked.len(), 1);
    });
}

#[test]
fn a_dial_that_fails_or_panics_frees_its_place() {
    from_both(|| {
        for panics in [false, true] {
            let dial = DialFn::new(move |_, _, _| match panics {
                true => std::panic::resume_unwind(Box::new(())),
                false => Err(gonet::net::Error::other("no route")),
            });
            let client = client().dial(dial).max_conns_per_host(1);
            for call in [(); 3].map(|()| start_get(&client, "http://a.example/")) {
                let error = call.join().unwrap().unwrap_err().to_string();
                assert_eq!(error.ends_with("no route"), !panics, "{error}");
            }
        }
    });
}

#[test]
fn a_request_does_not_wait_for_ever_on_a_dial_that_another_has_left() {
    from_both(|| {
        let mock = Mock::new();
        let (client, dials) = holding(&mock);
        let first = start_get(&client, &mock.url);
        dials.recv().unwrap().go_on.close();
        let mut peer = mock.accept();
        peer.head();
        let _second = start_get(&client, &mock.url);
        let _stuck = dials.recv().unwrap();
        peer.send(OK);
        assert_eq!(text(first.join().unwrap()), "ok");
        peer.head();

        let third = start_get(&client, &mock.url);
        dials.recv().unwrap().go_on.close();
        let mut other = mock.accept();
        other.head();
        other.send(OK);
        assert_eq!(text(third.join().unwrap()), "ok");
    });
}

/// The goroutine that made the conn keeps the only worker, until the test's thread has finished.
#[test]
fn a_goroutine_that_blocks_after_using_a_client_delays_no_other_caller() {
    Child::new().env("GONET_WORKERS", "1").run(|| {
        // A HEADERS frame that has the status 200 and ends its stream.
        let response = |stream: u8| [0, 0, 1, 1, 5, 0, 0, 0, stream, 0x88];
        let await_request = |peer: &mut Peer| {
            loop {
                let header = peer.take(9);
                peer.take(usize::from(header[2]));
                if header[3] == 1 {
                    break header[8];
                }
            }
        };
        let (mock, client) = (Mock::new(), client().unencrypted_http2(true));
        let (held, release) = (mpsc::channel(), mpsc::channel::<()>());
        let (first, url) = (client.clone(), mock.url.clone());
        gonet::go(move || {
            held.0.send(first.get(&url).unwrap().status()).unwrap();
            let _ = release.1.recv();
        });
        let mut peer = mock.accept();
        peer.take(24);
        peer.send([0, 0, 0, 4, 0, 0, 0, 0, 0]);
        let stream = await_request(&mut peer);
        peer.send(response(stream));
        assert_eq!(held.1.recv().unwrap(), 200);

        let url = mock.url.clone();
        let second = std::thread::spawn(move || {
            let status = client.get(&url).unwrap().status();
            // A new conn needs a dial, and a task to drive it.
            (status, client.max_idle_conns(1).get(&url).unwrap().status())
        });
        let stream = await_request(&mut peer);
        peer.send(response(stream));
        let mut peer = mock.accept();
        peer.take(24);
        peer.send([0, 0, 0, 4, 0, 0, 0, 0, 0]);
        let stream = await_request(&mut peer);
        peer.send(response(stream));
        assert_eq!(second.join().unwrap(), (StatusCode::OK, StatusCode::OK));
        drop(release.0);
    });
}
