//! The handshake under `AsyncConn` and `go_when_readable`. `every_conn` has the rest.

use std::future::poll_fn;
use std::io::ErrorKind;

use gonet::net::{self, AsyncConn, DynConn, UnixConn, UnixNetwork};
use gonet::sync::Chan;
use gonet::time::{from_now, sleep};
use gonet::tls::{self, rustls::version};
use gonet::{block_on, runtime};

use crate::common::{blocked, eventually, from_both, in_child, ms, spawn, tcp_pair};
use crate::pairs::{blocked_on, establish, expect, fresh, fresh_over, narrow_tcp, pattern};
use crate::pki::{client_config, client_config_for, server_config};

#[test]
fn a_whole_conversation_starts_no_goroutine() {
    in_child(|| {
        for version in [&version::TLS12, &version::TLS13] {
            let (client, server) =
                fresh_over(tcp_pair(), client_config_for(version), server_config());
            let [mut client, mut server] = [client, server].map(DynConn::new).map(AsyncConn::new);
            let (mut is_sent, mut buf) = (false, [0; 16]);
            let count = block_on(poll_fn(|cx| {
                is_sent = is_sent
                    || client
                        .poll_write(cx, b"ping")
                        .map(Result::unwrap)
                        .is_ready();
                server.poll_read(cx, &mut buf)
            }));
            assert_eq!(&buf[..count.unwrap()], b"ping");
            block_on(server.close_write_async()).unwrap();
            assert_eq!(block_on(client.read_async(&mut buf)).unwrap(), 0);
            assert_eq!((runtime::num_goroutine(), runtime::stats().workers), (0, 0));
            // A drop would send `close_notify` from a goroutine.
            client
                .get_ref()
                .abort()
                .and(server.get_ref().abort())
                .unwrap();
        }
    });
}

#[test]
fn a_read_and_a_write_that_both_wait_for_the_handshake_both_go_on() {
    from_both(|| {
        for _ in 0..20 {
            let (client, server) = fresh();
            let [mut reader, mut writer] = [client.clone(), client]
                .map(DynConn::new)
                .map(AsyncConn::new);
            let reading = spawn(move || block_on(reader.read_async(&mut [0; 16])));
            let writing = spawn(move || block_on(writer.write_async(b"ping")));
            expect(&server, b"ping");
            writing.join().unwrap().unwrap();
            server.write(b"pong").unwrap();
            assert_eq!(reading.join().unwrap().unwrap(), 4);
        }
    });
}

#[test]
fn a_poll_goes_on_after_the_handshake_of_a_blocking_call() {
    from_both(|| {
        let (client, server) = fresh();
        let shaking = blocked_on(&client, |client| client.handshake());
        let writing =
            blocked(move || block_on(AsyncConn::new(DynConn::new(client)).write_async(b"x")));
        expect(&server, b"x");
        shaking
            .join()
            .unwrap()
            .and(writing.join().unwrap())
            .unwrap();
    });
}

#[test]
fn the_write_deadline_ends_a_write_whose_handshake_waits_to_read() {
    from_both(|| {
        let (client, server) = fresh();
        let mut conn = AsyncConn::new(DynConn::new(client.clone()));
        let writing = blocked(move || (block_on(conn.write_async(b"x")), conn));
        client.set_write_deadline(from_now(ms(2))).unwrap();
        let (written, mut conn) = writing.join().unwrap();
        assert!(written.unwrap_err().is_timeout());

        client.set_write_deadline(None).unwrap();
        let writing = spawn(move || block_on(conn.write_async(b"y")));
        expect(&server, b"y");
        writing.join().unwrap().unwrap();
    });
}

#[test]
fn the_rest_of_a_record_goes_out_without_another_poll() {
    from_both(|| {
        // The socket has room for less than a record.
        let (near, far) = UnixConn::pair(UnixNetwork::Stream).unwrap();
        near.set_write_buffer(1).unwrap();
        let ends = (near.into(), far.into());
        let (client, server) = establish(fresh_over(ends, client_config(), server_config()));
        let (mut conn, data) = (AsyncConn::new(DynConn::new(client)), pattern(16 << 10));
        let taken = block_on(poll_fn(|cx| conn.poll_write(cx, &data)));
        assert_eq!(taken.unwrap(), data.len());
        expect(&server, &data);
    });
}

#[test]
fn a_handshake_and_half_a_record_are_not_readable() {
    from_both(|| {
        let ((near, tap), (feed, far)) = (narrow_tcp(), narrow_tcp());
        let (client, server) = fresh_over(
            (near, far),
            client_config_for(&version::TLS13),
            server_config(),
        );
        let started = Chan::new(1);
        let tell = started.clone();
        net::go_when_readable(DynConn::new(server), move |conn| tell.send(conn).unwrap());
        let shaking = blocked_on(&client, |client| client.handshake());
        let mut buf = [0; 8192];
        let mut pass = |from: &DynConn, to: &DynConn| {
            let count = from.read(&mut buf).unwrap();
            to.write(&buf[..count]).unwrap();
        };
        for (from, to) in [(&tap, &feed), (&feed, &tap), (&tap, &feed)] {
            pass(from, to);
        }
        shaking.join().unwrap().unwrap();

        client.write(b"data").unwrap();
        let count = tap.read(&mut buf).unwrap();
        feed.write(&buf[..count - 1]).unwrap();
        sleep(ms(5));
        assert!(started.is_empty());
        feed.write(&buf[count - 1..count]).unwrap();
        assert_eq!(started.recv().unwrap().read(&mut buf).unwrap(), 4);
    });
}

#[test]
fn a_failed_handshake_and_a_reset_are_left_for_the_read_to_report() {
    from_both(|| {
        for expected in [ErrorKind::InvalidData, ErrorKind::ConnectionReset] {
            let (peer, conn) = tcp_pair();
            let failures = Chan::new(1);
            let tell = failures.clone();
            let server = tls::server(conn, server_config()).unwrap();
            net::go_when_readable(server.into(), move |conn| {
                tell.send(conn.read(&mut [0]).unwrap_err().kind()).unwrap();
            });
            match expected {
                ErrorKind::InvalidData => drop(peer.write(b"GET / HTTP/1.1\r\n").unwrap()),
                _ => peer.abort().unwrap(),
            }
            assert_eq!(failures.recv(), Some(expected));
        }
    });
}

#[test]
fn idle_conns_hold_no_goroutine() {
    in_child(|| {
        let _clients = Vec::from_iter((0..4).map(|_| {
            let (client, server) = fresh();
            net::go_when_readable(DynConn::new(server), drop);
            client.handshake().unwrap();
            let (plain, peer) = tcp_pair();
            net::go_when_readable(plain, drop);
            (client, peer)
        }));
        eventually("all are idle", || runtime::num_goroutine() == 0);
    });
}
