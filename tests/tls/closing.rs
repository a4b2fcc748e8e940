//! The ways in which a stream ends.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::DynConn;
use gonet::tls::rustls::Error;
use gonet::{net, num_goroutine};

use crate::common::{
    LATE, emulated, eventually, from_both, in_child, on_goroutine, open_descriptors, past, skip,
    spawn, tcp, tcp_pair, watchdog,
};
use crate::duplex::forged_record;
use crate::pairs::{
    FLOOD, Pair, blocked_on, converse, drain, establish, established, expect, fresh, fresh_over,
    pattern, tls_error, with_bare_server,
};
use crate::pki::{client_config, server_config};
use crate::timeouts::cut_a_write_short;

const LINGER: Duration = Duration::from_secs(5);

/// A pair in which every write waits until the other end reads.
fn unbuffered() -> Pair {
    establish(fresh_over(net::pipe(), client_config(), server_config()))
}

#[test]
fn close_gives_the_peer_a_clean_end_and_fails_later_calls() {
    from_both(|| {
        let (client, server) = established();
        client.write(b"bye").unwrap();
        client.set_deadline(past()).unwrap();
        client.close().unwrap();
        expect(&server, b"bye");
        for _ in 0..2 {
            assert_eq!(server.read(&mut [0]).unwrap(), 0);
        }
        assert_eq!(server.net_conn().read(&mut [0]).unwrap(), 0);
        let later = [
            client.read(&mut [0]).map(drop),
            client.write(b"more").map(drop),
            client.set_deadline(None),
            client.close_write(),
            client.close(),
        ];
        assert!(later.into_iter().all(|call| call.unwrap_err().is_closed()));
    });
}

#[test]
fn an_end_without_close_notify_is_unexpected_wherever_it_falls() {
    watchdog(|| {
        for stray_bytes in [0, 3, 10] {
            let (client, mut server) = with_bare_server();
            server.write_all(b"whole").unwrap();
            server.sock.write(&forged_record()[..stray_bytes]).unwrap();
            server.sock.close().unwrap();
            expect(&client, b"whole");
            for _ in 0..2 {
                assert_eq!(
                    client.read(&mut [0]).unwrap_err().kind(),
                    ErrorKind::UnexpectedEof
                );
            }
        }
    });
}

