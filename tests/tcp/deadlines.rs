//! The `deadline-` rows of Go's behaviour.

use std::time::{Duration, Instant, SystemTime};

use gonet::time::{from_now, sleep};

use crate::common::{
    HOUR, Scenario, also_simulated, dial_to, ms, past, tcp, tcp_listener, tcp_pair, wait_readable,
};
use crate::support::{
    BIG, assert_just_passed, before_a_deadline, blocked_read, blocked_write, deliver, read,
    read_to_end, row, sleep_past,
};

#[test]
fn a_passed_deadline_fails_a_read_although_data_is_waiting() {
    row("deadline-past-data-waiting", |go, conn, peer| {
        deliver(&peer, &conn);
        conn.set_read_deadline(past()).unwrap();
        go.read(read(&conn));
        conn.set_read_deadline(None).unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn a_passed_write_deadline_fails_writes_and_leaves_reads_alone() {
    row("deadline-past-write", |go, conn, peer| {
        deliver(&peer, &conn);
        conn.set_write_deadline(past()).unwrap();
        go.count(conn.write(b"x"));
        go.read(read(&conn));
    });
}

/// Replaces the deadline of a blocked read, and sends it data once the old one has passed.
fn outlive_the_old_deadline(id: &str, new: Option<Instant>) {
    let (old, (call, peer)) = before_a_deadline(|old| {
        let (conn, peer) = tcp_pair();
        let call = blocked_read(&conn);
        conn.set_read_deadline(Some(old)).unwrap();
        sleep(ms(10));
        conn.set_read_deadline(new).unwrap();
        (call, peer)
    });
    sleep_past(old);
    peer.write(b"hello").unwrap();
    Scenario::new(id).read(call.join().unwrap());
}

#[test]
fn extending_a_deadline_keeps_a_blocked_read_waiting() {
    also_simulated(|| outlive_the_old_deadline("deadline-extend-blocked", from_now(HOUR)));
}

#[test]
fn clearing_a_deadline_keeps_a_blocked_read_waiting() {
    also_simulated(|| outlive_the_old_deadline("deadline-clear-blocked", None));
}

#[test]
fn shortening_a_deadline_ends_a_blocked_read_at_the_new_time() {
    row("deadline-shorten-blocked", |go, conn, _peer| {
        conn.set_read_deadline(from_now(HOUR)).unwrap();
        let call = blocked_read(&conn);
        let deadline = Instant::now() + ms(100);
        conn.set_read_deadline(Some(deadline)).unwrap();
        go.read(call.join().unwrap());
        assert_just_passed(deadline);
    });
}

#[test]
fn a_deadline_in_the_past_ends_every_blocked_read() {
    row("deadline-interrupts-readers", |go, conn, _peer| {
        let calls = [blocked_read(&conn), blocked_read(&conn)];
        conn.set_deadline(past()).unwrap();
        for call in calls {
            go.read(call.join().unwrap());
        }
    });
}

#[test]
fn a_deadline_that_has_fired_stays_fired_until_it_is_renewed() {
    row("deadline-sticky-then-rearm", |go, conn, peer| {
        let deadline = Instant::now() + ms(100);
        conn.set_read_deadline(Some(deadline)).unwrap();
        go.read(read(&conn));
        assert_just_passed(deadline);
        deliver(&peer, &conn);
        go.read(read(&conn));
        conn.set_read_deadline(from_now(HOUR)).unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn a_deadline_in_the_year_9999_does_not_fire() {
    row("deadline-far-future", |go, conn, peer| {
        let millennia = Duration::from_secs(8000 * 365 * 24 * 3600);
        go.status(&conn.set_deadline(Some(Instant::now() + millennia)));
        let call = blocked_read(&conn);
        sleep(ms(100));
        peer.write(b"hello").unwrap();
        go.read(call.join().unwrap());
    });
}

#[test]
fn a_deadline_in_1970_has_passed() {
    row("deadline-unix-epoch", |go, conn, _peer| {
        let epoch = Instant::now() - SystemTime::UNIX_EPOCH.elapsed().unwrap();
        conn.set_read_deadline(Some(epoch)).unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn past_the_deadline_an_empty_read_succeeds_and_an_empty_write_fails() {
    row("deadline-zero-length", |go, conn, _peer| {
        conn.set_deadline(past()).unwrap();
        go.count(conn.read(&mut []));
        go.count(conn.write(&[]));
    });
}

#[test]
fn a_write_that_times_out_says_how_much_the_peer_will_get() {
    row("deadline-partial-write", |go, conn, peer| {
        let call = blocked_write(&conn);
        let deadline = Instant::now() + ms(100);
        conn.set_write_deadline(Some(deadline)).unwrap();
        let sent = go.partial(call.join().unwrap(), BIG);
        assert_just_passed(deadline);
        conn.close().unwrap();
        go.note(format_args!(
            "peer reads exactly n={}",
            read_to_end(&peer).len() == sent
        ));
    });
}

#[test]
fn a_passed_deadline_outranks_the_end_of_the_stream() {
    row("deadline-beats-eof", |go, conn, peer| {
        peer.close().unwrap();
        wait_readable(tcp(&conn));
        conn.set_read_deadline(past()).unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn a_listeners_deadline_fails_accepts_until_it_is_cleared() {
    also_simulated(|| {
        let (mut go, listener) = (Scenario::new("deadline-listener"), tcp_listener());
        let deadline = Instant::now() + ms(100);
        listener.set_deadline(Some(deadline)).unwrap();
        go.status(&listener.accept());
        assert_just_passed(deadline);
        let _client = dial_to(&listener);
        go.status(&listener.accept());
        listener.set_deadline(None).unwrap();
        go.status(&listener.accept());
    });
}

#[test]
fn an_accepted_conn_does_not_inherit_the_listeners_deadline() {
    also_simulated(|| {
        let (deadline, (client, accepted)) = before_a_deadline(|deadline| {
            let listener = tcp_listener();
            listener.set_deadline(Some(deadline)).unwrap();
            (dial_to(&listener), listener.accept())
        });
        client.write(b"hello").unwrap();
        sleep_past(deadline);
        Scenario::new("deadline-not-inherited").read(read(&accepted.unwrap()));
    });
}

#[test]
fn what_is_closed_refuses_a_deadline() {
    row("deadline-on-closed", |go, conn, _peer| {
        conn.close().unwrap();
        go.status(&conn.set_deadline(from_now(HOUR)));
        go.status(&conn.set_read_deadline(from_now(HOUR)));
        go.status(&conn.set_write_deadline(from_now(HOUR)));
        let listener = tcp_listener();
        listener.close().unwrap();
        go.status(&listener.set_deadline(from_now(HOUR)));
    });
}

#[test]
fn closed_outranks_timed_out() {
    row("deadline-expired-then-closed", |go, conn, _peer| {
        conn.set_deadline(past()).unwrap();
        conn.close().unwrap();
        go.read(read(&conn));
    });
}
