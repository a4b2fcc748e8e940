//! TLS over conns other than TCP, and as a conn for others to use.

use std::io::Read;

use gonet::context::Context;
use gonet::net::{self, Conn, DynConn};
use gonet::{io, time};

use crate::common::{
    Child, blocked, from_both, ms, near, on_goroutine, past, spawn, tcp_pair, watchdog,
};
use crate::pairs::{
    FLOOD, Pair, converse, drain, establish, established, expect, fresh, fresh_over, pattern,
};
use crate::pki::{
    NAME, VERSIONS, client_config, client_config_for, identity, server_config, server_config_as,
};

fn as_conns((client, server): Pair) -> (DynConn, DynConn) {
    (DynConn::new(client), DynConn::new(server))
}

#[test]
fn a_pipe_with_no_buffer_carries_a_handshake_of_any_size() {
    from_both(|| {
        let names = Vec::from_iter((0..1_000).map(|index| format!("host{index}.{NAME}")));
        let names = Vec::from_iter(names.iter().map(String::as_str).chain([NAME]));
        for version in VERSIONS {
            for names in [&[NAME][..], &names] {
                let server = server_config_as(identity(names));
                converse(&fresh_over(net::pipe(), client_config_for(version), server));
            }
        }
    });
}

#[test]
fn the_read_deadline_alone_ends_a_read_whose_handshake_waits_to_write() {
    from_both(|| {
        let pair = fresh_over(net::pipe(), client_config(), server_config());
        pair.0.set_read_deadline(time::from_now(ms(20))).unwrap();
        assert!(pair.0.read(&mut [0]).unwrap_err().is_deadline_exceeded());
        pair.0.set_read_deadline(None).unwrap();
        converse(&pair);
    });
}

#[test]
fn decrypted_data_outlives_a_transport_that_takes_no_more_deadlines() {
    watchdog(|| {
        let pair = fresh_over(net::pipe(), client_config(), server_config());
        let (client, server) = establish(pair);
        let writing = spawn(move || server.write(b"ab").map(|_| server));
        expect(&client, b"a");
        let server = writing.join().unwrap().unwrap();
        client.set_read_deadline(past()).unwrap();
        server.net_conn().close().unwrap();
        assert!(client.set_read_deadline(None).is_err());
        expect(&client, b"b");
    });
}

#[test]
fn a_proxy_delivers_the_last_words_of_a_peer_that_is_too_far_gone_for_close_notify() {
    from_both(|| {
        let ends = net::buffered_pipe(FLOOD);
        let (client, front) = establish(fresh_over(ends, client_config(), server_config()));
        client.write(&pattern(1000)).unwrap();
        client.close().unwrap();
        let (back, mut server) = net::buffered_pipe(1);
        server.close_write().unwrap();

        let proxy = spawn(move || io::copy_bidirectional(&front, &back));
        let mut got = Vec::new();
        server.read_to_end(&mut got).unwrap();
        assert_eq!(proxy.join().unwrap().unwrap(), (1000, 0));
        assert!(got == pattern(1000));
    });
}

#[test]
fn a_read_whose_transport_keeps_giving_it_no_whole_record_lets_its_neighbours_run() {
    struct OneByteReads(DynConn);

    impl Conn for OneByteReads {
        gonet::embed!(Conn from self.0, except read);

        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            self.0.read(&mut buf[..1])
        }
    }

    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (ours, theirs) = net::buffered_pipe(FLOOD);
            let ends = (DynConn::new(OneByteReads(ours)), theirs);
            let (client, server) = establish(fresh_over(ends, client_config(), server_config()));
            server.write(&pattern(16_000)).unwrap();
            // The read has no need to wait, and a yield at its end would come too late to fail it.
            let (ctx, cancel) = Context::background().with_cancel();
            near().go(move || cancel.cancel()).unwrap();
            ctx.run(|| client.read(&mut [0])).unwrap_err();
            expect(&client, &pattern(16_000));
        });
    });
}

#[test]
fn tls_runs_inside_tls() {
    watchdog(|| {
        let (client, server) =
            fresh_over(as_conns(established()), client_config(), server_config());
        let writing = spawn(move || client.write(&pattern(FLOOD)).map(|_| client));
        expect(&server, &pattern(FLOOD));
        writing.join().unwrap().unwrap().close().unwrap();
        assert_eq!(server.read(&mut [0]).unwrap(), 0);
    });
}

#[cfg(feature = "nettest")]
mod conformance {
    use gonet::nettest::{Check, Suite};

    use super::*;
    use crate::pairs::narrow_tcp;

    fn passes_nettest(version: usize, transport: fn() -> (DynConn, DynConn)) {
        watchdog(move || {
            let config = || client_config_for(VERSIONS[version]);
            let suite = Suite::new().include(Check::ContextRun);
            suite.test(|| Ok(fresh_over(transport(), config(), server_config())));
        });
    }

    #[test]
    fn tls_1_3_over_tcp_passes_nettest() {
        passes_nettest(0, narrow_tcp);
    }

    #[test]
    fn tls_1_2_over_tcp_passes_nettest() {
        passes_nettest(1, narrow_tcp);
    }

    #[test]
    fn a_tls_listener_passes_nettest() {
        gonet::nettest::test_listener(|| {
            let listener = gonet::tls::listen("tcp", "127.0.0.1:0", server_config())?;
            let address = listener.addr().to_string();
            Ok((listener, move || {
                gonet::tls::dial("tcp", &address, client_config())
            }))
        });
    }

    #[test]
    fn tls_over_a_pipe_passes_nettest() {
        passes_nettest(0, net::pipe);
    }
}

#[test]
fn a_relay_passes_a_backends_reset_on_to_a_tls_client_as_an_error() {
    from_both(|| {
        let ((client, front), (back, backend)) = (established(), tcp_pair());
        let relay = spawn(move || io::copy_bidirectional(&front, &back));
        backend.write(b"half").unwrap();
        backend.abort().unwrap();
        let (got, end) = drain(&client);
        assert_eq!(got, b"half");
        end.unwrap_err();
        relay.join().unwrap().unwrap_err();
    });
}

#[test]
fn a_relay_notices_the_reset_of_a_tls_client_that_has_half_closed() {
    from_both(|| {
        let ((client, front), (back, backend)) = (established(), tcp_pair());
        let relay = spawn(move || io::copy_bidirectional(&front, &back));
        client.close_write().unwrap();
        assert_eq!(backend.read(&mut [0]).unwrap(), 0);
        client.abort().unwrap();
        relay.join().unwrap().unwrap_err();
    });
}

#[test]
fn a_relay_passes_on_a_half_close_that_comes_before_the_handshake() {
    from_both(|| {
        let ((client, front), (back, backend)) = (fresh(), tcp_pair());
        backend.close_write().unwrap();
        let relay = blocked(move || io::copy_bidirectional(&front, &back));
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        client.write(b"late").unwrap();
        client.close_write().unwrap();
        assert_eq!(relay.join().unwrap().unwrap(), (4, 0));
    });
}
