//! Handlers that fail, and shortages.

use std::io::{ErrorKind, Read, Write, read_to_string};

use gonet::http::{self, Client, Handler, Proxy, ReverseProxy, Server, StatusCode};
use gonet::net;

use super::peer::{
    Peer,
    Protocol::{Http1, Http2},
};
use super::support::{echo, for_both, hello, reports, serve, start};
use crate::common::{
    Child, HOUR, Limit, emulated, eventually, in_child, set_limit, skip, tcp_listener, watchdog,
};

fn fail(how: &str) -> http::Result<()> {
    match how {
        "/error" => Err(http::Error::other("the secret")),
        "/panic" => panic!("the secret"),
        _ => Ok(()),
    }
}

#[test]
fn a_failure_before_anything_is_sent_gives_a_500_and_is_logged() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            w.headers_mut().insert("set-cookie", "half=done".parse()?);
            w.headers_mut().insert("trailer", "sum".parse()?);
            w.headers_mut().insert("sum", 7.into());
            w.write_header(StatusCode::CREATED);
            w.write_all(b"half of it")?;
            fail(r.uri().path())
        });
        let mut peer = server.connect(protocol);
        for how in ["/error", "/panic"] {
            let mut call = peer.get(&format!("{how}?token=private"));
            let head = call.head();
            assert_eq!(
                (head.status.as_u16(), head.field("set-cookie")),
                (500, None)
            );
            assert_eq!(head.field("sum"), None);
            assert_eq!(call.body().unwrap(), "500 Internal Server Error\n");
            let line = server.log.recv().unwrap().to_string();
            assert!(
                line.starts_with(&format!("http: GET {how} from 127.0.0.1:")),
                "{line}"
            );
            assert!(line.ends_with("the secret"), "{line}");
        }
        assert_eq!(peer.get("/").response().0, 201);
    });
}

#[test]
fn middleware_learns_the_status_of_a_failure_and_keeps_its_fields() {
    fn inner(w: &mut http::ResponseWriter, r: &mut http::Request) -> http::Result<()> {
        w.headers_mut().insert("etag", "\"1\"".parse()?);
        match r.uri().path() {
            "/refused" => http::error(w, "bad", StatusCode::BAD_REQUEST)?,
            "/added" => {
                http::error(w, "bad", StatusCode::BAD_REQUEST)?;
                w.write_all(b"and half of something else")?;
            }
            "/json" => {
                r.limit_body(4);
                serde_json::from_reader::<_, Vec<u8>>(r.body()).map_err(http::Error::other)?;
            }
            _ => {}
        }
        fail("/error")
    }
    for_both(|protocol| {
        let (report, seen) = reports();
        let timed = http::timeout_handler(HOUR, "late", inner);
        let server = serve(move |w, r| {
            w.headers_mut().insert("x-request-id", 7.into());
            let served = match r.uri().query() {
                Some(_) => timed.serve_http(w, r),
                None => inner(w, r),
            };
            report.send(w.status_after(&served)).unwrap();
            served
        });
        for (path, status) in [
            ("/", 500),
            ("/refused", 400),
            ("/added", 500),
            ("/json", 413),
        ] {
            for target in [path, &format!("{path}?timed")] {
                let head = server
                    .connect(protocol)
                    .post(target, &[], b"[1,2,3]")
                    .head();
                assert_eq!(head.status, status, "{target}");
                assert_eq!(seen.recv(), Some(head.status), "{target}");
                assert_eq!(head.field("x-request-id"), Some("7"));
                assert_eq!(head.field("etag").is_some(), status == 400);
                assert!(server.log.recv().unwrap().to_string().contains(path));
            }
        }
    });
}

#[test]
fn an_error_keeps_its_cause_through_a_decoder_and_a_conversion() {
    struct Late;
    impl std::io::Read for Late {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(net::Error::timeout().into())
        }
    }
    let decoded = serde_json::from_reader::<_, u8>(http::Body::from_reader(Late, None));
    assert!(http::Error::other(decoded.unwrap_err()).is_deadline_exceeded());

    fn converts<E: Into<http::Error>>() {}
    converts::<net::ConversionError<std::process::ChildStdout>>();
    converts::<net::DnsError>();
    converts::<gonet::sync::TimedOut>();
    assert!(http::Error::from(net::Cause::Closed).is_closed());
}

#[test]
fn a_failure_after_a_flush_aborts_the_response() {
    for_both(|protocol| {
        let (go_on, wait) = reports();
        let server = serve(move |w, r| {
            w.write_all(b"half")?;
            w.flush()?;
            wait.recv();
            fail(r.uri().path())
        });
        for how in ["/error", "/panic"] {
            let mut call = server.get(protocol, how);
            assert_eq!(call.head().status, 200);
            assert_eq!(call.chunk().unwrap().unwrap(), b"half");
            go_on.send(()).unwrap();
            assert!(call.body().is_err());
            assert!(
                server
                    .log
                    .recv()
                    .unwrap()
                    .to_string()
                    .ends_with("the secret")
            );
        }
    });
}

