//! Timeouts and cancellation, at each stage of a call.

use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::http::{self, Body, Handler, Method, Request, StatusCode};
use gonet::net::DialFn;
use gonet::sync::Chan;

use super::mock::{Fed, Mock, body_error, client, in_both_versions, text};
use crate::common::{from_both, ms, spawn, stalled_listener};

/// Sends the head and a first piece if the path is `/body`, and waits for the client to leave. It
/// reports when it starts to wait, and when it stops.
pub(super) fn stalling(events: &Chan<&'static str>) -> impl Handler + use<> {
    let events = events.clone();
    http::handler_func(move |w, r| {
        if r.uri().path() == "/body" {
            w.write_all(b"first")?;
            w.flush()?;
        }
        events.send("waiting").unwrap();
        r.context().done().recv();
        events.send("left").unwrap();
        Ok(())
    })
}

fn get_under(ctx: &Context, url: &str) -> Request {
    Request::new(Method::GET, url, "")
        .unwrap()
        .with_context(ctx)
}

#[test]
fn cancelling_ends_the_wait_for_the_head_and_tells_the_server() {
    from_both(|| {
        let events = Chan::new(2);
        in_both_versions(
            || stalling(&events),
            |client, url| {
                for is_ambient in [false, true] {
                    let (ctx, cancel) = Context::background().with_cancel();
                    let (client, url) = (client.clone(), url.to_owned());
                    let call = spawn(move || match is_ambient {
                        true => ctx.run(|| client.get(&url)),
                        false => client.send(get_under(&ctx, &url)),
                    });
                    assert_eq!(events.recv(), Some("waiting"));
                    cancel.cancel();
                    assert!(call.join().unwrap().unwrap_err().is_canceled());
                    assert_eq!(events.recv(), Some("left"));
                }
            },
        );
    });
}

#[test]
fn cancelling_or_dropping_a_response_tells_the_server_though_nobody_reads() {
    from_both(|| {
        let events = Chan::new(2);
        in_both_versions(
            || stalling(&events),
            |client, url| {
                let (ctx, cancel) = Context::background().with_cancel();
                let mut response = client
                    .send(get_under(&ctx, &format!("{url}/body")))
                    .unwrap();
                cancel.cancel();
                assert_eq!(
                    [events.recv(), events.recv()],
                    [Some("waiting"), Some("left")]
                );
                assert!(body_error(&mut response).is_canceled());

                drop(client.get(&format!("{url}/body")).unwrap());
                assert_eq!(
                    [events.recv(), events.recv()],
                    [Some("waiting"), Some("left")]
                );
            },
        );
    });
}

#[test]
fn an_ended_context_dials_nothing() {
    let (ctx, cancel) = Context::background().with_cancel();
    cancel.cancel();
    let client = client().dial(DialFn::new(|_, _, address| panic!("dialled {address}")));
    let url = "http://a.example/";
    assert!(client.send(get_under(&ctx, url)).unwrap_err().is_canceled());
    assert!(ctx.run(|| client.get(url)).unwrap_err().is_canceled());
}

#[test]
fn the_timeout_covers_the_dial_the_head_and_the_body() {
    fn times_out(client: &http::Client, url: &str) {
        let start = Instant::now();
        let response = client.clone().timeout(ms(60)).get(url);
        let error = response.map_or_else(|error| error, |mut response| body_error(&mut response));
        assert!(error.is_timeout(), "{error}");
        assert!(start.elapsed() >= ms(60));
    }
    from_both(|| {
        let port = stalled_listener();
        times_out(&client(), &format!("http://{}", port.addr));
        in_both_versions(
            || stalling(&Chan::new(4)),
            |client, url| {
                times_out(&client, url);
                times_out(&client, &format!("{url}/body"));
            },
        );
    });
}

#[test]
fn the_timeout_covers_all_the_redirects_together() {
    let slow = http::handler_func(|w, r| {
        gonet::time::sleep(ms(20));
        http::redirect(w, r, "/", StatusCode::FOUND)
    });
    from_both(move || {
        in_both_versions(
            || slow,
            |client, url| {
                assert!(client.timeout(ms(100)).get(url).unwrap_err().is_timeout());
            },
        );
    });
}

#[test]
fn a_reader_that_blocks_does_not_hold_up_the_timeout() {
    from_both(|| {
        in_both_versions(
            || stalling(&Chan::new(2)),
            |client, url| {
                let feed = Chan::new(0);
                let body = Body::from_reader(Fed(feed.clone()), None);
                assert!(
                    client
                        .timeout(ms(30))
                        .post(url, "a/b", body)
                        .unwrap_err()
                        .is_timeout()
                );
                feed.close();
            },
        );
    });
}

