//! UDP, one datagram at a time.

use std::io::IoSlice;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gonet::context::Context;
use gonet::net::{self, Addr, Datagram, UdpConn};
use gonet::{go, time};

use crate::common::{
    Child, blocked, emulated, from_both, has_ipv6, ms, on_goroutine, past, skip, wait_readable,
};
use crate::fixtures::{
    addr_of, assert_fails, assert_silent, assert_times_out, loopback, next, refusing_udp_port,
    udp_pair, udp_socket, wildcard_udp_socket,
};

type Call = fn(&UdpConn) -> net::Result<usize>;

/// Each way to take one datagram, returning its length.
const READS: [Call; 4] = [
    |conn| conn.read(&mut [0; 16]),
    |conn| Ok(conn.read_from(&mut [0; 16])?.0),
    |conn| Ok(conn.read_msg(&mut [0; 16], &mut [])?.len),
    |conn| {
        let mut batch = [Datagram::with_capacity(16)];
        conn.read_batch(&mut batch).map(|_| batch[0].data().len())
    },
];

#[test]
fn every_read_waits_for_a_datagram_and_takes_an_empty_one_for_no_end() {
    from_both(|| {
        let (client, server) = udp_pair();
        let server = Arc::new(server);
        for read in READS {
            for data in ["", "abc"] {
                let server = Arc::clone(&server);
                let read = blocked(move || read(&server));
                client.write(data.as_bytes()).unwrap();
                assert_eq!(read.join().unwrap().unwrap(), data.len());
            }
        }
    });
}

#[test]
fn every_read_minds_its_deadline_even_with_a_datagram_waiting() {
    from_both(|| {
        let (client, server) = udp_pair();
        for read in READS {
            assert_times_out(|t| server.set_read_deadline(t), || read(&server));
            client.write(b"kept").unwrap();
            wait_readable(&server);
            assert_fails(read(&server), "i/o timeout");
            server.set_read_deadline(None).unwrap();
            assert_eq!(read(&server).unwrap(), 4);
        }
    });
}

#[test]
fn every_read_ends_with_its_context() {
    from_both(|| {
        for read in READS {
            let (ctx, cancel) = Context::background().with_cancel();
            let read = blocked(move || ctx.run(|| read(&udp_socket())));
            cancel.cancel();
            assert!(read.join().unwrap().unwrap_err().is_canceled());
        }
    });
}

#[test]
fn no_write_is_sent_after_its_deadline() {
    from_both(|| {
        let (conn, server) = (udp_socket(), udp_socket());
        let to = addr_of(&server);
        conn.set_write_deadline(past()).unwrap();
        let expected = format!("write udp {}->{to}: i/o timeout", conn.local_addr());
        assert_fails(conn.write_to_udp(b"x", to), &expected);
        assert_fails(conn.write_msg(b"x", &[], Some(to)), &expected);
        assert_fails(conn.write_batch(&[Datagram::new("x", to)]), &expected);
        assert_silent(&server);
    });
}

#[test]
fn a_close_ends_a_read_into_an_empty_buffer_with_the_closed_error() {
    let reads: [Call; 2] = [
        |conn| Ok(conn.read_from_udp(&mut [])?.0),
        |conn| Ok(conn.read_msg(&mut [], &mut [])?.len),
    ];
    from_both(move || {
        for read in reads {
            let conn = Arc::new(udp_socket());
            let reader = Arc::clone(&conn);
            let read = blocked(move || read(&reader));
            conn.close().unwrap();
            assert!(read.join().unwrap().unwrap_err().is_closed());
        }
    });
}

#[test]
fn a_refusal_wakes_a_parked_reader_once_and_leaves_the_socket_usable() {
    from_both(|| {
        for read in READS {
            let (addr, port) = refusing_udp_port();
            let conn = Arc::new(net::dial_udp("udp", None, addr).unwrap());
            let reader = Arc::clone(&conn);
            let refused = blocked(move || read(&reader));
            conn.write(b"anyone?").unwrap();
            assert_fails(refused.join().unwrap(), "connection refused");
            port.send_to(b"now", addr_of(&conn)).unwrap();
            assert_eq!(read(&conn).unwrap(), 3);
        }
    });
}

