//! A peer that closes or resets: the `peer-` and `reset-` rows of Go's behaviour.

use std::io::IoSlice;

use gonet::net::DynConn;
use socket2::SockRef;

use crate::common::{
    Scenario, also_simulated, dial_to, eventually, from_both, in_child, is_simulated,
    stop_ignoring_sigpipe, tcp, tcp_listener, tcp_pair, wait_readable,
};
use crate::support::{BIG, blocked_read, blocked_write, deliver, read, reset, row};

/// Waits for a reset to arrive, without taking the error that it leaves.
fn wait_for_the_reset(conn: &DynConn) {
    eventually("the reset arrives", || {
        is_simulated() || SockRef::from(tcp(conn)).peer_addr().is_err()
    });
}

#[test]
fn after_the_peers_data_every_read_is_the_end_of_the_stream() {
    row("peer-close-read", |go, conn, peer| {
        peer.write(b"hello").unwrap();
        peer.close().unwrap();
        for _ in 0..3 {
            go.read(read(&conn));
        }
        go.count(conn.read(&mut []));
    });
}

#[test]
fn the_second_write_to_a_peer_that_has_closed_is_a_broken_pipe() {
    row("peer-close-write", |go, conn, peer| {
        peer.close().unwrap();
        wait_readable(tcp(&conn));
        go.count(conn.write(b"hello"));
        wait_for_the_reset(&conn);
        go.count(conn.write(b"hello"));
        go.read(read(&conn));
    });
}

#[test]
fn a_peer_that_closes_with_data_unread_resets() {
    row("peer-close-unread-data", |go, conn, peer| {
        deliver(&conn, &peer);
        peer.close().unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn a_reset_is_reported_to_one_read() {
    row("reset-read", |go, conn, peer| {
        reset(&peer);
        go.read(read(&conn));
        go.read(read(&conn));
        go.count(conn.write(b"x"));
        go.status(&conn.close_write());
        go.status(&conn.close());
    });
}

#[test]
fn a_reset_is_reported_to_one_write() {
    row("reset-write", |go, conn, peer| {
        reset(&peer);
        wait_for_the_reset(&conn);
        go.count(conn.write(b"x"));
        go.count(conn.write(b"x"));
    });
}

#[test]
fn a_client_that_reset_while_it_was_queued_is_still_accepted() {
    also_simulated(|| {
        let (mut go, listener) = (Scenario::new("reset-before-accept"), tcp_listener());
        let client = dial_to(&listener);
        wait_readable(listener.downcast_ref::<gonet::net::TcpListener>().unwrap());
        reset(&client);
        let accepted = listener.accept();
        go.status(&accepted);
        let conn = accepted.unwrap();
        go.note(format_args!("remote={}", conn.remote_addr()));
        go.read(read(&conn));
    });
}

#[test]
fn a_reset_wakes_a_blocked_reader_and_a_blocked_writer_alike() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let (reading, writing) = (blocked_read(&conn), blocked_write(&conn));
        reset(&peer);
        let (read, write) = (
            reading.join().unwrap(),
            writing.join().unwrap().unwrap_err(),
        );
        assert!((1..BIG).contains(&write.bytes_transferred()));
        // Whichever asks the kernel first is told of the reset.
        let outcome = (
            read.map_err(|error| error.raw_os_error()),
            write.raw_os_error(),
        );
        let either = [
            (Err(Some(libc::ECONNRESET)), Some(libc::EPIPE)),
            (Ok(0), Some(libc::ECONNRESET)),
        ];
        assert!(either.contains(&outcome), "{outcome:?}");
    });
}

#[test]
fn writing_to_a_reset_conn_is_an_error_even_where_sigpipe_is_fatal() {
    in_child(|| {
        stop_ignoring_sigpipe();
        from_both(|| {
            let (conn, peer) = tcp_pair();
            reset(&peer);
            read(&conn).unwrap_err();
            for write in [
                conn.write(b"x"),
                conn.write_vectored(&[IoSlice::new(b"x"); 2]),
            ] {
                assert_eq!(write.unwrap_err().raw_os_error(), Some(libc::EPIPE));
            }
        });
    });
}
