//! What a close has done by the time it returns.

use std::io::{ErrorKind, IoSlice};

use gonet::net::{self, Cause, DynConn, Error};

use crate::common::{blocked, from_both, in_child, open_descriptors, stop_ignoring_sigpipe};
use crate::kinds::{blocked_read, blocked_write, conns, read, socket_servers, streams};

fn is_closed(error: &Error) -> bool {
    error.is_closed() || matches!(error.cause(), Cause::ClosedPipe)
}

#[test]
fn a_close_ends_every_queued_read_and_write() {
    from_both(|| {
        for kind in streams() {
            let (conn, _peer) = (kind.open)();
            let starts = [blocked_read, blocked_write].repeat(3);
            let calls = Vec::from_iter(starts.iter().map(|start| start(&conn)));
            conn.close().unwrap();
            for call in calls {
                assert!(is_closed(&call.join().unwrap().unwrap_err()));
            }
        }
    });
}

#[test]
fn a_close_under_queued_reads_returns_with_the_descriptor_closed() {
    in_child(|| {
        // A slow TLS close starts a goroutine, and the workers' descriptors must not be new then.
        gonet::go(|| ()).join().unwrap();
        from_both(|| {
            for kind in conns().filter(|kind| !kind.name.contains("pipe")) {
                let (conn, peer) = (kind.open)();
                let reads = [&conn; 3].map(blocked_read);
                let descriptors = open_descriptors();
                conn.close().unwrap();
                assert_eq!(open_descriptors(), descriptors - 1);
                for reading in reads {
                    assert!(reading.join().unwrap().unwrap_err().is_closed());
                }
                // A drop of TLS would close its socket some time later, under the next count.
                peer.close().unwrap();
            }
        });
    });
}

#[test]
fn an_address_is_free_as_soon_as_a_close_under_a_blocked_call_returns() {
    in_child(|| {
        from_both(|| {
            for server in socket_servers() {
                let (listener, addr) = (server.listener.clone(), server.listener.addr());
                let accepting = blocked(move || listener.accept());
                server.listener.close().unwrap();
                net::listen(addr.network(), &addr.to_string()).unwrap();
                assert!(accepting.join().unwrap().unwrap_err().is_closed());
            }
            for (network, address) in [("udp", "127.0.0.72:0"), ("unixgram", "")] {
                let socket = net::listen_packet(network, address).unwrap();
                let reader = socket.clone();
                let reading = blocked(move || reader.read_from(&mut []));
                socket.close().unwrap();
                net::listen_packet(network, &socket.local_addr().to_string()).unwrap();
                assert!(reading.join().unwrap().unwrap_err().is_closed());
            }
        });
    });
}

#[test]
fn no_write_to_a_peer_that_has_gone_raises_sigpipe() {
    const WRITES: [fn(&DynConn) -> net::Result<usize>; 2] = [
        |conn| conn.write(b"x"),
        |conn| conn.write_vectored(&[IoSlice::new(b"x"); 2]),
    ];
    in_child(|| {
        stop_ignoring_sigpipe();
        from_both(|| {
            for (kind, write) in streams().flat_map(|kind| WRITES.map(|write| (kind, write))) {
                let (conn, peer) = (kind.open)();
                peer.close().unwrap();
                assert_eq!(read(&conn).unwrap(), 0);
                while write(&conn).is_ok() {}
                let error = write(&conn).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::BrokenPipe, "{error}");
                conn.close().unwrap();
            }
        });
    });
}

#[test]
fn an_abort_reaches_the_peer_as_an_error_after_the_data_that_had_arrived() {
    from_both(|| {
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let reading = blocked_read(&peer);
            conn.write(b"half").unwrap();
            conn.abort().unwrap();
            assert_eq!(reading.join().unwrap().unwrap(), 4);
            match kind.name {
                "unix" | "two kernel pipes" => assert_eq!(read(&peer).unwrap(), 0),
                _ => assert_eq!(read(&peer).unwrap_err().kind(), ErrorKind::ConnectionReset),
            }
        }
    });
}

#[test]
fn an_abort_ends_blocked_calls_and_leaves_the_conn_closed() {
    from_both(|| {
        for kind in streams() {
            let (conn, _peer) = (kind.open)();
            let calls = [blocked_read(&conn), blocked_write(&conn)];
            conn.abort().unwrap();
            for call in calls {
                assert!(is_closed(&call.join().unwrap().unwrap_err()));
            }
            // As in Go, the pipe with no buffer can be closed twice.
            if kind.name != "pipe" {
                assert!(conn.abort().unwrap_err().is_closed());
                assert!(conn.close().unwrap_err().is_closed());
            }
        }
    });
}
