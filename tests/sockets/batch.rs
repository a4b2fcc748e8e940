//! Many datagrams in one call.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;

use gonet::net::{self, Datagram, UdpConn};

use crate::common::{blocked, from_both, in_child, skip, spawn};
use crate::fixtures::{
    addr_of, assert_fails, assert_silent, next, refusing_udp_port, udp_pair, udp_socket,
};

fn read_exactly(conn: &UdpConn, count: usize, capacity: usize) -> Vec<Datagram> {
    let mut batch = vec![Datagram::with_capacity(capacity); count];
    let mut filled = 0;
    while filled < count {
        filled += conn.read_batch(&mut batch[filled..]).unwrap();
    }
    batch
}

#[test]
fn a_batch_longer_than_one_system_call_arrives_whole_and_in_order() {
    from_both(|| {
        let (sender, receiver) = (udp_socket(), udp_socket());
        let sent: Vec<_> = (0..100)
            .map(|n| Datagram::new(vec![n; n.into()], addr_of(&receiver)))
            .collect();
        assert_eq!(sender.write_batch(&sent).unwrap(), 100);
        for (got, sent) in read_exactly(&receiver, 100, 128).iter().zip(&sent) {
            assert_eq!(
                (got.data(), got.addr()),
                (sent.data(), Some(addr_of(&sender)))
            );
        }
    });
}

/// musl's `sendmmsg` is a loop of `sendmsg`.
#[test]
fn a_batch_does_not_take_a_system_call_for_each_datagram() {
    in_child(|| {
        let (client, server) = udp_pair();
        if let Err(error) = crate::sys::forbid(libc::SYS_sendmsg) {
            return skip(format_args!("no seccomp: {error}"));
        }
        assert_fails(client.write_msg(b"x", &[], None), "operation not permitted");
        client
            .write_batch(&vec![Datagram::new("x", None); 3])
            .unwrap();
        assert_eq!(read_exactly(&server, 3, 8)[2].data(), b"x");
    });
}

#[test]
fn each_datagram_goes_to_its_own_destination() {
    from_both(|| {
        let receivers = [udp_socket(), udp_socket()];
        let batch = [("a", 0), ("b", 1), ("c", 0)]
            .map(|(data, to)| Datagram::new(data, addr_of(&receivers[to])));
        udp_socket().write_batch(&batch).unwrap();
        assert_eq!([0, 1, 0].map(|at| next(&receivers[at])), [b"a", b"b", b"c"]);
    });
}

#[test]
fn a_read_does_not_wait_for_the_batch_to_fill() {
    from_both(|| {
        let (client, server) = udp_pair();
        let read = blocked(move || server.read_batch(&mut vec![Datagram::with_capacity(8); 32]));
        client.write(b"only").unwrap();
        assert_eq!(read.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn truncation_is_reported_for_each_datagram_and_each_read_has_the_whole_capacity() {
    from_both(|| {
        let (client, server) = udp_pair();
        let mut batch = [Datagram::with_capacity(4)];
        for (sent, kept, truncated) in [
            ("a", "a", false),
            ("abcde", "abcd", true),
            ("wxyz", "wxyz", false),
        ] {
            client.write(sent.as_bytes()).unwrap();
            server.read_batch(&mut batch).unwrap();
            assert_eq!(
                (batch[0].data(), batch[0].is_truncated()),
                (kept.as_bytes(), truncated)
            );
            *batch[0].data_mut() = Vec::new();
        }
    });
}

#[test]
fn a_failed_write_names_the_datagram_and_has_sent_just_those_before_it() {
    from_both(|| {
        let (sender, receiver) = (udp_socket(), udp_socket());
        let to = addr_of(&receiver);
        let v6 = SocketAddr::from((Ipv6Addr::LOCALHOST, to.port()));
        for (bad, cause) in [
            (
                Datagram::new(vec![0; 65508], to),
                format!("->{to}: sendmmsg: message too long"),
            ),
            (
                Datagram::new("x", v6),
                format!("->{v6}: address ::1: non-IPv4 address"),
            ),
            (Datagram::new("x", None), "missing address".into()),
        ] {
            let good = |data| Datagram::new(data, to);
            let batch = [good("a"), good("b"), bad, good("c")];
            assert_eq!(
                assert_fails(sender.write_batch(&batch), &cause).bytes_transferred(),
                2
            );
            assert_eq!([next(&receiver), next(&receiver)], [b"a", b"b"]);
            assert_silent(&receiver);
        }
    });
}

#[test]
fn a_connected_socket_sends_to_its_peer_alone() {
    from_both(|| {
        let (client, server) = udp_pair();
        let mut batch = [
            Datagram::new("a", None),
            Datagram::new("b", addr_of(&server)),
        ];
        assert_eq!(client.write_batch(&batch).unwrap(), 2);
        assert_eq!([next(&server), next(&server)], [b"a", b"b"]);
        batch[0].set_addr(addr_of(&client));
        assert_fails(client.write_batch(&batch), "pre-connected connection");
    });
}

#[test]
fn a_batch_to_a_closed_port_fails_as_a_run_of_writes_would() {
    from_both(|| {
        let (closed, _held) = refusing_udp_port();
        for len in [2, 3, 64, 200] {
            let client = net::dial_udp("udp", None, closed).unwrap();
            let batch = vec![Datagram::new("x", None); len];
            let error = assert_fails(client.write_batch(&batch), "sendmmsg: connection refused");
            assert_eq!(error.bytes_transferred(), 1);
        }
    });
}

#[test]
fn a_connected_socket_names_the_datagram_that_is_too_long() {
    from_both(|| {
        let (client, server) = udp_pair();
        let batch = [1, 65508, 1].map(|len| Datagram::new(vec![7; len], None));
        let error = assert_fails(client.write_batch(&batch), "message too long");
        assert_eq!((error.bytes_transferred(), next(&server)), (1, vec![7]));
        assert_silent(&server);
    });
}

#[test]
fn an_empty_batch_moves_nothing_but_notices_a_close() {
    from_both(|| {
        let conn = udp_socket();
        assert_eq!(conn.read_batch(&mut []).unwrap(), 0);
        assert_eq!(conn.write_batch(&[]).unwrap(), 0);
        conn.close().unwrap();
        assert!(conn.read_batch(&mut []).unwrap_err().is_closed());
        assert!(conn.write_batch(&[]).unwrap_err().is_closed());
    });
}

/// After a batch that was not full, a read waits without trying the socket first.
#[test]
fn no_datagram_is_missed_between_short_batches() {
    from_both(|| {
        let (client, server) = udp_pair();
        let server = Arc::new(server);
        let echo = Arc::clone(&server);
        let echo = spawn(move || -> net::Result<()> {
            let mut batch = vec![Datagram::with_capacity(8); 4];
            loop {
                let count = echo.read_batch(&mut batch)?;
                echo.write_batch(&batch[..count])?;
            }
        });
        for burst in (1..=9).cycle().take(300) {
            for n in 0..burst {
                client.write(&[n]).unwrap();
            }
            let mut echoed: Vec<_> = read_exactly(&client, burst.into(), 8)
                .iter()
                .map(|got| got.data()[0])
                .collect();
            echoed.sort_unstable();
            assert!(echoed.into_iter().eq(0..burst));
        }
        server.close().unwrap();
        assert!(echo.join().unwrap().unwrap_err().is_closed());
    });
}
