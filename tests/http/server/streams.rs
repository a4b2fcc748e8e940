//! What only HTTP/2 has.

use std::cell::Cell;
use std::io::Write;

use gonet::context::Context;
use gonet::http::{self, Request, ResponseWriter, Server};
use gonet::net::DynConn;
use gonet::time;

use super::peer::Protocol::{Http1, Http2};
use super::support::{echo, hello, reports, serve, start, start_with, wait_for_departure};
use crate::common::{Child, eventually, ms, spawn, tcp, watchdog};
use crate::frames::*;

#[test]
fn the_streams_of_a_conn_run_at_the_same_time() {
    watchdog(|| {
        let ((report, started), (go_on, wait)) = (reports(), reports::<()>());
        let server = serve(move |w, r| {
            report.send(()).unwrap();
            wait.recv();
            Ok(write!(w, "{}", r.uri().path())?)
        });
        let mut peer = server.connect(Http2);
        let calls: Vec<_> = (0..200).map(|i| peer.get(&format!("/{i}"))).collect();
        calls.iter().for_each(|_| started.recv().unwrap());
        go_on.close();
        for (i, mut call) in calls.into_iter().enumerate() {
            assert_eq!(call.response(), (200, format!("/{i}")));
        }
    });
}

#[test]
fn resetting_streams_starts_no_more_handlers_than_the_limit() {
    watchdog(|| {
        let ((report, started), (go_on, wait)) = (reports(), reports::<()>());
        let stubborn = http::handler_func(move |w, r| {
            report.send(()).unwrap();
            wait.recv();
            hello(w, r)
        });
        let server = start(Server::new(stubborn).max_concurrent_streams(8));
        let mut peer = server.connect(Http2);
        for _ in 0..8 {
            let call = peer.get("/");
            started.recv();
            call.leave();
        }
        let mut queued = peer.get("/");
        time::sleep(ms(50));
        assert_eq!(started.len(), 0);
        go_on.close();
        assert_eq!(queued.response(), (200, "hello".into()));
    });
}

#[test]
fn a_body_that_nobody_reads_does_not_stall_the_others() {
    watchdog(|| {
        let server = serve(|w, r| match r.uri().path() {
            "/deaf" => wait_for_departure(w, r),
            _ => echo(w, r),
        });
        let mut peer = server.connect(Http2);
        let _deaf = peer.post("/deaf", &[], &vec![0; 2 << 20]);
        let (_, echoed) = peer.post("/", &[], &vec![b'x'; 2 << 20]).response();
        assert_eq!(echoed.len(), 2 << 20);
    });
}

#[test]
fn a_head_that_is_too_large_gets_a_431() {
    watchdog(|| {
        let server = serve(hello);
        let mut peer = server.connect(Http2);
        let large = "y".repeat(70_000);
        assert_eq!(
            peer.request("GET", "/", &[("x", &large)]).head().status,
            431
        );
        assert_eq!(peer.get("/").response().0, 200);
    });
}

