//! Asking a pooled conn whether it is still fit to use.

use std::time::Duration;

use gonet::net::{DynConn, Liveness};

use crate::common::{blocked, from_both, past, tcp, tcp_pair};
use crate::fixtures::{assert_fails, next, stream_pair, udp_pair};

fn liveness_after_news(conn: &DynConn) -> Liveness {
    conn.syscall_conn().unwrap().wait_readable().unwrap();
    conn.liveness()
}

#[test]
fn a_conn_goes_from_idle_to_readable_to_dead_and_loses_nothing() {
    from_both(|| {
        let (a, b) = stream_pair();
        for (pooled, peer) in [tcp_pair(), (a.into(), b.into())] {
            assert_eq!(pooled.liveness(), Liveness::Idle);
            peer.write(b"unasked").unwrap();
            assert_eq!(liveness_after_news(&pooled), Liveness::Readable);
            assert_eq!(next(&pooled), b"unasked");
            assert_eq!(pooled.liveness(), Liveness::Idle);
            peer.close_write().unwrap();
            assert_eq!(liveness_after_news(&pooled), Liveness::Dead);
        }
    });
}

#[test]
fn a_farewell_before_the_end_does_not_hide_it() {
    from_both(|| {
        let (pooled, peer) = stream_pair();
        peer.write(b"bye").unwrap();
        peer.close_write().unwrap();
        assert_eq!(pooled.liveness(), Liveness::Dead);
        assert_eq!(next(&pooled), b"bye");
    });
}

#[test]
fn a_reset_is_left_for_the_next_read_to_report() {
    from_both(|| {
        let (pooled, peer) = tcp_pair();
        tcp(&peer).set_linger(Some(Duration::ZERO)).unwrap();
        peer.close().unwrap();
        assert_eq!(liveness_after_news(&pooled), Liveness::Dead);
        assert_fails(pooled.read(&mut [0; 4]), "connection reset by peer");
    });
}

#[test]
fn it_answers_beside_a_blocked_read_past_a_deadline_and_after_a_close() {
    from_both(|| {
        let (pooled, _peer) = tcp_pair();
        let reader = pooled.clone();
        let read = blocked(move || reader.read(&mut [0; 4]));
        assert_eq!(pooled.liveness(), Liveness::Idle);
        pooled.set_deadline(past()).unwrap();
        assert!(read.join().unwrap().unwrap_err().is_timeout());
        assert_eq!(pooled.liveness(), Liveness::Idle);
        pooled.close().unwrap();
        assert_eq!(pooled.liveness(), Liveness::Dead);
    });
}

#[test]
fn an_empty_datagram_is_not_taken_for_an_end() {
    from_both(|| {
        let (client, server) = udp_pair();
        client.write(b"").unwrap();
        assert_eq!(liveness_after_news(&server.into()), Liveness::Readable);
    });
}
