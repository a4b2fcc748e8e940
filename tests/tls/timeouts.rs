//! Deadlines and contexts on a stream whose handshake is done.

use std::io::Write;
use std::sync::Arc;

use gonet::context::Context;
use gonet::time;
use gonet::tls::TlsConn;

use crate::common::{from_both, ms, past, spawn};
use crate::pairs::{
    FLOOD, blocked_on, converse, drain, established, expect, pattern, with_bare_server,
};

/// Times out a write of [`pattern`] that has filled the sockets, and returns how far it got.
pub(crate) fn cut_a_write_short(conn: &Arc<TlsConn>) -> usize {
    let writing = blocked_on(conn, |conn| conn.write(&pattern(FLOOD)));
    conn.set_write_deadline(past()).unwrap();
    let error = writing.join().unwrap().unwrap_err();
    assert!(error.is_deadline_exceeded(), "{error}");
    assert!((1..FLOOD).contains(&error.bytes_transferred()));
    error.bytes_transferred()
}

#[test]
fn a_read_that_times_out_inside_a_record_loses_nothing() {
    from_both(|| {
        let (client, mut server) = with_bare_server();
        let mut record = Vec::new();
        server.conn.writer().write_all(b"in one piece").unwrap();
        server.conn.write_tls(&mut record).unwrap();
        let (last, rest) = record.split_last().unwrap();
        for piece in rest.chunks(4) {
            server.sock.write(piece).unwrap();
            client.set_read_deadline(time::from_now(ms(3))).unwrap();
            assert!(
                client
                    .read(&mut [0; 64])
                    .unwrap_err()
                    .is_deadline_exceeded()
            );
        }
        server.sock.write(&[*last]).unwrap();
        client.set_read_deadline(None).unwrap();
        expect(&client, b"in one piece");
    });
}

#[test]
fn a_passed_deadline_or_an_ended_context_fails_calls_that_need_not_wait() {
    from_both(|| {
        let (client, server) = established();
        server.write(b"ab").unwrap();
        expect(&client, b"a");

        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel();
        assert!(ctx.run(|| client.read(&mut [0])).unwrap_err().is_canceled());
        assert!(
            ctx.run(|| client.write(b"never"))
                .unwrap_err()
                .is_canceled()
        );

        client.set_deadline(past()).unwrap();
        let ends = format!("tcp {}->{}", client.local_addr(), client.remote_addr());
        let read = client.read(&mut [0]).unwrap_err();
        let write = client.write(b"never").unwrap_err();
        assert_eq!(read.to_string(), format!("read {ends}: i/o timeout"));
        assert_eq!(write.to_string(), format!("write {ends}: i/o timeout"));
        assert_eq!(write.bytes_transferred(), 0);

        client.set_deadline(None).unwrap();
        expect(&client, b"b");
        converse(&(client, server));
    });
}

#[test]
fn a_write_resumes_exactly_after_each_timeout() {
    from_both(|| {
        let (client, server) = established();
        let data = pattern(FLOOD);
        let mut sent = cut_a_write_short(&client);
        let mut received = 0;
        while sent < FLOOD {
            client.set_write_deadline(time::from_now(ms(5))).unwrap();
            let written = client.write(&data[sent..]);
            sent += written.unwrap_or_else(|error| error.bytes_transferred());
            client.set_write_deadline(None).unwrap();
            expect(&server, &data[received..sent]);
            received = sent;
        }
        converse(&(client, server));
    });
}

#[test]
fn other_data_may_follow_a_write_that_timed_out() {
    from_both(|| {
        let (client, server) = established();
        let sent = cut_a_write_short(&client);
        let reading = spawn(move || drain(&server));
        client.set_write_deadline(None).unwrap();
        client.write(b"goodbye").unwrap();
        client.close_write().unwrap();
        assert!(reading.join().unwrap().0 == [&pattern(sent)[..], b"goodbye"].concat());
    });
}

#[test]
fn writes_to_a_peer_that_never_reads_stop_being_counted() {
    from_both(|| {
        let (client, _server) = established();
        let data = pattern(FLOOD);
        let mut counted = 0;
        for _ in 0..FLOOD / (16 << 10) {
            client.set_write_deadline(time::from_now(ms(1))).unwrap();
            counted += client.write(&data).unwrap_err().bytes_transferred();
        }
        assert!(counted < FLOOD / 2, "{counted} bytes are buffered");
    });
}

#[test]
fn what_a_cancelled_write_counted_arrives_without_another_call() {
    from_both(|| {
        let (client, server) = established();
        let (ctx, cancel) = Context::background().with_cancel();
        let writing = blocked_on(&client, move |client| {
            ctx.run(|| client.write(&pattern(FLOOD)))
        });
        cancel.cancel();
        let error = writing.join().unwrap().unwrap_err();
        assert!(error.is_canceled());
        expect(&server, &pattern(error.bytes_transferred()));
        converse(&(client, server));
    });
}

#[test]
fn a_context_ends_calls_that_are_queued_behind_others() {
    from_both(|| {
        let (client, server) = established();
        let (ctx, cancel) = Context::background().with_cancel();
        let reading = blocked_on(&client, |client| expect(client, b"a"));
        let writing = blocked_on(&client, |client| client.write(&pattern(FLOOD)));
        let theirs = ctx.clone();
        let queued = [
            blocked_on(&client, move |client| theirs.run(|| client.read(&mut [0]))),
            blocked_on(&client, move |client| ctx.run(|| client.write(b"never"))),
        ];
        let last = blocked_on(&client, |client| client.write(b"last"));
        cancel.cancel();
        for call in queued {
            assert!(call.join().unwrap().unwrap_err().is_canceled());
        }
        server.write(b"a").unwrap();
        expect(&server, &[&pattern(FLOOD)[..], b"last"].concat());
        reading.join().unwrap();
        writing.join().unwrap().and(last.join().unwrap()).unwrap();
    });
}
