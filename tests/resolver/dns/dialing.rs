//! The client with a user's dial function, and as the resolver of a dial.

use gonet::net::{self, DialFn, Dialer, UnixConn, UnixNetwork};

use super::setup::{Etc, asking, lookup_v4};
use crate::common::{from_both, watchdog};
use crate::fixtures::{background, dns_error, ip};
use crate::server::{Server, read_framed};
use crate::wire::{Query, address, framed};

#[test]
fn the_conn_that_is_returned_decides_between_datagrams_and_a_stream() {
    from_both(|| {
        let (server, etc) = (
            Server::with_zone([address("a.test.", "127.0.0.2")]),
            Etc::new(),
        );
        for network in ["udp", "tcp"] {
            let addr = server.addr.to_string();
            let dial =
                DialFn::new(move |ctx, _, _| Dialer::new().dial_context(ctx, network, &addr));
            let found = lookup_v4(&etc.files_only().dial(dial).build(), "a.test.");
            assert_eq!(found.unwrap(), [ip("127.0.0.2")]);
            assert_eq!(server.queries().pop().unwrap().over_tcp, network == "tcp");
        }
    });
}

#[test]
fn a_reply_may_come_over_any_stream_a_byte_at_a_time() {
    watchdog(|| {
        let dial = DialFn::new(|_, _, address_asked| {
            let (client, server) = UnixConn::pair(UnixNetwork::Stream)?;
            let peer = address_asked.parse().unwrap();
            gonet::go(move || {
                let query = Query::parse(&read_framed(&server).unwrap(), true, peer);
                for byte in framed(&query.reply(0, &[address(&query.name, "127.0.0.2")])) {
                    server.write(&[byte]).unwrap();
                }
            });
            Ok(client.into())
        });
        let found = lookup_v4(&asking(&[]).dial(dial).build(), "a.test.");
        assert_eq!(found.unwrap(), [ip("127.0.0.2")]);
    });
}

#[test]
fn a_unixpacket_server_that_hangs_up_fails_the_query_at_once() {
    watchdog(|| {
        let dial = DialFn::new(|_, _, _| {
            let (client, server) = UnixConn::pair(UnixNetwork::Packet)?;
            gonet::go(move || server.read(&mut [0; 512]));
            Ok(client.into())
        });
        let error = dns_error(lookup_v4(&asking(&[]).dial(dial).build(), "a.test."));
        assert_eq!(error.reason(), "unexpected EOF");
    });
}

#[test]
fn a_panic_in_the_dial_function_fails_the_lookup() {
    watchdog(|| {
        let resolver = asking(&[])
            .dial(DialFn::new(|_, _, _| panic!("on purpose")))
            .build();
        let error = dns_error(resolver.lookup_host(&background(), "a.test."));
        assert_eq!(error.reason(), "the resolver panicked");
    });
}

#[test]
fn a_dialer_connects_to_what_the_client_finds() {
    from_both(|| {
        let server = Server::with_zone([address("a.test.", "127.0.0.1")]);
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let port = listener.addr().socket_addr().unwrap().port();
        let dialer = Dialer::new().resolver(asking(&[&server]).build());
        let conn = dialer.dial("tcp", &format!("a.test:{port}")).unwrap();
        assert_eq!(conn.remote_addr(), listener.addr());

        let error = dialer.dial("tcp", &format!("b.test:{port}")).unwrap_err();
        let expected = format!("dial tcp: lookup b.test on {}: no such host", server.addr);
        assert_eq!(error.to_string(), expected);
    });
}
