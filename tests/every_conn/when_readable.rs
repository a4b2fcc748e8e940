//! `go_when_readable` over every kind of conn.

use std::collections::HashSet;
use std::io::Read;

use gonet::context::Context;
use gonet::io::BufReader;
use gonet::net::{self, Cause, Conn, DynConn};
use gonet::sync::{Chan, Mutex};
use gonet::time::{self, from_now};

use crate::common::{HOUR, from_both, ms, past, spawn, tcp_pair};
use crate::kinds::{blocked_read, conns, handed_on, pattern, read, streams};

/// Gets the conn when it is readable.
fn when_readable(conn: DynConn) -> Chan<DynConn> {
    let started = Chan::new(1);
    let tell = started.clone();
    net::go_when_readable(conn, move |conn| tell.send(conn).unwrap());
    started
}

/// Like [`when_readable`], for a conn that is not readable yet.
fn waiting(conn: DynConn) -> Chan<DynConn> {
    let started = when_readable(conn);
    time::sleep(ms(3));
    assert!(started.is_empty(), "it started with nothing to read");
    started
}

#[test]
fn it_starts_for_each_message_and_never_between_them() {
    from_both(|| {
        for kind in conns() {
            let (mut conn, peer) = (kind.open)();
            let known = HashSet::from([conn.clone()]);
            // A read that fills its buffer does not show that nothing is left.
            for len in [1, 16, 1, 1, 16] {
                let started = waiting(conn);
                peer.write(&pattern(len)).unwrap();
                conn = started.recv().unwrap();
                assert!(known.contains(&conn));
                assert_eq!(read(&conn).unwrap(), len);
            }
        }
    });
}

#[test]
fn it_starts_for_what_an_earlier_read_left() {
    from_both(|| {
        for kind in streams() {
            let (mut conn, peer) = (kind.open)();
            let writing = spawn(move || peer.write(b"abc").map(|_| peer));
            for expected in *b"abc" {
                conn = when_readable(conn).recv().unwrap();
                conn = when_readable(conn).recv().unwrap();
                let mut byte = [0];
                conn.read_exact(&mut byte).unwrap();
                assert_eq!(byte, [expected]);
            }
            let _peer = writing.join().unwrap().unwrap();
            waiting(conn);
        }
    });
}

#[test]
fn it_starts_at_the_end_of_the_stream() {
    from_both(|| {
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let started = waiting(conn);
            drop(peer);
            let conn = started.recv().unwrap();
            assert_eq!(read(&conn).unwrap(), 0);
            assert_eq!(read(&when_readable(conn).recv().unwrap()).unwrap(), 0);
        }
    });
}

#[test]
fn it_leaves_a_reset_for_the_read_to_report() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let started = waiting(conn);
        peer.abort().unwrap();
        let error = read(&started.recv().unwrap()).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    });
}

#[test]
fn it_starts_on_a_close_before_or_after_the_call() {
    from_both(|| {
        for kind in conns() {
            let (conn, _peer) = (kind.open)();
            let started = waiting(conn.clone());
            conn.close().unwrap();
            for started in [started, when_readable(conn)] {
                let error = read(&started.recv().unwrap()).unwrap_err();
                assert!(error.is_closed() || matches!(error.cause(), Cause::ClosedPipe));
            }
        }
    });
}

#[test]
fn it_starts_at_the_deadline_however_that_has_moved() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            conn.set_read_deadline(from_now(HOUR)).unwrap();
            let started = waiting(conn.clone());
            conn.set_read_deadline(from_now(HOUR / 2)).unwrap();
            conn.set_write_deadline(past()).unwrap();
            time::sleep(ms(3));
            assert!(started.is_empty());

            let deadline = from_now(ms(3));
            conn.set_read_deadline(deadline).unwrap();
            let conn = started.recv().unwrap();
            assert!(Some(time::now()) >= deadline);
            assert!(read(&conn).unwrap_err().is_timeout());

            let conn = when_readable(conn).recv().unwrap();
            conn.set_read_deadline(None).unwrap();
            let started = waiting(conn);
            peer.write(b"x").unwrap();
            assert_eq!(read(&started.recv().unwrap()).unwrap(), 1);
        }
    });
}

#[test]
fn the_context_of_the_caller_has_no_effect() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let (ctx, cancel) = Context::background().with_cancel();
            cancel.cancel();
            let started = ctx.run(|| waiting(conn));
            peer.write(b"x").unwrap();
            assert_eq!(read(&started.recv().unwrap()).unwrap(), 1);
        }
    });
}

#[test]
fn data_that_a_blocked_read_takes_does_not_start_it() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let blocked = blocked_read(&conn);
            let started = waiting(conn);
            peer.write(b"x").unwrap();
            assert_eq!(blocked.join().unwrap().unwrap(), 1);
            time::sleep(ms(3));
            assert!(started.is_empty());
            peer.write(b"yz").unwrap();
            assert_eq!(read(&started.recv().unwrap()).unwrap(), 2);
        }
    });
}

#[test]
fn bytes_that_a_wrapper_holds_count_as_readable() {
    struct Buffering(DynConn, Mutex<BufReader<DynConn>>);

    impl Conn for Buffering {
        gonet::embed!(Conn from self.0, except read);

        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            Ok(Read::read(&mut *self.1.lock(), buf)?)
        }
    }

    from_both(|| {
        let (conn, peer) = tcp_pair();
        let conn = DynConn::new(Buffering(conn.clone(), Mutex::new(BufReader::new(conn))));
        peer.write(b"ab").unwrap();
        assert_eq!(conn.read(&mut [0]).unwrap(), 1);
        let conn = when_readable(conn).recv().unwrap();
        assert!(conn.downcast_ref::<Buffering>().is_some());
        assert_eq!(read(&conn).unwrap(), 1);

        let (conn, _peer) = handed_on(b"abc");
        assert_eq!(read(&when_readable(conn).recv().unwrap()).unwrap(), 3);
    });
}

#[test]
fn many_conns_that_come_back_after_each_request_lose_none() {
    fn echo(conn: DynConn) {
        let mut buf = [0; 16];
        if let Ok(count @ 1..) = conn.read(&mut buf) {
            conn.write(&buf[..count]).unwrap();
            net::go_when_readable(conn, echo);
        }
    }

    from_both(|| {
        let clients = Vec::from_iter(streams().map(|kind| {
            let (conn, mut peer) = (kind.open)();
            net::go_when_readable(conn, echo);
            spawn(move || {
                for len in (1..=16).cycle().take(300) {
                    let mut reply = vec![0; len];
                    peer.write(&pattern(len)).unwrap();
                    peer.read_exact(&mut reply).unwrap();
                    assert_eq!(reply, pattern(len));
                }
            })
        }));
        for client in clients {
            client.join().unwrap();
        }
    });
}
