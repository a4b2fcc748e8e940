//! Sharing HTTP/2 conns, and what a server's frames make the client do.

use std::io::{ErrorKind, Write};

use gonet::http::{self, Body, Client, Method, Request, Version, httptest};
use gonet::sync::{Chan, WaitGroup};

use super::mock::{Dials, Mock, body_error, client, start_get, text};
use crate::common::{from_both, ms, spawn};
use crate::frames::*;

/// `:status: 200`, by its index in HPACK's static table.
const STATUS_200: &[u8] = &[0x88];

type Call = gonet::runtime::JoinHandle<http::Result<http::Response>>;

fn h2c() -> Client {
    client().unencrypted_http2(true)
}

/// The server's end of a conn.
impl Frames {
    fn accept(mock: &Mock) -> Self {
        let frames = Self::new(mock.listener.accept().unwrap());
        assert_eq!(frames.take(PREFACE.len()), PREFACE);
        frames.send(SETTINGS, 0, 0, &[]);
        frames.next(SETTINGS);
        frames.send(SETTINGS, ACK, 0, &[]);
        frames
    }

    /// Answers the next request, which is that of `call`.
    fn serve(self, call: Call) -> Self {
        let stream = self.next(HEADERS).stream;
        self.send(HEADERS, END_HEADERS, stream, STATUS_200);
        self.send(DATA, END_STREAM, stream, b"ok");
        assert_eq!(text(call.join().unwrap()), "ok");
        self
    }

    fn go_away(&self, last_stream: u32, code: u32) {
        let payload = [last_stream.to_be_bytes(), code.to_be_bytes()];
        self.send(GOAWAY, 0, 0, &payload.concat());
    }
}

fn start_post(client: &Client, url: &str) -> Call {
    let (client, url) = (client.clone(), url.to_owned());
    spawn(move || client.post(&url, "a/b", "body"))
}

#[test]
fn requests_share_a_conn_until_the_server_allows_no_more_streams() {
    from_both(|| {
        let gate = Chan::<()>::new(0);
        let inner = gate.clone();
        let server = http::Server::new(http::handler_func(move |w, _| {
            w.flush()?;
            inner.recv();
            Ok(write!(w, "ok")?)
        }));
        let server = server.unencrypted_http2(true).max_concurrent_streams(3);
        let server = httptest::Server::start(server).unwrap();
        let dials = Dials::to(server.addr());
        let client = h2c().dial(dials.dial_fn());
        let responses = [1, 1, 1, 2, 2, 2, 3].map(|conns| {
            let response = client.get(server.url()).unwrap();
            assert_eq!(
                (response.version(), dials.asked.len()),
                (Version::HTTP_2, conns)
            );
            response
        });
        gate.close();
        assert!(
            responses
                .into_iter()
                .all(|response| text(Ok(response)) == "ok")
        );
    });
}

#[test]
fn responses_that_nobody_reads_do_not_hold_up_the_others() {
    from_both(|| {
        let written = WaitGroup::new();
        written.add(3);
        let inner = written.clone();
        let server = http::Server::new(http::handler_func(move |w, r| {
            if r.uri().path() == "/large" {
                w.write_bytes(vec![0; 3 << 20].into())?;
                inner.done();
            }
            Ok(write!(w, "ok")?)
        }));
        let server = httptest::Server::start(server.unencrypted_http2(true)).unwrap();
        let client = h2c();
        let _unread = [(); 3].map(|()| client.get(&format!("{}/large", server.url())).unwrap());
        written.wait();
        assert_eq!(text(client.get(server.url())), "ok");
    });
}

