//! `shutdown` and `close`.

use std::io::{Write, read_to_string};

use gonet::context::Context;
use gonet::http::Server;
use gonet::net::{self, DynListener, PipeListener};

use super::peer::Peer;
use super::peer::Protocol::Http1;
use super::support::{for_both, hello, reports, serve, start, start_with};
use crate::common::{Child, HOUR, blocked, ms, tcp_listener, watchdog};

#[test]
fn shutdown_waits_for_a_request_and_lets_it_finish() {
    for_both(|protocol| {
        let ((report, started), (go_on, wait)) = (reports(), reports());
        let mut server = serve(move |w, r| {
            report.send(()).unwrap();
            wait.recv();
            assert_eq!(r.context().err(), None);
            Ok(w.write_all(&vec![b'x'; 1 << 20])?)
        });
        let mut call = server.get(protocol, "/");
        started.recv();
        let handle = server.server.clone();
        let shutdown = blocked(move || handle.shutdown(&Context::background()));
        server.join().unwrap();
        assert!(net::dial("tcp", &server.address).is_err());
        assert!(!shutdown.is_finished());

        go_on.send(()).unwrap();
        let head = call.head();
        assert_eq!(
            head.field("connection"),
            (protocol == Http1).then_some("close")
        );
        assert_eq!(call.body().unwrap().len(), 1 << 20);
        shutdown.join().unwrap().unwrap();
    });
}

#[test]
fn serve_until_lets_requests_finish_within_its_grace_and_then_closes() {
    for_both(|protocol| {
        for grace in [HOUR, ms(1)] {
            let ((report, started), (go_on, wait)) = (reports(), reports());
            let handler = gonet::http::handler_func(move |w, r| {
                report.send(()).unwrap();
                r.shutdown_context().done().recv();
                wait.recv();
                hello(w, r)
            });
            let (ctx, cancel) = Context::background().with_cancel();
            let server = Server::new(handler).unencrypted_http2(true);
            let mut server = start_with(server, move |server, listener| {
                server.serve_until(&ctx, listener, grace)
            });
            let mut call = server.get(protocol, "/");
            started.recv();
            cancel.cancel();
            if grace == HOUR {
                go_on.send(()).unwrap();
                assert_eq!(call.response(), (200, "hello".into()));
                server.join().unwrap();
            } else {
                assert!(server.join().unwrap_err().is_timeout());
                go_on.send(()).unwrap();
            }
        }
    });
}

#[test]
fn shutdown_does_not_wait_for_clients_that_ask_nothing() {
    for_both(|protocol| {
        let server = start(
            Server::new(hello)
                .read_header_timeout(HOUR)
                .idle_timeout(HOUR),
        );
        let (silent, halfway) = (server.dial(), server.dial());
        halfway.write(b"GET / HT").unwrap();
        let mut idle = server.connect(protocol);
        idle.get("/").response();
        server.server.shutdown(&Context::background()).unwrap();
        assert_eq!(read_to_string(silent).unwrap(), "");
        assert_eq!(read_to_string(halfway).unwrap(), "");
    });
}

#[test]
fn shutdown_gives_up_with_its_context_and_close_ends_the_rest() {
    for_both(|protocol| {
        let ((report, seen), (go_on, wait)) = (reports(), reports::<()>());
        let server = serve(move |w, r| {
            w.flush()?;
            r.context().done().recv();
            report.send(w.flush().is_err()).unwrap();
            wait.recv();
            Ok(())
        });
        let mut call = server.get(protocol, "/");
        call.head();
        let (ctx, _cancel) = Context::background().with_timeout(ms(20));
        assert!(server.server.shutdown(&ctx).unwrap_err().is_timeout());
        assert_eq!(seen.len(), 0);

        server.server.close().unwrap();
        assert!(call.body().is_err());
        assert_eq!(seen.recv(), Some(true));
        go_on.close();
    });
}