#[test]
fn clear_text_http2_is_off_unless_asked_for() {
    watchdog(|| {
        let server = start_with(Server::new(hello), Server::serve);
        assert_eq!(server.exchange("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), "");
        assert_eq!(server.get(Http1, "/").response().0, 200);
    });
}

#[test]
fn cookies_that_come_as_separate_fields_are_joined() {
    watchdog(|| {
        let server = serve(|w, r| Ok(w.write_all(r.headers()["cookie"].as_bytes())?));
        let fields = [("cookie", "a=1"), ("cookie", "b=2; c=3")];
        let mut call = server.connect(Http2).request("GET", "/", &fields);
        assert_eq!(call.response(), (200, "a=1; b=2; c=3".into()));
    });
}

#[test]
fn connection_close_ends_the_conn_after_its_other_streams() {
    watchdog(|| {
        let server = serve(|w, r| {
            if r.uri().path() == "/last" {
                w.headers_mut().insert("connection", "close".try_into()?);
            }
            echo(w, r)
        });
        let mut peer = server.connect(Http2);
        let mut open = peer.request("POST", "/", &[]);
        assert_eq!(peer.get("/last").response().0, 200);
        open.send(b"late");
        open.finish(None);
        assert_eq!(open.response(), (200, "late".into()));
        eventually("a GOAWAY comes", || peer.is_going_away());
    });
}

/// The client's end of a conn.
impl Frames {
    /// Each stream's window starts at `window`, and the conn's never runs out.
    fn open(conn: DynConn, window: u32) -> Self {
        let frames = Self::new(conn);
        frames.write(PREFACE);
        let initial_window = [&[0, 4][..], &window.to_be_bytes()].concat();
        frames.send(SETTINGS, 0, 0, &initial_window);
        frames.grant(0, 1 << 30);
        frames.next(SETTINGS);
        frames.send(SETTINGS, ACK, 0, &[]);
        frames.ping();
        frames
    }

    fn grant(&self, stream: u32, window: u32) {
        self.send(WINDOW_UPDATE, 0, stream, &window.to_be_bytes());
    }

    /// The rest of the only response that is arriving.
    fn body(&self) -> Vec<u8> {
        let mut body = Vec::new();
        loop {
            let frame = self.next(DATA);
            body.extend(frame.payload);
            if frame.flags & END_STREAM != 0 {
                return body;
            }
        }
    }
}

/// The method, scheme and path are indexes in HPACK's static table.
fn get(stream: u32) -> Vec<u8> {
    encode(HEADERS, END_HEADERS | END_STREAM, stream, b"\x82\x86\x84")
}

fn post(stream: u32) -> Vec<u8> {
    encode(HEADERS, END_HEADERS, stream, b"\x83\x86\x84")
}

/// `count` requests, each reset at once. The first is on stream 1.
fn canceled_requests(count: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    for stream in (1..2 * count).step_by(2) {
        bytes.extend(get(stream));
        bytes.extend(encode(RST_STREAM, 0, stream, &CANCEL.to_be_bytes()));
    }
    bytes
}

const WIDE: u32 = 1 << 30;

#[test]
fn small_frames_that_nobody_reads_are_joined_and_hurt_no_other_stream() {
    watchdog(|| {
        let (go_on, wait) = reports::<()>();
        let server = serve(move |w, r| {
            if r.method() == "GET" {
                return hello(w, r);
            }
            wait.recv();
            let chunks = Vec::from_iter(std::iter::from_fn(|| r.body().next_chunk().unwrap()));
            assert!(chunks.len() < 70, "{} chunks", chunks.len());
            w.write_bytes(chunks.concat().into())
        });
        let frames = Frames::open(server.dial(), WIDE);
        let message = Vec::from_iter(0..50);
        frames.write(&post(1));
        frames.write(&encode(DATA, 0, 1, &message).repeat(20_000));
        frames.send(DATA, END_STREAM, 1, b"");
        frames.write(&get(3));
        assert_eq!(frames.body(), b"hello");
        go_on.close();
        assert!(frames.body() == message.repeat(20_000));
    });
}

#[test]
fn small_frames_that_cross_a_reset_do_not_end_the_conn() {
    watchdog(|| {
        let server = serve(|w, r| {
            hello(w, r)?;
            if r.method() == "GET" {
                return Ok(());
            }
            w.flush()?;
            Err(http::Error::other("aborted"))
        });
        let frames = Frames::open(server.dial(), WIDE);
        frames.write(&post(1));
        assert_eq!(frames.next(RST_STREAM).code(), INTERNAL_ERROR);
        frames.write(&encode(DATA, 0, 1, b"x").repeat(30_000));
        frames.write(&get(3));
        assert_eq!(frames.body(), b"hello");
    });
}

#[test]
fn thousands_of_canceled_requests_at_once_do_not_end_the_conn() {
    watchdog(|| {
        let server = serve(hello);
        let frames = Frames::open(server.dial(), WIDE);
        frames.write(&canceled_requests(5000));
        frames.write(&get(10_001));
        while frames.next(DATA).stream != 10_001 {}
    });
}

#[test]
fn a_flood_of_resets_or_empty_frames_ends_the_conn() {
    watchdog(|| {
        let empty_frames = [post(1), encode(DATA, 0, 1, b"").repeat(200)].concat();
        for flood in [empty_frames, canceled_requests(25_000)] {
            let server = serve(wait_for_departure);
            let frames = Frames::open(server.dial(), WIDE);
            frames.write(&flood);
            assert_eq!(frames.next(GOAWAY).code(), ENHANCE_YOUR_CALM);
            frames.await_close();
        }
    });
}

#[test]
fn a_write_to_a_client_that_keeps_up_lets_no_other_handler_run() {
    thread_local!(static IS_WRITING: Cell<bool> = const { Cell::new(false) });
    watchdog(|| {
        let server = serve(|w, _| {
            let was_writing = IS_WRITING.replace(true);
            w.write_all(&[b'x'; 17_000])?;
            w.flush()?;
            IS_WRITING.set(false);
            Ok(write!(w, "{was_writing}")?)
        });
        let frames = Frames::open(server.dial(), WIDE);
        for stream in (1..800).step_by(4) {
            frames.write(&[get(stream), get(stream + 2)].concat());
            assert!(frames.body().ends_with(b"false"));
            assert!(frames.body().ends_with(b"false"));
        }
    });
}

#[test]
fn a_stream_with_no_window_stalls_out_beside_one_that_is_served() {
    watchdog(|| {
        let large = http::handler_func(|w, _| Ok(w.write_all(&vec![0; 100_000])?));
        let server = start(Server::new(large).stall_timeout(ms(200)));
        let frames = Frames::open(server.dial(), 1000);
        frames.write(&get(1));
        let mut stream = 1;
        loop {
            stream += 2;
            let window = encode(WINDOW_UPDATE, 0, stream, &WIDE.to_be_bytes());
            frames.write(&[get(stream), window].concat());
            frames.body();
            if let Ok(error) = server.log.try_recv() {
                assert!(error.is_timeout(), "{error}");
                return;
            }
        }
    });
}

#[test]
fn only_a_route_whose_handlers_wait_for_the_client_loses_its_buffer() {
    Child::new().workers(1).run(|| {
        let ((report, has_written), (goes_on, must_go_on)) = (reports(), reports());
        let server = serve(move |w, _| {
            let is_long = must_go_on.try_recv().is_ok();
            w.write_all(&[0; 16_000])?;
            report.send(()).unwrap();
            if is_long {
                w.write_all(&[0; 16_000])?;
            }
            Ok(())
        });
        let frames = Frames::open(server.dial(), 0);
        let stream = Cell::new(1);
        // With no window, a write that is not buffered sends the head and then waits.
        let is_buffered = |request: fn(u32) -> Vec<u8>| {
            frames.write(&request(stream.replace(stream.get() + 2)));
            frames.next(HEADERS);
            has_written.try_recv().is_ok()
        };

        // These responses wait too, but only once their handlers have returned.
        assert!((0..20).all(|_| is_buffered(get)));
        for _ in 0..8 {
            goes_on.send(()).unwrap();
            assert!(is_buffered(get));
        }
        eventually("the route has a small buffer", || !is_buffered(get));
        assert!(is_buffered(post));

        for open in (1..stream.get()).step_by(2) {
            frames.reset(open, CANCEL);
        }
        eventually("it has its buffer again", || is_buffered(get));
    });
}

#[test]
fn a_path_keeps_its_buffer_although_it_looks_like_that_of_waiting_handlers() {
    watchdog(|| {
        for patterns in [&[][..], &["/"], &["/100", "/200"]] {
            let (report, has_written) = reports();
            let handler = move |w: &mut ResponseWriter, r: &mut Request| {
                let is_short = r.uri().path() == "/200";
                w.write_all(&vec![0; if is_short { 16_000 } else { 20_000 }])?;
                report.send(()).unwrap();
                Ok(())
            };
            let mut mux = http::ServeMux::new();
            for pattern in patterns {
                mux.handle_func(pattern, handler.clone());
            }
            let server = match patterns {
                [] => serve(handler),
                _ => start(Server::new(mux)),
            };
            let frames = Frames::open(server.dial(), 0);
            for stream in (1..40).step_by(2) {
                let path = if stream < 39 { b"/100" } else { b"/200" };
                let fields = [b"\x82\x86\x04\x04", &path[..]].concat();
                frames.send(HEADERS, END_HEADERS | END_STREAM, stream, &fields);
                frames.next(HEADERS);
            }
            assert_eq!(has_written.try_recv(), Ok(()), "{patterns:?}");
        }
    });
}

#[test]
fn streams_take_turns_on_a_conn_that_is_full() {
    watchdog(|| {
        let server = serve(|w, _| {
            loop {
                w.write_all(&[0; 32 << 10])?;
            }
        });
        let frames = Frames::open(server.dial(), WIDE);
        frames.write(&[get(1), get(3), get(5), get(7)].concat());
        let mut received = [0; 4];
        while received.iter().any(|&count| count < 1 << 20) {
            let frame = frames.next(DATA);
            received[frame.stream as usize / 2] += frame.payload.len();
            assert!(
                received.iter().all(|&count| count < 1 << 28),
                "{received:?}"
            );
        }
    });
}

#[test]
fn shutdown_waits_for_a_download_that_is_still_on_its_way() {
    watchdog(|| {
        let server = serve(|w, _| w.write_bytes(vec![0; 1 << 20].into()));
        let frames = Frames::open(server.dial(), WIDE);
        tcp(&frames.conn).set_read_buffer(32 << 10).unwrap();
        frames.write(&get(1));
        frames.next(HEADERS);
        let handle = server.server.clone();
        let shutdown = spawn(move || handle.shutdown(&Context::background()));
        // It is longer than the server waits for a client that has nothing left to receive.
        time::sleep(ms(6000));
        assert!(!shutdown.is_finished());
        frames.grant(0, 1);
        assert_eq!(frames.body().len(), 1 << 20);
        frames.conn.close().unwrap();
        shutdown.join().unwrap().unwrap();
    });
}

#[test]
fn shutdown_does_not_wait_long_for_a_client_that_ignores_it() {
    watchdog(|| {
        let server = serve(hello);
        let frames = Frames::open(server.dial(), WIDE);
        frames.write(&get(1));
        frames.body();
        server.server.shutdown(&Context::background()).unwrap();
        assert_eq!(frames.next(GOAWAY).code(), NO_ERROR);
    });
}

#[test]
fn the_reset_after_an_early_refusal_comes_later_or_after_a_window_of_data() {
    watchdog(|| {
        let server = serve(|w, r| {
            w.write_header(http::StatusCode::UNAUTHORIZED);
            hello(w, r)
        });
        let frames = Frames::open(server.dial(), WIDE);
        let start = time::now();
        frames.write(&post(1));
        assert_eq!(frames.body(), b"hello");
        assert_eq!(frames.next(RST_STREAM).code(), NO_ERROR);
        assert!(time::since(start) >= ms(500));

        frames.write(&post(3));
        assert_eq!(frames.body(), b"hello");
        let (mut window, mut sent) = (1 << 20, 0);
        loop {
            while window >= 1 << 14 {
                frames.send(DATA, 0, 3, &[0; 1 << 14]);
                (window, sent) = (window - (1 << 14), sent + (1 << 14));
            }
            let frame = frames.read();
            match (frame.kind, frame.stream) {
                (WINDOW_UPDATE, 3) => window += frame.code(),
                (RST_STREAM, 3) => break,
                _ => {}
            }
        }
        assert!(sent <= 3 << 20, "{sent}");
    });
}

#[test]
fn an_endless_body_is_reset_after_an_early_success() {
    watchdog(|| {
        let server = serve(hello);
        let frames = Frames::open(server.dial(), WIDE);
        frames.write(&post(1));
        assert_eq!(frames.body(), b"hello");
        assert_eq!(frames.next(RST_STREAM).code(), NO_ERROR);
    });
}