#[test]
fn fields_about_an_http1_conn_are_left_out_and_host_is_the_authority() {
    from_both(|| {
        let server = http::Server::new(http::handler_func(|w, r| {
            let names = Vec::from_iter(r.headers().keys().map(|name| name.as_str()));
            Ok(write!(w, "{} {names:?}", r.host())?)
        }));
        let server = httptest::Server::start(server.unencrypted_http2(true)).unwrap();
        let mut request = Request::new(Method::GET, server.url(), Body::empty()).unwrap();
        for (name, value) in [
            ("host", "b.example"),
            ("connection", "close"),
            ("keep-alive", "1"),
            ("te", "gzip, trailers"),
        ] {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        assert_eq!(text(h2c().round_trip(request)), "b.example [\"te\"]");
    });
}

#[test]
fn a_request_that_the_server_has_not_processed_is_sent_again() {
    from_both(|| {
        let (mock, client) = (Mock::new(), h2c());
        let call = start_post(&client, &mock.url);
        let first = Frames::accept(&mock);
        let refused = first.next(HEADERS).stream;
        first.reset(refused, REFUSED_STREAM);
        assert!(first.next(HEADERS).stream > refused);
        first.go_away(refused, NO_ERROR);
        Frames::accept(&mock).serve(call);
        first.await_close();
    });
}

#[test]
fn a_request_that_the_server_may_have_processed_is_not() {
    from_both(|| {
        for ending in ["reset", "go away", "fail", "malformed", "garbage"] {
            let mock = Mock::new();
            let call = start_post(&h2c(), &mock.url);
            let frames = Frames::accept(&mock);
            let stream = frames.next(DATA).stream;
            match ending {
                "reset" => frames.reset(stream, INTERNAL_ERROR),
                "go away" => frames.go_away(stream, NO_ERROR),
                "fail" => frames.go_away(stream, INTERNAL_ERROR),
                "malformed" => frames.reset(stream, PROTOCOL_ERROR),
                _ => frames.send(DATA, 0, 0, b"no stream has the number 0"),
            }
            let _ = frames.conn.close_write();
            call.join().unwrap().unwrap_err();
            frames.await_close();
        }
    });
}

#[test]
fn a_request_after_the_last_stream_of_a_failed_conn_is_sent_again() {
    from_both(|| {
        let (mock, client) = (Mock::new(), h2c());
        let call = start_post(&client, &mock.url);
        let first = Frames::accept(&mock).serve(call);
        let call = start_post(&client, &mock.url);
        first.go_away(first.next(HEADERS).stream - 2, INTERNAL_ERROR);
        Frames::accept(&mock).serve(call);
    });
}

#[test]
fn a_conn_that_resets_every_request_is_replaced() {
    from_both(|| {
        for (code, resets, failures) in [
            (PROTOCOL_ERROR, 1, 0),
            (REFUSED_STREAM, 2, 0),
            (INTERNAL_ERROR, 2, 2),
        ] {
            let (mock, client) = (Mock::new(), h2c());
            let call = start_get(&client, &mock.url);
            let first = Frames::accept(&mock).serve(call);
            let mut call = start_get(&client, &mock.url);
            for index in 0..resets {
                first.reset(first.next(HEADERS).stream, code);
                if index < failures {
                    call.join().unwrap().unwrap_err();
                    call = start_get(&client, &mock.url);
                }
            }
            Frames::accept(&mock).serve(call);
            first.await_close();
        }
    });
}

#[test]
fn a_conn_that_resets_some_requests_is_kept() {
    from_both(|| {
        let (mock, client) = (Mock::new(), h2c());
        let call = start_get(&client, &mock.url);
        let mut frames = Frames::accept(&mock).serve(call);
        for _ in 0..3 {
            let call = start_get(&client, &mock.url);
            frames.reset(frames.next(HEADERS).stream, INTERNAL_ERROR);
            call.join().unwrap().unwrap_err();
            frames = frames.serve(start_get(&client, &mock.url));
        }
    });
}

#[test]
fn small_frames_that_nobody_reads_are_joined_and_hurt_no_other_stream() {
    from_both(|| {
        let (mock, client) = (Mock::new(), h2c());
        let call = start_get(&client, &mock.url);
        let frames = Frames::accept(&mock);
        let stream = frames.next(HEADERS).stream;
        frames.send(HEADERS, END_HEADERS, stream, STATUS_200);
        let mut response = call.join().unwrap().unwrap();
        frames.write(&encode(DATA, 0, stream, b"ab").repeat(140_000));
        frames.send(DATA, END_STREAM, stream, b"");
        let _frames = frames.serve(start_get(&client, &mock.url));

        let chunks = std::iter::from_fn(|| response.body().next_chunk().unwrap());
        let chunks = Vec::from_iter(chunks);
        assert!(chunks.concat() == b"ab".repeat(140_000));
        assert!(chunks.len() < 20, "{} chunks", chunks.len());
    });
}

#[test]
fn a_flood_of_empty_frames_ends_the_conn() {
    from_both(|| {
        let mock = Mock::new();
        let call = start_get(&h2c(), &mock.url);
        let frames = Frames::accept(&mock);
        let stream = frames.next(HEADERS).stream;
        frames.send(HEADERS, END_HEADERS, stream, STATUS_200);
        let mut response = call.join().unwrap().unwrap();
        frames.write(&encode(DATA, 0, stream, b"").repeat(200));
        let error = body_error(&mut response).to_string();
        assert!(error.contains("excessive load"), "{error}");
    });
}

#[test]
fn a_get_is_sent_again_when_a_shared_conn_dies_under_it() {
    from_both(|| {
        let (mock, client) = (Mock::new(), h2c());
        let call = start_get(&client, &mock.url);
        let first = Frames::accept(&mock).serve(call);
        let call = start_get(&client, &mock.url);
        first.next(HEADERS);
        drop(first);
        Frames::accept(&mock).serve(call);
    });
}

#[test]
fn a_body_that_is_reset_or_cut_is_an_error() {
    from_both(|| {
        for is_reset in [true, false] {
            let mock = Mock::new();
            let call = start_get(&h2c(), &mock.url);
            let frames = Frames::accept(&mock);
            let stream = frames.next(HEADERS).stream;
            frames.send(HEADERS, END_HEADERS, stream, STATUS_200);
            frames.send(DATA, 0, stream, b"part");
            let mut response = call.join().unwrap().unwrap();
            match is_reset {
                true => frames.reset(stream, NO_ERROR),
                false => frames.conn.close_write().unwrap(),
            }
            let error = body_error(&mut response);
            assert_eq!(
                error.kind() != ErrorKind::UnexpectedEof,
                is_reset,
                "{error}"
            );
            drop(response);
            frames.await_close();
        }
    });
}

#[test]
fn endless_informational_responses_are_refused() {
    from_both(|| {
        let mock = Mock::new();
        let call = start_get(&h2c(), &mock.url);
        let frames = Frames::accept(&mock);
        let stream = frames.next(HEADERS).stream;
        // `:status`, by its index, with the literal value 103.
        (0..101).for_each(|_| frames.send(HEADERS, END_HEADERS, stream, b"\x08\x03103"));
        let error = call.join().unwrap().unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("too many 1xx informational responses"),
            "{error}"
        );
    });
}

