//! No loop of calls starves a worker, and a stuck worker strands nothing that it has used.

use std::cell::Cell;
use std::sync::mpsc;
use std::time::Instant;

use gonet::context::Context;
use gonet::go;
use gonet::net::{self, Datagram, DynConn, Resolver};
use gonet::runtime::no_yield;
use gonet::time::from_now;

use crate::common::{Child, HOUR, ms, near, on_goroutine, past, refusing_port, tcp_pair};
use crate::kinds::{Pair, conns, handed_on, pass_a_byte, read, servers, streams};

/// Many times the calls of the shortest time slice.
const REPEATS: usize = 1000;

/// After a yield, a slice is as long as the wait for it was. After a park it is the shortest.
fn begin_the_shortest_slice() {
    near().go(|| ()).unwrap().join().unwrap();
}

/// Fails unless a neighbour on the caller's worker runs while `operation` is repeated.
#[track_caller]
fn assert_yields<T>(mut operation: impl FnMut() -> T) {
    begin_the_shortest_slice();
    let neighbour = near().go(|| ()).unwrap();
    let has_yielded = (0..REPEATS).any(|_| {
        operation();
        neighbour.is_finished()
    });
    assert!(has_yielded, "the neighbour never ran");
}

fn cancelled() -> Context {
    let (ctx, cancel) = Context::background().with_cancel();
    cancel.cancel();
    ctx
}

#[track_caller]
fn on_the_only_worker(body: impl FnOnce() + Send + 'static) {
    Child::new().workers(1).run(|| on_goroutine(body));
}

#[test]
fn reads_and_writes_that_fail_at_once_still_yield() {
    on_the_only_worker(|| {
        for kind in conns() {
            let (conn, _peer) = (kind.open)();
            let ctx = cancelled();
            assert_yields(|| ctx.run(|| read(&conn).unwrap_err()));
            assert_yields(|| ctx.run(|| conn.write(b"x").unwrap_err()));
            conn.set_deadline(past()).unwrap();
            assert_yields(|| read(&conn).unwrap_err());
            assert_yields(|| conn.write(b"x").unwrap_err());
            conn.close().unwrap();
            assert_yields(|| read(&conn).unwrap_err());
            assert_yields(|| conn.write(b"x").unwrap_err());
        }
    });
}

#[test]
fn calls_on_a_stream_that_the_peer_has_closed_still_yield() {
    on_the_only_worker(|| {
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            peer.close().unwrap();
            assert_yields(|| assert_eq!(read(&conn).unwrap(), 0));
            assert_yields(|| conn.write(b"x"));
        }
    });
}

#[test]
fn reads_of_what_has_arrived_still_yield() {
    on_the_only_worker(|| {
        // The pipe with no buffer has nothing that has arrived.
        for kind in streams().filter(|kind| kind.name != "pipe") {
            let (conn, peer) = (kind.open)();
            assert_yields(|| conn.read(&mut []).unwrap());
            peer.write(&[0; REPEATS]).unwrap();
            assert_yields(|| conn.read(&mut [0]).unwrap());
        }
        let (conn, _peer) = handed_on(&[0; REPEATS]);
        assert_yields(|| conn.read(&mut [0]).unwrap());
    });
}

/// Repeats `operation` on a conn under a context, until it yields to a neighbour that ends the
/// context. It must succeed even then, since it began in time and had no need to wait.
#[track_caller]
fn assert_tries_before_it_yields(
    open: impl Fn() -> Pair,
    operation: impl Fn(&DynConn) -> net::Result<usize>,
) {
    // Each start puts the end of the slice at another place in the call.
    for head_start in 0..4 {
        let ((conn, _peer), free) = (open(), gonet::sync::Mutex::new(()));
        begin_the_shortest_slice();
        (0..head_start).for_each(|_| drop(free.lock()));
        let (ctx, cancel) = Context::background().with_cancel();
        let neighbour = near().go(move || cancel.cancel()).unwrap();
        while ctx.err().is_none() {
            ctx.run(|| operation(&conn)).unwrap();
        }
        neighbour.join().unwrap();
    }
}

#[test]
fn a_call_that_need_not_wait_is_not_failed_by_its_own_yield() {
    on_the_only_worker(|| {
        let (read, write) = (
            |conn: &DynConn| conn.read(&mut [0]),
            |conn: &DynConn| conn.write(b"x"),
        );
        for kind in streams().filter(|kind| kind.name != "pipe") {
            let with_data = || {
                let (conn, peer) = (kind.open)();
                peer.write(&[0; REPEATS]).unwrap();
                // The poller hears of it, so the first read does not park.
                gonet::time::sleep(ms(1));
                (conn, peer)
            };
            assert_tries_before_it_yields(with_data, read);
        }
        assert_tries_before_it_yields(|| handed_on(&[0; REPEATS]), read);
        assert_tries_before_it_yields(|| net::buffered_pipe(REPEATS), write);
        assert_tries_before_it_yields(tcp_pair, write);
    });
}