#[test]
fn shutdown_waits_for_a_handler_whose_client_has_left() {
    for_both(|protocol| {
        let ((report, seen), (go_on, wait)) = (reports(), reports::<()>());
        let server = serve(move |w, r| {
            w.flush()?;
            r.context().done().recv();
            report.send(()).unwrap();
            wait.recv();
            Ok(())
        });
        let mut peer = server.connect(protocol);
        peer.get("/").head();
        peer.conn.abort().unwrap();
        seen.recv();
        let (ctx, _cancel) = Context::background().with_timeout(ms(20));
        assert!(server.server.shutdown(&ctx).is_err());
        go_on.close();
        server.server.shutdown(&Context::background()).unwrap();
    });
}

#[test]
fn a_handler_can_close_its_own_server() {
    watchdog(|| {
        let (give, take) = reports::<Server>();
        let mut server = serve(move |_, _| take.recv().unwrap().close());
        give.send(server.server.clone()).unwrap();
        assert!(server.get(Http1, "/").try_head().is_err());
        server.join().unwrap();
    });
}

#[test]
fn a_server_that_has_stopped_closes_any_further_listener() {
    watchdog(|| {
        let (server, listener) = (Server::new(hello), tcp_listener());
        server.shutdown(&Context::background()).unwrap();
        server.serve(listener.clone()).unwrap();
        assert!(listener.accept().unwrap_err().is_closed());
    });
}

#[test]
fn a_shutdown_with_nothing_to_wait_for_succeeds_under_a_context_that_has_ended() {
    watchdog(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel();
        Server::new(hello).shutdown(&ctx).unwrap();
    });
}

#[test]
fn a_handler_that_streams_is_told_of_a_shutdown() {
    for_both(|protocol| {
        let server = serve(|w, r| {
            assert_eq!(r.shutdown_context().err(), None);
            w.flush()?;
            r.shutdown_context().done().recv();
            assert_eq!(r.context().err(), None);
            Ok(w.write_all(b"bye")?)
        });
        let mut call = server.get(protocol, "/");
        call.head();
        let handle = server.server.clone();
        let shutdown = gonet::go(move || handle.shutdown(&Context::background()));
        assert_eq!(call.body().unwrap(), "bye");
        shutdown.join().unwrap().unwrap();
    });
}

#[test]
fn serving_ends_with_the_context_of_its_caller() {
    watchdog(|| {
        for listener in [tcp_listener(), DynListener::new(PipeListener::new(1))] {
            let ((ctx, cancel), served) = (Context::background().with_cancel(), listener.clone());
            let serving = blocked(move || ctx.run(|| Server::new(hello).serve(served)));
            cancel.cancel();
            assert!(serving.join().unwrap().unwrap_err().is_canceled());
            assert!(listener.accept().unwrap_err().is_closed());
        }
    });
}

#[test]
fn a_handler_that_blocks_the_only_worker_holds_up_neither_clients_nor_a_stop() {
    Child::new()
        .workers(1)
        .env("GONET_SCHED", "workers")
        .run(|| {
            let (report, started) = reports();
            let release = std::sync::Arc::new(std::sync::Barrier::new(2));
            let released = release.clone();
            let server = serve(move |w, r| {
                if r.uri().path() == "/stuck" {
                    report.send(r.context().clone()).unwrap();
                    released.wait();
                }
                hello(w, r)
            });
            let (pipes, handle) = (PipeListener::new(4096), server.server.clone());
            let listener = DynListener::new(pipes.clone());
            gonet::go(move || handle.serve(listener));
            let over_pipe = || Peer::new(Http1, pipes.dial().unwrap()).get("/").response();
            let mut idle = server.connect(Http1);
            assert_eq!((idle.get("/").response().0, over_pipe().0), (200, 200));

            let mut stuck = server.get(Http1, "/stuck");
            let its_context = started.recv().unwrap();
            assert_eq!(idle.get("/").response().0, 200);
            assert_eq!(server.get(Http1, "/").response().0, 200);
            assert_eq!(over_pipe().0, 200);

            let (ctx, _cancel) = Context::background().with_timeout(ms(20));
            assert!(server.server.shutdown(&ctx).unwrap_err().is_timeout());
            server.server.close().unwrap();
            assert!(stuck.try_head().is_err() && its_context.err().is_some());
            release.wait();
        });
}
