//! Dials while the addresses of one IP version are late or never come: RFC 8305.

use std::net::{Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use gonet::net::{self, Addr, DialFn, Dialer, DnsConfig};
use gonet::sync::Chan;

use super::setup::{Etc, asking};
use crate::common::{
    HOUR, blocked, eventually, from_both, has_ipv6, in_child, in_network_namespace, ms,
    open_descriptors, refusing_port, skip, stalled_listener, tcp_listener, watchdog,
};
use crate::fixtures::{background, ip};
use crate::server::Server;
use crate::wire::{A, AAAA, Query, Record, address};

fn zone(name: &str) -> [Record; 2] {
    [address(name, "127.0.0.1"), address(name, "::1")]
}

fn dropping(kind: u16, name: &str) -> Server {
    let zone = zone(name);
    Server::new(move |query| Vec::from_iter((query.kind != kind).then(|| query.reply_from(&zone))))
}

fn dialer(config: DnsConfig) -> Dialer {
    Dialer::new().resolver(config.timeout(HOUR).build())
}

fn a_test(addr: &Addr) -> String {
    format!("a.test.:{}", addr.socket_addr().unwrap().port())
}

/// A resolver's options, with a server that holds AAAA back until the channel is closed.
fn holding_aaaa_back() -> (DnsConfig, Chan<()>) {
    let (server, release) = (Arc::new(Server::with_zone(zone("a.test."))), Chan::new(0));
    let held = release.clone();
    let relay = DialFn::new(move |ctx, _, _| {
        let (client, relay) = net::UnixConn::pair(net::UnixNetwork::Datagram)?;
        let upstream = Dialer::new().dial_context(ctx, "udp", &server.addr.to_string())?;
        let (held, server) = (held.clone(), Arc::clone(&server));
        gonet::go(move || {
            let mut buf = [0; 512];
            let len = relay.read(&mut buf)?;
            if Query::parse(&buf[..len], false, server.addr).kind == AAAA {
                held.recv();
            }
            upstream.write(&buf[..len])?;
            let len = upstream.read(&mut buf)?;
            relay.write(&buf[..len])
        });
        Ok(client.into())
    });
    (asking(&[]).dial(relay), release)
}

#[test]
fn a_dial_goes_ahead_when_aaaa_is_never_answered() {
    from_both(|| {
        let (server, listener) = (dropping(AAAA, "a.test."), tcp_listener());
        let address = a_test(&listener.addr());
        let etc = Etc::new().with("resolv.conf", "options single-request");
        for (dialer, network) in [
            (dialer(asking(&[&server])), "tcp"),
            (dialer(asking(&[&server])), "udp"),
            (dialer(asking(&[&server])).fallback_delay(None), "tcp"),
            (dialer(etc.asking(&[&server])), "tcp"),
        ] {
            let conn = dialer.dial(network, &address).unwrap();
            assert_eq!(conn.remote_addr().to_string(), listener.addr().to_string());
        }
    });
}

#[test]
fn a_dial_goes_ahead_when_a_is_never_answered() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    watchdog(|| {
        let (server, listener) = (
            dropping(A, "a.test."),
            net::listen("tcp", "[::1]:0").unwrap(),
        );
        let conn = dialer(asking(&[&server])).dial("tcp", &a_test(&listener.addr()));
        assert_eq!(conn.unwrap().remote_addr(), listener.addr());
    });
}

#[test]
fn unanswered_aaaa_queries_do_not_hold_up_the_search_list() {
    watchdog(|| {
        let (server, listener) = (dropping(AAAA, "a.z."), tcp_listener());
        let port = listener.addr().socket_addr().unwrap().port();
        for options in ["", "options single-request"] {
            let etc = Etc::new().with("resolv.conf", format!("search x y z\n{options}"));
            let conn = dialer(etc.asking(&[&server])).dial("tcp", &format!("a:{port}"));
            assert_eq!(conn.unwrap().remote_addr(), listener.addr());
        }
    });
}

#[test]
fn addresses_that_come_late_are_tried_when_the_first_stall_or_fail() {
    in_network_namespace(|| {
        if !has_ipv6() {
            return skip("no IPv6");
        }
        for (v4, delay) in [
            (stalled_listener(), Some(ms(10))),
            (refusing_port(), Some(HOUR)),
            (refusing_port(), None),
        ] {
            let v6 = SocketAddr::from((Ipv6Addr::LOCALHOST, v4.addr.port()));
            let _listener = TcpListener::bind(v6).unwrap();
            let (config, release) = holding_aaaa_back();
            let dialer = dialer(config)
                .fallback_delay(delay)
                .control(move |_, _, _| {
                    release.close();
                    Ok(())
                });
            let conn = dialer.dial("tcp", &a_test(&Addr::Tcp(v6))).unwrap();
            assert_eq!(conn.remote_addr(), Addr::Tcp(v6));
        }
    });
}

#[test]
fn a_lookup_and_a_dial_that_needs_the_late_version_wait_for_it() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    watchdog(|| {
        let listener = net::listen("tcp", "[::1]:0").unwrap();
        let (config, release) = holding_aaaa_back();
        let (address, resolver) = (a_test(&listener.addr()), config.clone().build());
        let from_v6 = dialer(config.clone()).local_addr(Addr::Tcp((Ipv6Addr::LOCALHOST, 0).into()));
        let strict = dialer(config.strict_errors(true));
        let dials = [(from_v6, "tcp"), (strict, "udp")].map(|(dialer, network)| {
            let address = address.clone();
            blocked(move || dialer.dial(network, &address))
        });
        let lookup = blocked(move || resolver.lookup_host(&background(), "a.test."));
        // Well past the delay after which any of them could have gone ahead.
        gonet::time::sleep(ms(150));
        release.close();
        assert_eq!(
            lookup.join().unwrap().unwrap(),
            ["::1", "127.0.0.1"].map(ip)
        );
        for dial in dials {
            let peer = dial.join().unwrap().unwrap().remote_addr();
            assert_eq!(peer.to_string(), listener.addr().to_string());
        }
    });
}

#[test]
fn the_wait_for_late_addresses_ends_with_the_dial_and_leaves_nothing_behind() {
    in_child(|| {
        let (server, listener, closed) =
            (dropping(AAAA, "a.test."), tcp_listener(), refusing_port());
        let dialer = dialer(asking(&[&server]));
        dialer.dial("tcp", &a_test(&listener.addr())).unwrap();
        eventually("the query for AAAA ends", || gonet::num_goroutine() == 0);

        let (ctx, cancel) = background().with_cancel();
        let (descriptors, tried) = (open_descriptors(), Chan::new(1));
        let attempts = tried.clone();
        let dialer =
            dialer.control(move |_, _, _| attempts.send(()).map_err(std::io::Error::other));
        let address = a_test(&Addr::Tcp(closed.addr));
        let dial = blocked(move || dialer.dial_context(&ctx, "tcp", &address));
        tried.recv();
        cancel.cancel();
        assert!(dial.join().unwrap().unwrap_err().is_canceled());
        eventually("the query for AAAA ends", || gonet::num_goroutine() == 0);
        assert_eq!(open_descriptors(), descriptors);
    });
}