#[test]
fn a_call_that_begins_as_its_slice_ends_takes_all_its_steps_before_it_yields() {
    fn as_the_slice_ends(call: impl FnOnce() -> net::Result<usize>) {
        let (ctx, cancel) = Context::background().with_cancel();
        let neighbour = near().go(move || cancel.cancel()).unwrap();
        let free = gonet::sync::Mutex::new(());
        std::thread::sleep(ms(11));
        no_yield(|| (0..REPEATS).for_each(|_| drop(free.lock())));
        ctx.run(call).unwrap();
        assert!(neighbour.is_finished());
    }

    on_the_only_worker(|| {
        for kind in streams().filter(|kind| kind.name != "pipe") {
            let (conn, peer) = (kind.open)();
            // TLS needs two reads of its transport for this.
            let mut message = [0; 3000];
            as_the_slice_ends(|| peer.write(&message));
            gonet::time::sleep(ms(1));
            as_the_slice_ends(|| conn.read(&mut message));
        }
    });
}

#[test]
fn accepts_that_never_wait_still_yield() {
    on_the_only_worker(|| {
        for server in servers() {
            let (listener, ctx) = (&server.listener, cancelled());
            assert_yields(|| ((server.dial)(), listener.accept().unwrap()));
            assert_yields(|| ctx.run(|| listener.accept().unwrap_err()));
            listener.set_deadline(past()).unwrap();
            assert_yields(|| listener.accept().unwrap_err());
            listener.close().unwrap();
            assert_yields(|| listener.accept().unwrap_err());
        }
    });
}

#[test]
fn dials_and_lookups_that_fail_at_once_still_yield() {
    on_the_only_worker(|| {
        let (refusing, ctx) = (refusing_port(), cancelled());
        let address = refusing.addr.to_string();
        assert_yields(|| net::dial("tcp", &address).unwrap_err());
        assert_yields(|| ctx.run(|| net::dial("tcp", &address).unwrap_err()));
        let pipes = net::PipeListener::new(1);
        assert_yields(|| ctx.run(|| pipes.dial().unwrap_err()));
        let resolver = Resolver::from_fn(|_| Ok(Vec::new()));
        assert_yields(|| resolver.lookup_host(&ctx, "name.test").unwrap_err());
    });
}

#[test]
fn batches_messages_and_raw_calls_that_never_wait_still_yield() {
    on_the_only_worker(|| {
        let socket = net::listen_udp("udp", "127.0.0.1:0".parse().unwrap()).unwrap();
        let own = socket.local_addr().socket_addr();
        assert_yields(|| socket.write_batch(&[Datagram::new("x", own)]).unwrap());
        assert_yields(|| socket.write_msg(b"x", &[], own).unwrap());
        assert_yields(|| socket.syscall_conn().wait_readable().unwrap());
        assert_yields(|| socket.syscall_conn().write(|_| Ok(())).unwrap());
    });
}

#[test]
fn a_conn_that_last_waited_on_a_stuck_worker_keeps_its_data_and_its_deadlines() {
    fn assert_prompt(conn: &DynConn, peer: &DynConn, deadline: Instant) {
        assert!(read(conn).unwrap_err().is_timeout() && Instant::now() >= deadline);
        conn.set_deadline(None).unwrap();
        pass_a_byte(peer, conn);
    }

    Child::new().workers(2).run(|| {
        for kind in conns() {
            for is_on_a_worker in [false, true] {
                let (opened, has_opened) = mpsc::channel();
                let (release, released) = mpsc::channel::<()>();
                let hold = move || {
                    let (conn, peer) = (kind.open)();
                    // This leaves the conn, and a timer, with this worker's poller.
                    conn.set_deadline(from_now(HOUR)).unwrap();
                    pass_a_byte(&peer, &conn);
                    let deadline = Instant::now() + ms(20);
                    conn.set_deadline(Some(deadline)).unwrap();
                    opened.send((conn, peer, deadline)).unwrap();
                    released.recv().unwrap_err();
                };
                // From a plain `go`, it would soon be on the pool.
                let hog = go(|| near().go(hold).unwrap()).join().unwrap();
                let (conn, peer, deadline) = has_opened.recv().unwrap();
                let check = move || assert_prompt(&conn, &peer, deadline);
                if is_on_a_worker {
                    on_goroutine(check);
                } else {
                    check();
                }
                drop(release);
                hog.join().unwrap();
            }
        }
    });
}

#[test]
fn no_drop_gives_up_the_worker_even_with_a_peer_that_does_not_read() {
    thread_local!(static NEIGHBOUR_RAN: Cell<bool> = const { Cell::new(false) });
    fn assert_drops_in_one_turn<T>(mut make: impl FnMut() -> T) {
        // More than a turn's budget.
        let things = Vec::from_iter((0..130).map(|_| make()));
        let neighbour = near().go(|| NEIGHBOUR_RAN.set(true)).unwrap();
        drop(things);
        assert!(!NEIGHBOUR_RAN.get());
        neighbour.join().unwrap();
        NEIGHBOUR_RAN.set(false);
    }

    on_the_only_worker(|| {
        for kind in conns() {
            assert_drops_in_one_turn(kind.open);
        }
        assert_drops_in_one_turn(|| {
            let pipes = net::PipeListener::new(1);
            (pipes.dial().unwrap(), pipes)
        });
    });
}
