//! Closing this end: the `close` rows of Go's behaviour, and what a close guarantees.

use std::time::Instant;

use gonet::net;
use gonet::time::sleep;

use crate::common::{
    Child, HOUR, Scenario, also_simulated, blocked, dial_to, from_both, in_child, ms, on_goroutine,
    open_descriptors, spawn, tcp, tcp_listener, tcp_pair, wait_readable,
};
use crate::support::{BIG, blocked_read, blocked_write, deliver, read, read_to_end, row};

#[test]
fn closing_ends_a_blocked_read() {
    row("close-blocked-read", |go, conn, _peer| {
        let call = blocked_read(&conn);
        conn.close().unwrap();
        go.read(call.join().unwrap());
    });
}

#[test]
fn closing_ends_a_blocked_write_which_says_how_far_it_got() {
    row("close-blocked-write", |go, conn, peer| {
        let call = blocked_write(&conn);
        peer.read(&mut [0]).unwrap();
        conn.close().unwrap();
        let sent = go.partial(call.join().unwrap(), BIG);
        assert_eq!(1 + read_to_end(&peer).len(), sent);
    });
}

#[test]
fn closing_a_listener_ends_a_blocked_accept_and_fails_the_next() {
    also_simulated(|| {
        let (mut go, listener) = (Scenario::new("close-blocked-accept"), tcp_listener());
        let accepting = listener.clone();
        let call = blocked(move || accepting.accept());
        listener.close().unwrap();
        go.status(&call.join().unwrap());
        go.status(&listener.accept());
    });
}

#[test]
fn a_second_close_is_an_error() {
    row("close-twice", |go, conn, _peer| {
        go.status(&conn.close());
        go.status(&conn.close());
        let listener = tcp_listener();
        go.status(&listener.close());
        go.status(&listener.close());
    });
}

#[test]
fn after_a_close_even_empty_reads_and_writes_fail() {
    row("close-then-io", |go, conn, peer| {
        deliver(&peer, &conn);
        conn.close().unwrap();
        go.read(read(&conn));
        go.count(conn.read(&mut []));
        go.count(conn.write(b"x"));
        go.count(conn.write(b""));
    });
}

#[test]
fn after_a_close_only_the_addresses_are_left() {
    row("close-then-other-calls", |go, conn, _peer| {
        conn.close().unwrap();
        go.status(&conn.close_read());
        go.status(&conn.close_write());
        go.status(&tcp(&conn).set_no_delay(true));
        go.note(format_args!(
            "local={} remote={}",
            conn.local_addr(),
            conn.remote_addr()
        ));
    });
}

#[test]
fn closing_a_listener_resets_a_client_that_was_never_accepted() {
    also_simulated(|| {
        let listener = tcp_listener();
        let client = dial_to(&listener);
        wait_readable(listener.downcast_ref::<net::TcpListener>().unwrap());
        listener.close().unwrap();
        Scenario::new("close-listener-queued-client").read(read(&client));
    });
}

#[test]
fn after_close_write_the_peer_sees_the_end_and_can_still_reply() {
    row("closewrite", |go, conn, peer| {
        go.status(&conn.close_write());
        go.read(read(&peer));
        go.count(conn.write(b"x"));
        peer.write(b"hello").unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn close_write_ends_a_blocked_write() {
    row("closewrite-blocked-write", |go, conn, peer| {
        let call = blocked_write(&conn);
        peer.read(&mut [0]).unwrap();
        conn.close_write().unwrap();
        go.partial(call.join().unwrap(), BIG);
    });
}

#[test]
fn close_read_ends_a_blocked_read_and_later_data_still_arrives() {
    row("closeread", |go, conn, peer| {
        let call = blocked_read(&conn);
        conn.close_read().unwrap();
        go.read(call.join().unwrap());
        peer.write(b"hello").unwrap();
        // The socket now reads as ended whenever it is empty, so nothing signals the arrival.
        let mut next = read(&conn);
        while matches!(next, Ok(0)) {
            next = read(&conn);
        }
        go.read(next);
        go.read(read(&conn));
    });
}

#[test]
fn a_close_ends_all_the_queued_readers_and_writers_and_returns_with_the_descriptor_closed() {
    in_child(|| {
        from_both(|| {
            let (conn, _peer) = tcp_pair();
            let calls = [blocked_read, blocked_write].repeat(4);
            let calls: Vec<_> = calls.iter().map(|start| start(&conn)).collect();
            let descriptors = open_descriptors();
            conn.close().unwrap();
            assert_eq!(open_descriptors(), descriptors - 1);
            for call in calls {
                assert!(call.join().unwrap().unwrap_err().is_closed());
            }
        });
    });
}

#[test]
fn an_address_is_free_as_soon_as_the_close_of_its_listener_returns() {
    // Where a child is being started, it holds a copy of every descriptor for a moment.
    in_child(|| {
        from_both(|| {
            // No conn of another test takes a port of this address meanwhile.
            let mut listener = net::listen("tcp", "127.0.0.71:0").unwrap();
            for round in 0..1000 {
                let accepting = listener.clone();
                let start = if round % 50 == 0 { blocked } else { spawn };
                let accept = start(move || accepting.accept());
                if round % 2 == 1 {
                    gonet::gosched();
                }
                listener.close().unwrap();
                listener = net::listen("tcp", &listener.addr().to_string()).unwrap();
                assert!(accept.join().unwrap().unwrap_err().is_closed());
            }
        });
    });
}

#[test]
fn of_many_closes_at_once_exactly_one_succeeds() {
    from_both(|| {
        for _ in 0..20 {
            let (conn, _peer) = tcp_pair();
            let call = blocked_read(&conn);
            let closes = [(); 4]
                .map(|()| conn.clone())
                .map(|conn| spawn(move || conn.close()));
            let failures = closes
                .into_iter()
                .filter_map(|close| close.join().unwrap().err());
            assert_eq!(failures.filter(net::Error::is_closed).count(), 3);
            assert!(call.join().unwrap().unwrap_err().is_closed());
        }
    });
}

#[test]
fn a_lingering_close_waits_without_holding_up_the_worker_and_a_drop_does_not_wait() {
    let with_unsent_data = || {
        let (conn, peer) = tcp_pair();
        let call = blocked_write(&conn);
        conn.set_write_deadline(Some(Instant::now())).unwrap();
        let sent = call.join().unwrap().unwrap_err().bytes_transferred();
        tcp(&conn).set_linger(Some(HOUR)).unwrap();
        (conn, peer, sent)
    };
    Child::new().workers(1).run(move || {
        on_goroutine(move || {
            let (conn, peer, sent) = with_unsent_data();
            let close = blocked(move || conn.close());
            sleep(ms(20));
            assert!(!close.is_finished());
            assert_eq!(read_to_end(&peer).len(), sent);
            close.join().unwrap().unwrap();

            let (conn, peer, sent) = with_unsent_data();
            drop(conn);
            assert_eq!(read_to_end(&peer).len(), sent);
        });
    });
}