#[test]
fn after_close_write_the_peer_reads_the_end_and_can_still_reply() {
    from_both(|| {
        let (client, server) = established();
        let serving = spawn(move || {
            assert_eq!(server.read(&mut [0]).unwrap(), 0);
            server.write(b"reply").unwrap();
            server.close().unwrap();
        });
        client.close_write().unwrap();
        client.close_write().unwrap();
        assert_eq!(
            client.write(b"more").unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
        let (got, end) = drain(&client);
        assert_eq!((&got[..], end.ok()), (&b"reply"[..], Some(())));
        serving.join().unwrap();
        client.close().unwrap();
    });
}

#[test]
fn close_write_fails_at_once_before_the_handshake_and_starts_none() {
    from_both(|| {
        let pair = fresh();
        let error = pair.0.close_write().unwrap_err();
        assert!(error.to_string().ends_with("before handshake complete"));
        assert_eq!(pair.1.net_conn().liveness(), net::Liveness::Idle);
        converse(&pair);
    });
}

#[test]
fn close_write_succeeds_after_the_write_deadline_and_delivers_what_was_counted() {
    from_both(|| {
        let pair = established();
        converse(&pair);
        let (client, server) = pair;
        let sent = cut_a_write_short(&client);
        client.set_write_deadline(past()).unwrap();
        let reading = spawn(move || drain(&server));
        client.close_write().unwrap();
        let (got, end) = reading.join().unwrap();
        end.unwrap();
        assert!(got == pattern(sent));
        assert!(client.write(b"more").unwrap_err().is_timeout());
    });
}

#[test]
fn an_abort_ends_a_close_that_is_waiting() {
    from_both(|| {
        let (client, server) = unbuffered();
        let closing = blocked_on(&client, |client| client.close());
        assert!(client.abort().unwrap_err().is_closed());
        let _ = closing.join().unwrap();
        assert_eq!(
            drain(&server).1.unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
    });
}

#[test]
fn empty_reads_and_writes_give_what_they_give_on_tcp() {
    type Prepare = fn(&DynConn, &DynConn);
    const STATES: [Prepare; 5] = [
        |_, _| (),
        |conn, _| conn.set_deadline(past()).unwrap(),
        |conn, _| conn.close().unwrap(),
        |conn, _| conn.close_write().unwrap(),
        |conn, peer| drop((peer.abort(), conn.read(&mut [0]))),
    ];
    if emulated() {
        return skip("qemu does not pass a write of no buffers to the kernel");
    }
    let outcome = |prepare: Prepare, (conn, peer): (DynConn, DynConn)| {
        prepare(&conn, &peer);
        let calls = [
            conn.read(&mut []),
            conn.write(&[]),
            conn.write_vectored(&[]),
        ];
        calls.map(|call| call.map_err(|error| error.kind()))
    };
    let erased = |(conn, peer): Pair| (DynConn::new(conn), DynConn::new(peer));
    from_both(move || {
        for (index, prepare) in STATES.into_iter().enumerate() {
            let on_tcp = outcome(prepare, tcp_pair());
            assert_eq!(outcome(prepare, erased(established())), on_tcp, "{index}");
            if index < 3 {
                assert_eq!(outcome(prepare, erased(fresh())), on_tcp, "{index}");
            }
        }
    });
}

#[test]
fn a_forged_record_after_close_write_is_an_error() {
    watchdog(|| {
        let (client, server) = established();
        client.close_write().unwrap();
        server.net_conn().write(&forged_record()).unwrap();
        assert_eq!(
            client.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::InvalidData
        );
    });
}

#[test]
fn a_close_that_cuts_a_write_short_shows_as_a_truncation() {
    from_both(|| {
        let pair = established();
        converse(&pair);
        let (client, server) = pair;
        let calls = [
            blocked_on(&client, |client| client.read(&mut [0])),
            blocked_on(&client, |client| client.read(&mut [0])),
            blocked_on(&client, |client| client.write(&pattern(FLOOD))),
            blocked_on(&client, |client| client.write(b"queued")),
        ];
        client.close().unwrap();
        let errors = calls.map(|call| call.join().unwrap().unwrap_err());
        assert!(errors.iter().all(net::Error::is_closed));
        let (got, end) = drain(&server);
        assert_eq!(end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert!(got == pattern(errors[2].bytes_transferred()));
    });
}

#[test]
fn a_write_that_is_cut_short_counts_the_whole_records_that_left() {
    const RECORD: usize = 16 << 10;
    from_both(|| {
        for records in 0..6 {
            let pair = unbuffered();
            converse(&pair);
            let (client, server) = pair;
            let writing = blocked_on(&client, |client| client.write(&pattern(FLOOD)));
            let mut taken = vec![0; records * RECORD + RECORD / 2];
            server.net_conn().read_exact(&mut taken).unwrap();
            client.close().unwrap();
            let counted = writing.join().unwrap().unwrap_err().bytes_transferred();
            assert!(counted < taken.len() && taken.len() < counted + RECORD);
        }
    });
}

#[test]
fn close_delivers_what_a_timed_out_write_counted() {
    from_both(|| {
        let pair = established();
        converse(&pair);
        let (client, server) = pair;
        let sent = cut_a_write_short(&client);
        let reading = spawn(move || drain(&server));
        client.close().unwrap();
        let (got, end) = reading.join().unwrap();
        end.unwrap();
        assert!(got == pattern(sent));
    });
}

#[test]
fn a_close_under_an_ended_context_still_delivers_what_was_counted_and_a_clean_end() {
    from_both(|| {
        let pair = established();
        converse(&pair);
        let (client, server) = pair;
        let sent = cut_a_write_short(&client);
        let reading = spawn(move || drain(&server));
        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel();
        ctx.run(|| client.close()).unwrap();
        let (got, end) = reading.join().unwrap();
        end.unwrap();
        assert!(got == pattern(sent));
    });
}

#[test]
fn close_wakes_a_read_before_the_peer_has_taken_close_notify() {
    from_both(|| {
        let (client, server) = unbuffered();
        let reading = blocked_on(&client, |client| client.read(&mut [0]));
        let closing = blocked_on(&client, |client| client.close());
        assert!(reading.join().unwrap().unwrap_err().is_closed());
        assert_eq!(server.read(&mut [0]).unwrap(), 0);
        closing.join().unwrap().unwrap();
    });
}

#[test]
fn a_close_and_a_drop_give_up_on_a_peer_that_never_reads() {
    in_child(|| {
        let [(closed, first_peer), (dropped, second_peer)] = [unbuffered(), unbuffered()];
        for conn in [&closed, &dropped] {
            cut_a_write_short(conn);
            conn.set_write_deadline(None).unwrap();
        }
        let start = Instant::now();
        drop(dropped);
        assert!(closed.close().unwrap_err().is_timeout());
        assert!((LINGER..LINGER + LATE).contains(&start.elapsed()));
        eventually("no goroutine is left", || num_goroutine() == 0);
        for peer in [first_peer, second_peer] {
            assert_eq!(drain(&peer).1.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    });
}

#[test]
fn a_reset_fails_writes_with_nothing_counted_and_close_succeeds() {
    in_child(|| {
        let (client, server) = established();
        tcp(server.net_conn())
            .set_linger(Some(Duration::ZERO))
            .unwrap();
        server.net_conn().close().unwrap();
        assert_eq!(
            client.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
        for _ in 0..2 {
            let error = client.write(b"lost").unwrap_err();
            assert_eq!(
                (error.kind(), error.bytes_transferred()),
                (ErrorKind::BrokenPipe, 0)
            );
        }
        client.close().unwrap();
    });
}

#[test]
fn a_drop_does_not_wait_for_the_peer_and_still_ends_cleanly() {
    from_both(|| {
        let (client, server) = unbuffered();
        drop(client);
        assert_eq!(server.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn a_drop_still_sends_the_alert_of_a_failed_read() {
    watchdog(|| {
        let (client, server) = established();
        server.net_conn().write(&forged_record()).unwrap();
        assert_eq!(tls_error(client.read(&mut [0])), Error::DecryptError);
        drop(client);
        assert!(matches!(
            tls_error(server.read(&mut [0])),
            Error::AlertReceived(_)
        ));
    });
}

#[test]
fn dropped_conns_leave_no_socket_or_goroutine() {
    in_child(|| {
        on_goroutine(|| ());
        let _kept = established();
        let before = open_descriptors();
        drop((established(), fresh()));
        eventually("all is released", || {
            num_goroutine() == 0 && open_descriptors() == before
        });
    });
}

#[test]
fn two_ends_that_close_at_once_do_not_wait_each_other_out() {
    from_both(|| {
        let (client, server) = unbuffered();
        let closing = blocked_on(&client, |client| client.close());
        server.close().unwrap();
        closing.join().unwrap().unwrap();
    });
}

#[test]
fn close_gets_past_a_peer_that_reads_only_after_it_has_written() {
    from_both(|| {
        let (client, server) = unbuffered();
        let serving = blocked_on(&server, |server| {
            server.write(b"unwanted")?;
            server.read(&mut [0])
        });
        client.close().unwrap();
        assert_eq!(serving.join().unwrap().unwrap(), 0);
    });
}
