//! Bytes arrive whole and in order, and no reader waits for an edge that will not come.

use std::io::{IoSlice, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use gonet::net;
use socket2::SockRef;

use crate::common::{
    Child, blocked, from_both, on_goroutine, spawn, tcp_listener, tcp_pair, watchdog,
};
use crate::support::{BIG, pattern, read, read_to_end};

/// Has `send` queue all that it sends before the poller runs, and returns two reads of it.
fn two_reads(send: fn(&TcpStream)) -> [net::Result<usize>; 2] {
    let listener = tcp_listener();
    let peer = TcpStream::connect(listener.addr().to_string()).unwrap();
    peer.set_nodelay(true).unwrap();
    let conn = listener.accept().unwrap();
    let reads = blocked(move || [read(&conn), read(&conn)]);
    (&peer).write_all(b"hello").unwrap();
    send(&peer);
    // A reset is sent by the close, and the other cases must see none.
    let _open = SockRef::from(&peer)
        .linger()
        .unwrap()
        .is_none()
        .then_some(peer);
    reads.join().unwrap()
}

#[test]
fn a_short_read_does_not_hide_an_end_a_reset_or_data_behind_an_urgent_byte() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let ended = two_reads(|peer| peer.shutdown(Shutdown::Write).unwrap());
            assert_eq!(ended.map(Result::unwrap), [5, 0]);

            let [data, reset] = two_reads(|peer| {
                SockRef::from(peer)
                    .set_linger(Some(Duration::ZERO))
                    .unwrap()
            });
            assert_eq!(data.unwrap(), 5);
            assert_eq!(reset.unwrap_err().raw_os_error(), Some(libc::ECONNRESET));

            let urgent = two_reads(|mut peer| {
                SockRef::from(peer).send_out_of_band(b"!").unwrap();
                peer.write_all(b"abc").unwrap();
            });
            assert_eq!(urgent.map(Result::unwrap), [5, 3]);
        });
    });
}

#[test]
fn data_that_follows_a_short_read_wakes_whoever_reads_next() {
    let (conn, peer) = tcp_pair();
    for _ in 0..10 {
        let (conn, peer) = (conn.clone(), peer.clone());
        from_both(move || {
            for _ in 0..3 {
                peer.write(b"hello").unwrap();
                assert_eq!(read(&conn).unwrap(), 5);
            }
        });
    }
}

#[test]
fn a_hang_up_does_not_drop_the_bytes_that_came_before_it() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let reader = blocked(move || {
            let (mut received, mut buf) = (Vec::new(), [0; 100]);
            while let count @ 1.. = conn.read(&mut buf).unwrap() {
                received.extend_from_slice(&buf[..count]);
            }
            received
        });
        peer.write(&pattern(64 << 10)).unwrap();
        peer.close_write().unwrap();
        assert_eq!(reader.join().unwrap(), pattern(64 << 10));
    });
}

#[test]
fn an_empty_read_of_a_live_conn_returns_at_once_and_takes_nothing() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        assert_eq!(conn.read(&mut []).unwrap(), 0);
        peer.write(b"hello").unwrap();
        assert_eq!(conn.read(&mut []).unwrap(), 0);
        assert_eq!(read(&conn).unwrap(), 5);
    });
}

#[test]
fn concurrent_writes_are_never_interleaved() {
    const LEN: usize = 2 << 20;
    from_both(|| {
        let (conn, peer) = tcp_pair();
        for id in 0..8 {
            let conn = conn.clone();
            spawn(move || {
                let data = vec![id; LEN];
                match id % 2 {
                    0 => conn.write(&data),
                    _ => conn.write_vectored(&Vec::from_iter(data.chunks(1000).map(IoSlice::new))),
                }
            });
        }
        drop(conn);
        let received = read_to_end(&peer);
        let whole = received
            .chunks(LEN)
            .filter(|write| **write == vec![write[0]; LEN]);
        let mut ids: Vec<_> = whole.map(|write| write[0]).collect();
        ids.sort_unstable();
        assert_eq!(ids, [0, 1, 2, 3, 4, 5, 6, 7]);
    });
}

#[test]
fn a_vectored_write_takes_any_number_of_buffers_of_any_length() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let reader = spawn(move || read_to_end(&peer));
        let data = pattern(8 << 20);
        let (small, large) = data.split_at(9000);
        let mut bufs = vec![IoSlice::new(&[]); 2000];
        bufs.extend(
            small
                .chunks(3)
                .chain([&[][..], large, &[]])
                .map(IoSlice::new),
        );
        assert_eq!(conn.write_vectored(&[]).unwrap(), 0);
        assert_eq!(conn.write_vectored(&bufs).unwrap(), data.len());
        conn.close().unwrap();
        assert!(reader.join().unwrap() == data);
    });
}

#[test]
fn a_vectored_write_that_is_cut_short_says_how_far_it_got() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let writer = conn.clone();
        let call = blocked(move || {
            let data = pattern(BIG);
            writer.write_vectored(&Vec::from_iter(data.chunks(100_003).map(IoSlice::new)))
        });
        conn.close().unwrap();
        let error = call.join().unwrap().unwrap_err();
        assert_eq!((error.op(), error.is_closed()), (Some("writev"), true));
        assert!(read_to_end(&peer) == pattern(error.bytes_transferred()));
    });
}

#[test]
fn a_goroutine_and_a_plain_thread_can_each_use_one_direction_of_a_conn() {
    watchdog(|| {
        let (conn, peer) = tcp_pair();
        gonet::go(move || std::io::copy(&mut &peer, &mut &peer));
        let reader = conn.clone();
        let echoed = gonet::go(move || read_to_end(&reader));
        conn.write(&pattern(8 << 20)).unwrap();
        conn.close_write().unwrap();
        assert!(echoed.join().unwrap() == pattern(8 << 20));
    });
}
