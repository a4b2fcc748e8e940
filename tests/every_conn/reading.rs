//! What a read must not take for the end of the stream, and what must not cost it bytes.

use std::io::{IoSlice, Read};

use gonet::context::Context;
use gonet::time::from_now;

use crate::common::{blocked, from_both, ms, spawn};
use crate::kinds::{blocked_read, conns, pass_a_byte, pattern, streams};

#[test]
fn an_empty_read_takes_nothing_and_ends_nothing() {
    from_both(|| {
        // As in Go, a read of the pipe with no buffer waits for a write, however little it takes.
        for kind in conns().filter(|kind| kind.name != "pipe") {
            let (conn, peer) = (kind.open)();
            assert_eq!(conn.read(&mut []).unwrap(), 0);
            peer.write(b"x").unwrap();
            assert_eq!(conn.read(&mut []).unwrap(), 0);
            assert_eq!(conn.read(&mut [0]).unwrap(), 1);
        }
    });
}

#[test]
fn an_empty_write_does_not_read_as_the_end_of_the_stream() {
    from_both(|| {
        // As in Go, a read of the pipe with no buffer returns no bytes for it.
        for kind in streams().filter(|kind| kind.name != "pipe") {
            let (conn, peer) = (kind.open)();
            let reading = blocked_read(&conn);
            assert_eq!(peer.write(b"").unwrap(), 0);
            assert_eq!(peer.write_vectored(&[IoSlice::new(b""); 2]).unwrap(), 0);
            peer.write(b"x").unwrap();
            assert_eq!(reading.join().unwrap().unwrap(), 1);
        }
    });
}

#[test]
fn small_reads_get_every_byte_that_came_before_a_close() {
    from_both(|| {
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let sent = pattern(64 << 10);
            let data = sent.clone();
            let writing = spawn(move || peer.write(&data).and_then(|_| peer.close()));
            let (mut received, mut buf) = (Vec::<u8>::new(), [0; 100]);
            while let count @ 1.. = conn.read(&mut buf).unwrap() {
                received.extend(&buf[..count]);
            }
            assert!(received == sent);
            writing.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_cancel_ends_its_own_read_in_a_queue_and_leaves_the_conn_usable() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let (ctx, cancel) = Context::background().with_cancel();
            let doomed_read = || {
                let (ctx, conn) = (ctx.clone(), conn.clone());
                blocked(move || ctx.run(|| conn.read(&mut [0])))
            };
            let (first, spared, last) = (doomed_read(), blocked_read(&conn), doomed_read());
            cancel.cancel();
            for reading in [first, last] {
                assert!(reading.join().unwrap().unwrap_err().is_canceled());
            }
            peer.write(b"x").unwrap();
            assert_eq!(spared.join().unwrap().unwrap(), 1);
            pass_a_byte(&conn, &peer);
        }
    });
}

#[test]
fn a_vectored_write_resumes_from_its_count_after_a_deadline_and_after_a_context() {
    from_both(|| {
        let sent = pattern(1 << 20);
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let mut slices = Vec::from_iter(sent.chunks(1000).map(IoSlice::new));
            let mut left = &mut slices[..];

            conn.set_write_deadline(from_now(ms(10))).unwrap();
            let timed_out = conn.write_vectored(left).unwrap_err();
            assert!(timed_out.is_timeout());
            IoSlice::advance_slices(&mut left, timed_out.bytes_transferred());

            conn.set_write_deadline(None).unwrap();
            let (ctx, _) = Context::background().with_timeout(ms(10));
            let expired = ctx.run(|| conn.write_vectored(left)).unwrap_err();
            assert!(expired.is_timeout());
            IoSlice::advance_slices(&mut left, expired.bytes_transferred());

            let reading = spawn(move || {
                let mut received = Vec::new();
                (&peer).read_to_end(&mut received).map(|_| received)
            });
            conn.write_vectored(left).unwrap();
            conn.close().unwrap();
            assert!(reading.join().unwrap().unwrap() == sent);
        }
    });
}
