//! Handlers that block their thread or compute, with no hint to the scheduler.

use std::collections::HashSet;
use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Barrier, mpsc};
use std::{hint, thread};

use gonet::go;
use gonet::http::{self, Client, Request, ResponseWriter, ServeMux, StatusCode};
use gonet::runtime::worker_index;

use super::peer::{Peer, Protocol};
use super::support::{Running, hello, reports, serve};
use crate::common::{Child, HOUR, eventually, ms, tcp_pair};

/// Runs `test` in a process with one worker, and in one with two.
#[track_caller]
fn with_few_workers(test: fn()) {
    for workers in [1, 2] {
        Child::new().workers(workers).run(test);
    }
}

/// A client whose HTTP/2 conns, unlike those of a [`Peer`], need no worker.
fn client(protocol: Protocol) -> Client {
    Client::new().unencrypted_http2(protocol == Protocol::Http2)
}

fn status(client: &Client, server: &Running, path: &str) -> StatusCode {
    let url = format!("http://{}{path}", server.address);
    let mut response = client.get(&url).unwrap();
    std::io::read_to_string(response.body()).unwrap();
    response.status()
}

#[test]
fn new_conns_and_idle_ones_are_served_while_handlers_hold_every_worker() {
    with_few_workers(|| {
        let (started, has_started) = reports();
        let server = serve(move |w, r| {
            if r.uri().path() == "/stuck" {
                started.send(()).unwrap();
                thread::sleep(HOUR);
            }
            hello(w, r)
        });
        let protocols = [Protocol::Http1, Protocol::Http2];
        let idle = [protocols; 4].concat().into_iter().map(client);
        let idle = Vec::from_iter(idle);
        for client in &idle {
            assert_eq!(status(client, &server, "/"), 200);
        }
        let _stuck = [(); 4].map(|()| {
            let call = server.get(Protocol::Http1, "/stuck");
            has_started.recv().unwrap();
            call
        });
        for client in idle.iter().chain(&protocols.map(client)) {
            assert_eq!(status(client, &server, "/"), 200);
        }
    });
}

#[test]
fn a_shared_client_works_after_a_goroutine_that_used_it_blocks() {
    with_few_workers(|| {
        let server = std::sync::Arc::new(serve(hello));
        for protocol in [Protocol::Http1, Protocol::Http2] {
            let (client, (used, has_used)) = (client(protocol), mpsc::channel());
            go!([client, server] {
                used.send(status(&client, &server, "/")).unwrap();
                thread::sleep(HOUR);
            });
            assert_eq!(has_used.recv().unwrap(), 200);
            assert_eq!(status(&client, &server, "/"), 200);
        }
    });
}

#[test]
fn a_handler_that_computes_sees_its_client_leave() {
    with_few_workers(|| {
        let (event, events) = reports();
        let server = serve(move |_, r| {
            let ctx = r.context();
            event.try_send("computing").unwrap();
            while ctx.err().is_none() {
                hint::spin_loop();
            }
            event.try_send("left").unwrap();
            Ok(())
        });
        let call = server.get(Protocol::Http1, "/");
        assert_eq!(events.recv(), Some("computing"));
        call.leave();
        assert_eq!(events.recv(), Some("left"));
    });
}

#[test]
fn handlers_that_all_block_at_once_get_a_thread_each() {
    const COUNT: usize = 64;
    static ALL_RUNNING: Barrier = Barrier::new(COUNT);
    with_few_workers(|| {
        let server = serve(|w, r| {
            ALL_RUNNING.wait();
            hello(w, r)
        });
        let calls = [(); COUNT].map(|()| server.get(Protocol::Http1, "/"));
        for mut call in calls {
            assert_eq!(call.response(), (200, "hello".to_owned()));
        }
    });
}

fn tell_worker(w: &mut ResponseWriter, _: &mut Request) -> http::Result<()> {
    Ok(write!(w, "{:?}", worker_index())?)
}

/// A name that no other request has, and that does not look like a number.
fn fresh_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let digits = COUNT.fetch_add(1, SeqCst).to_string();
    digits.bytes().map(|it| char::from(it + 49)).collect()
}

static IS_SLOW: AtomicBool = AtomicBool::new(true);

fn query(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    if IS_SLOW.load(SeqCst) {
        thread::sleep(ms(2));
    }
    tell_worker(w, r)
}

/// Checks a server whose orders [`query`], and whose avatars do not.
fn assert_only_the_slow_route_is_pooled(server: &Running) {
    let mut peer = server.connect(Protocol::Http1);
    let mut pooled_of_twenty = |what: &str| {
        let mut get = || {
            peer.get(&format!("/users/{}/{what}", fresh_name()))
                .response()
        };
        (0..20).filter(|_| get().1 == "None").count()
    };
    eventually("only the slow route is on the pool", || {
        (pooled_of_twenty("orders"), pooled_of_twenty("avatar")) == (20, 0)
    });
    IS_SLOW.store(false, SeqCst);
    let is_back = (0..500).any(|_| pooled_of_twenty("orders") == 0);
    assert!(is_back, "the route is still on the pool");
}

#[test]
fn a_route_behind_middleware_is_on_the_pool_for_as_long_as_it_blocks() {
    with_few_workers(|| {
        let mut mux = ServeMux::new();
        mux.handle_func("/users/{name}/orders", query);
        mux.handle_func("/users/{name}/avatar", tell_worker);
        let handler = http::timeout_handler(HOUR, "", mux);
        let server = serve(move |w, r| http::Handler::serve_http(&handler, w, r));
        assert_only_the_slow_route_is_pooled(&server);
    });
}

#[test]
fn so_is_a_route_of_a_handler_that_routes_by_hand() {
    with_few_workers(|| {
        let server = serve(|w, r| match r.uri().path().ends_with("/orders") {
            true => query(w, r),
            false => tell_worker(w, r),
        });
        assert_only_the_slow_route_is_pooled(&server);
    });
}

#[test]
fn handlers_that_wait_on_a_conn_stay_on_their_conns_worker() {
    Child::new().workers(4).run(|| {
        let (backend, peer) = tcp_pair();
        thread::spawn(move || std::io::copy(&mut &peer, &mut &peer));
        let server = serve(move |w, r| {
            backend.write(b"x")?;
            backend.read(&mut [0])?;
            tell_worker(w, r)
        });
        let mut peer: Peer = server.connect(Protocol::Http1);
        let workers = Vec::from_iter((0..100).map(|_| peer.get("/").response().1));
        // On a busy machine, a lock's holder can be preempted for long enough to stall a worker.
        let changes = workers.windows(2).filter(|pair| pair[0] != pair[1]).count();
        assert!(changes <= 10, "{:?}", HashSet::<_>::from_iter(&workers));
    });
}