#[test]
fn the_header_timeout_starts_after_the_upload_and_spares_the_body() {
    from_both(|| {
        let (mock, feed) = (Mock::new(), Chan::new(0));
        let (url, body) = (mock.url.clone(), Body::from_reader(Fed(feed.clone()), None));
        let call = spawn(move || {
            client()
                .response_header_timeout(ms(10))
                .post(&url, "a/b", body)
        });
        let mut peer = mock.accept();
        peer.head();
        gonet::time::sleep(ms(40));
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
        let response = call.join().unwrap();
        feed.close();
        gonet::time::sleep(ms(40));
        peer.send("ok");
        assert_eq!(text(response), "ok");

        in_both_versions(
            || stalling(&Chan::new(4)),
            |client, url| {
                let client = client.response_header_timeout(ms(10));
                for body in [Body::empty(), Body::from_reader(&b"b"[..], None)] {
                    let error = client.post(url, "a/b", body).unwrap_err();
                    assert!(error.is_timeout());
                    assert!(
                        error
                            .to_string()
                            .ends_with("timeout awaiting response headers")
                    );
                }
            },
        );
    });
}

#[test]
fn a_run_that_ends_interrupts_one_read_and_loses_nothing() {
    from_both(|| {
        let mock = Mock::new();
        let client = client().timeout(Duration::ZERO);
        let (response, peer) = mock.answer(&client, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
        let mut response = response.unwrap();
        let (ctx, _) = Context::background().with_timeout(ms(5));
        assert!(ctx.run(|| body_error(&mut response)).is_timeout());
        peer.send("ok");
        assert_eq!(text(Ok(response)), "ok");
    });
}

#[test]
fn the_server_learns_of_a_cancellation_while_the_bodys_reader_blocks() {
    from_both(|| {
        let events = Chan::new(2);
        in_both_versions(
            || stalling(&events),
            |client, url| {
                for path in ["/head", "/body"] {
                    let (feed, (ctx, cancel)) = (Chan::new(0), Context::background().with_cancel());
                    let mut request = get_under(&ctx, &format!("{url}{path}"));
                    *request.body() = Body::from_reader(Fed(feed.clone()), None);
                    let client = client.clone();
                    let call = spawn(move || client.send(request));
                    assert_eq!(events.recv(), Some("waiting"));
                    cancel.cancel();
                    assert_eq!(events.recv(), Some("left"));
                    feed.close();
                    drop(call.join().unwrap());
                }
            },
        );
    });
}

/// A close would wait behind any of the body that the server has not read.
#[test]
fn an_upload_that_is_given_up_resets_its_conn() {
    from_both(|| {
        let (mock, (ctx, cancel)) = (Mock::new(), Context::background().with_cancel());
        let url = mock.url.clone();
        let call = spawn(move || ctx.run(|| client().post(&url, "a/b", "body")));
        let mut peer = mock.accept();
        peer.head();
        peer.take(4);
        cancel.cancel();
        assert!(call.join().unwrap().unwrap_err().is_canceled());
        let error = peer.conn.read(&mut [0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);

        let url = mock.url.clone();
        let call = spawn(move || client().post(&url, "a/b", "body"));
        let mut peer = mock.accept();
        peer.head();
        peer.take(4);
        peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok");
        assert_eq!(text(call.join().unwrap()), "ok");
        assert_eq!(peer.conn.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn an_upload_that_ends_badly_during_the_response_resets_its_conn() {
    from_both(|| {
        for ending in ["cancel", "drop", "failed upload", "malformed response"] {
            let (mock, (ctx, cancel)) = (Mock::new(), Context::background().with_cancel());
            let (reader, writer) = gonet::io::pipe();
            let body = Body::from_reader(reader, None);
            let request = Request::new(Method::POST, &mock.url, body).unwrap();
            let call = spawn(move || client().send(request.with_context(&ctx)));
            let mut peer = mock.accept();
            peer.head();
            peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
            let mut response = call.join().unwrap().unwrap();
            match ending {
                "cancel" => cancel.cancel(),
                "drop" => drop(response),
                "failed upload" => writer.close_with_error(std::io::Error::other("no disk")),
                _ => {
                    peer.send("zz\r\n");
                    body_error(&mut response);
                }
            }
            let read = peer.conn.read(&mut [0]).map_err(|error| error.kind());
            assert_eq!(read, Err(ErrorKind::ConnectionReset), "{ending}");
        }
    });
}