#[test]
fn an_idle_conn_is_closed_for_each_of_its_reasons() {
    from_both(|| {
        let mock = Mock::new();
        let idle = |client: &Client| {
            let call = start_get(client, &mock.url);
            Frames::accept(&mock).serve(call)
        };
        let frames = idle(&h2c());
        frames.await_close();

        for kept in [
            h2c().idle_conn_timeout(ms(10)),
            h2c().max_idle_conns_per_host(0),
            h2c().max_idle_conns(0),
        ] {
            idle(&kept).await_close();
        }

        let kept = h2c();
        let frames = idle(&kept);
        kept.close_idle_conns();
        frames.await_close();

        let frames = idle(&kept);
        frames.go_away(1, NO_ERROR);
        frames.await_close();
    });
}

#[cfg(feature = "sim")]
#[test]
fn a_conn_is_replaced_only_if_it_does_not_answer_a_ping() {
    use gonet::net::{self, DialFn, Dialer};
    use gonet::sim::{self, Host, Link};
    use gonet::{context::Context, time};

    sim::run(|| {
        let server = http::Server::new(http::handler_func(|w, r| {
            if r.uri().path() == "/slow" {
                r.context().done().recv();
            }
            Ok(write!(w, "ok")?)
        }));
        let (server, host) = (server.unencrypted_http2(true), Host::new("a"));
        let (listener, serving) = (host.run(|| net::listen("tcp", ":80")), server.clone());
        host.go(move || serving.serve(listener.unwrap()));
        let link = Link::between(&Host::current(), &host);
        let dials = Chan::new(16);
        let dialled = dials.clone();
        let client = h2c().dial(DialFn::new(move |ctx, network, address| {
            dialled.send(()).unwrap();
            Dialer::new().dial_context(ctx, network, address)
        }));
        let give_up = |times_out: bool| {
            let (ctx, cancel) = Context::background().with_timeout(ms(1000));
            if !times_out {
                time::after_func(ms(500), move || cancel.cancel());
            }
            let error = ctx.run(|| client.get("http://a/slow")).unwrap_err();
            assert_eq!(error.is_timeout(), times_out);
        };
        let dials_after_a_call = || {
            assert_eq!(text(client.get("http://a/")), "ok");
            dials.len()
        };

        for times_out in [true, false, true] {
            give_up(times_out);
            time::sleep(ms(6000));
            assert_eq!(dials_after_a_call(), 1);
        }
        link.partition();
        give_up(false);
        time::sleep(ms(6000));
        link.heal();
        assert_eq!(dials_after_a_call(), 2);

        link.partition();
        give_up(true);
        assert_eq!(dials.len(), 2);
        give_up(true);
        assert_eq!(
            dials.len(),
            3,
            "the next request does not wait for the ping"
        );
        link.heal();
        server.close().unwrap();
    });
}

#[cfg(feature = "sim")]
#[test]
fn periodic_pings_keep_a_quiet_conn_and_end_a_silent_one() {
    use gonet::{sim, time};

    sim::run(|| {
        let mock = Mock::new();
        let call = start_get(&h2c().http2_ping_interval(ms(30_000)), &mock.url);
        let frames = Frames::accept(&mock);
        frames.send(
            HEADERS,
            END_HEADERS,
            frames.next(HEADERS).stream,
            STATUS_200,
        );
        let mut response = call.join().unwrap().unwrap();
        for _ in 0..3 {
            let start = time::now();
            let ping = frames.next(PING);
            assert_eq!(time::since(start).as_secs(), 30);
            frames.send(PING, ACK, 0, &ping.payload);
        }
        let start = time::now();
        let error = body_error(&mut response);
        assert!(error.is_timeout(), "{error}");
        assert_eq!(time::since(start).as_secs(), 45);
    });
}