#[test]
fn an_aborted_response_that_ends_with_its_conn_is_reset() {
    watchdog(|| {
        let server = serve(|w, _| w.flush().map_err(Into::into).and_then(|()| fail("/error")));
        let conn = server.dial();
        conn.write(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!(
            read_to_string(conn).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
    });
}

#[test]
fn a_body_must_have_the_length_that_was_declared() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            w.headers_mut().insert("content-length", 5.into());
            w.write_all(b"1234")?;
            match r.uri().path() {
                "/long" => assert!(w.write_all(b"56").is_err() && w.write_all(b"5").is_ok()),
                "/flushed" => w.flush()?,
                _ => {}
            }
            Ok(())
        });
        assert_eq!(
            server.get(protocol, "/long").response(),
            (200, "12345".into())
        );
        assert_eq!(server.get(protocol, "/short").response().0, 500);
        let mut call = server.get(protocol, "/flushed");
        assert!(call.try_head().and_then(|_| call.body()).is_err());
    });
}

#[test]
fn serving_fails_when_somebody_else_closes_the_listener() {
    watchdog(|| {
        let listener = tcp_listener();
        listener.close().unwrap();
        assert!(Server::new(hello).serve(listener).unwrap_err().is_closed());
    });
}

#[test]
fn the_accept_loop_outlasts_a_shortage_of_descriptors() {
    in_child(|| {
        let server = serve(hello);
        let mut earlier = server.connect(Http1);
        assert_eq!(earlier.get("/").response().0, 200);
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        let limit = set_limit(Limit::Descriptors, 0);
        let address: std::net::SocketAddr = server.address.parse().unwrap();
        socket.connect(&address.into()).unwrap();

        assert_eq!(
            server.log.recv().unwrap().raw_os_error(),
            Some(libc::EMFILE)
        );
        assert_eq!(earlier.get("/").response().0, 200);
        set_limit(Limit::Descriptors, limit);
        let mut queued = Peer::new(Http1, net::file_conn(&socket).unwrap());
        assert_eq!(queued.get("/").response().0, 200);
    });
}

/// For stacks of 64 MiB. There is still room to allocate.
fn leave_no_room_for_a_stack() {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    let used = pages * rustix::param::page_size() as u64;
    set_limit(Limit::AddressSpace, used + (48 << 20));
}

#[test]
fn without_stacks_a_request_gets_a_503_and_a_new_conn_waits() {
    if emulated() {
        return skip("an emulator has its own address space");
    }
    let child = Child::new().workers(1).env("GONET_SCHED", "workers");
    child.env("GONET_STACK_SIZE", "64MiB").run(|| {
        let (go_on, wait) = reports::<()>();
        let server = serve(move |w, _| {
            w.flush()?;
            wait.recv();
            Ok(())
        });
        let mut peer = server.connect(Http2);
        let mut held = vec![peer.get("/")];
        held[0].head();
        leave_no_room_for_a_stack();
        let refusal = (0..200).find_map(|_| {
            held.push(peer.get("/"));
            Some(held.last_mut()?.head().status).filter(|&status| status != 200)
        });
        assert_eq!(refusal, Some(StatusCode::SERVICE_UNAVAILABLE));
        assert!(
            server
                .log
                .recv()
                .unwrap()
                .to_string()
                .contains("cannot serve")
        );
        let mut waiting = server.get(Http1, "/");
        assert!(server.log.recv().unwrap().to_string().contains("retrying"));
        set_limit(Limit::AddressSpace, u64::MAX);
        go_on.close();
        assert_eq!(waiting.response().0, 200);
    });
}

#[test]
fn without_stacks_a_proxy_answers_a_crowd_of_uploads_and_queues_none() {
    const CROWD: usize = 2500;
    if emulated() || gonet::runtime::raise_fd_limit().unwrap() < 3 * CROWD as u64 {
        return skip("it needs an address space of its own, and many descriptors");
    }
    let child = Child::new().workers(1).env("GONET_SCHED", "workers");
    child.env("GONET_STACK_SIZE", "64MiB").run(|| {
        let target = serve(echo);
        let proxy = ReverseProxy::new(&format!("http://{}", target.address)).unwrap();
        let proxy = proxy.client(Client::new().proxy(Proxy::none()));
        let front = start(Server::new(proxy).read_header_timeout(None));
        let conns = Vec::from_iter((0..CROWD).map(|_| front.dial()));
        // Conns are accepted in order, so after this all have been.
        assert_eq!(front.connect(Http1).post("/", &[], b"hi").response().0, 200);
        leave_no_room_for_a_stack();

        // An upload that waits for its last byte keeps its stacks, so few can start.
        for conn in &conns {
            conn.write(b"POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nh")
                .unwrap();
        }
        // On a busy machine the whole crowd takes long, but requests that queued would make no progress.
        let mut waiting = Vec::from_iter(&conns);
        while let before @ 200.. = waiting.len() {
            eventually("another request is refused", || {
                waiting.retain(|it| it.liveness() == net::Liveness::Idle);
                waiting.len() < before
            });
        }
        let mut refusals = 0;
        for mut conn in conns {
            let mut line = [0; 12];
            let _ = conn.write(b"i");
            conn.read_exact(&mut line).unwrap();
            assert!(matches!(&line[9..], b"200" | b"502" | b"503"));
            refusals += usize::from(line.ends_with(b"503"));
        }
        assert!(refusals > 0);
    });
}
