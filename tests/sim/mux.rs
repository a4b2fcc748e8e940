//! The `mux` example, at its real timeouts.

use gonet::net::{DynConn, Listener};
use gonet::sim::Link;
use gonet::time;

use crate::common::HOUR;
use crate::session::{Acceptor, Opener};
use crate::support::{connect, read, remote, secs, simulate, taking};

/// Runs `test` on the two ends of a stream, whose session crosses a link with small buffers.
fn with_stream(test: fn(&Link, &DynConn, &DynConn)) {
    simulate(move || {
        let (server, link) = remote("server");
        gonet::sim::Host::current().set_buffer_size(4096);
        let (conn, peer) = connect(&server);
        let (opener, acceptor) = (Opener::new(conn), Acceptor::new(peer));
        test(&link, &opener.open().unwrap(), &acceptor.accept().unwrap());
        link.reset();
    });
}

#[test]
fn a_session_fails_when_a_write_has_waited_for_30_seconds() {
    with_stream(|link, stream, _| {
        link.partition();
        let error = taking(secs(30), || stream.write(&vec![0; 1 << 20])).unwrap_err();
        assert!(error.is_timeout(), "{error}");
    });
}

#[test]
fn a_session_outlasts_an_outage_of_29_seconds() {
    with_stream(|link, stream, peer| {
        link.partition();
        stream.write(&vec![7; 100_000]).unwrap();
        time::sleep(secs(29));
        link.heal();
        let mut got = vec![0; 100_000];
        gonet::io::read_full(peer, &mut got).unwrap();
        assert!(got.iter().all(|&byte| byte == 7));
    });
}

#[test]
fn an_idle_session_lasts_until_keep_alive_finds_its_peer_gone() {
    with_stream(|link, stream, peer| {
        time::sleep(24 * HOUR);
        peer.write(b"still here").unwrap();
        assert_eq!(read(stream).unwrap(), 10);
        gonet::sim::wait();
        link.partition();
        assert!(taking(secs(150), || read(stream)).unwrap_err().is_timeout());
    });
}