#[test]
fn both_spellings_of_an_ipv4_address_reach_both_families_and_come_back_plain() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    from_both(|| {
        for (from, to) in [
            ("udp4", "udp4"),
            ("udp4", "udp"),
            ("udp", "udp4"),
            ("udp", "udp"),
        ] {
            let (sender, sender_port) = wildcard_udp_socket(from);
            let (receiver, port) = wildcard_udp_socket(to);
            let mapped = SocketAddr::from((Ipv4Addr::LOCALHOST.to_ipv6_mapped(), port));
            for to in [loopback(port), mapped] {
                sender.write_to_udp(b"1", to).unwrap();
                sender.write_msg(b"2", &[], Some(to)).unwrap();
                sender.write_batch(&[Datagram::new("3", to)]).unwrap();
                let (mut buf, mut batch) = ([0; 4], [Datagram::with_capacity(4)]);
                receiver.read_batch(&mut batch).unwrap();
                let peers = [
                    batch[0].addr().unwrap(),
                    receiver.read_from_udp(&mut buf).unwrap().1,
                    receiver.read_msg(&mut buf, &mut []).unwrap().from,
                ];
                assert_eq!(peers, [loopback(sender_port); 3]);
            }
        }
    });
}

#[test]
fn an_ipv6_peer_gets_its_reply() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    from_both(|| {
        let (server, port) = wildcard_udp_socket("udp");
        let client = net::dial_udp("udp6", None, (Ipv6Addr::LOCALHOST, port).into()).unwrap();
        client.write(b"ping").unwrap();
        let (_, from) = server.read_from(&mut [0; 16]).unwrap();
        assert_eq!(from, client.local_addr());
        server.write_to(b"pong", &from).unwrap();
        assert_eq!(next(&client), b"pong");
    });
}

#[test]
fn a_destination_on_another_network_is_refused() {
    from_both(|| {
        let conn = udp_socket();
        let own = addr_of(&conn);
        let expected = format!("write udp {own}->{own}: invalid argument");
        assert_fails(conn.write_to(b"x", &Addr::Tcp(own)), &expected);
        assert_fails(conn.write_to(b"x", &Addr::Nil), "invalid argument");
        assert_fails(conn.write_msg(b"x", &[], None), "missing address");
    });
}

#[test]
fn a_vectored_write_of_no_parts_is_an_empty_datagram() {
    if emulated() {
        return skip("an emulator drops a send that has no buffers");
    }
    from_both(|| {
        let (client, server) = udp_pair();
        assert_eq!(client.write_vectored(&[]).unwrap(), 0);
        assert_eq!(next(&server), b"");
    });
}

#[test]
fn a_vectored_write_is_one_datagram_however_many_parts_it_has() {
    from_both(|| {
        let (client, server) = udp_pair();
        for parts in [1, 3, 1500] {
            assert_eq!(
                client
                    .write_vectored(&vec![IoSlice::new(b"x"); parts])
                    .unwrap(),
                parts
            );
            assert_eq!(next(&server).len(), parts);
        }
    });
}

/// The reader refills its own queue from outside gonet, so that no read ever has to wait.
#[test]
fn a_flooded_socket_starves_neither_its_neighbour_nor_its_deadline() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            for read in READS {
                let (conn, flood) = (udp_socket(), UdpSocket::bind(loopback(0)).unwrap());
                flood.connect(addr_of(&conn)).unwrap();
                let refill_and_read = || flood.send(b"x").map(|_| read(&conn)).unwrap();
                for _ in 0..16 {
                    flood.send(b"x").unwrap();
                }
                let ticked = Arc::new(AtomicBool::new(false));
                go!([ticked] {
                    (0..3).for_each(|_| time::sleep(ms(5)));
                    ticked.store(true, SeqCst);
                });
                while !ticked.load(SeqCst) {
                    refill_and_read().unwrap();
                }
                assert_times_out(
                    |t| conn.set_read_deadline(t),
                    || -> net::Result<()> {
                        loop {
                            refill_and_read()?;
                        }
                    },
                );
            }
        });
    });
}
