//! What a dial makes of its network, its address and its local address.

use std::net::SocketAddr;

use gonet::net::{self, Addr, Dialer, DynListener};

use crate::common::{
    Scenario, also_simulated, from_both, has_ipv6, refusing_port, skip, tcp_listener, watchdog,
};
use crate::host::dialer_for;

fn port_of(listener: &DynListener) -> u16 {
    listener.addr().socket_addr().unwrap().port()
}

fn addr(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

#[test]
fn a_port_without_a_listener_refuses() {
    also_simulated(|| {
        let port = refusing_port();
        Scenario::new("dial-refused").status(&net::dial("tcp", &port.addr.to_string()));
    });
}

#[test]
fn networks_have_exact_names() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-unknown-network");
        let listener = tcp_listener();
        for network in ["TCP", "http", ""] {
            go.status(&net::dial(network, &listener.addr().to_string()));
        }
    });
}

#[test]
fn only_ip_networks_take_a_protocol_and_they_need_one() {
    for (network, cause) in [
        ("ip4", "unknown network ip4"),
        ("tcp:6", "unknown network tcp:6"),
        ("ip4:icmp:1", "unknown network ip4:icmp:1"),
        (
            "ip4:nonesuch",
            "address nonesuch: unknown IP protocol specified",
        ),
    ] {
        let error = net::dial(network, "127.0.0.1").unwrap_err();
        assert_eq!(error.to_string(), format!("dial {network}: {cause}"));
    }
}

#[test]
fn a_malformed_address_is_named_with_its_fault() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-bad-address");
        for address in ["127.0.0.1", "", "::1:80", "http://127.0.0.1:80"] {
            go.status(&net::dial("tcp", address));
        }
    });
}

#[test]
fn a_port_is_a_small_number_or_a_known_name() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-bad-port");
        for port in ["65536", "-1", "nosuchservice"] {
            go.status(&net::dial("tcp", &net::join_host_port("127.0.0.1", port)));
        }
    });
}

#[test]
fn no_host_means_this_one() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    also_simulated(|| {
        let mut go = Scenario::new("dial-empty-host");
        let listener = net::listen("tcp", ":0").unwrap();
        for network in ["tcp", "tcp4", "tcp6"] {
            let conn = net::dial(network, &format!(":{}", port_of(&listener))).unwrap();
            go.note(format_args!("{network} remote={}", conn.remote_addr()));
        }
        let port = refusing_port();
        go.status(&net::dial("tcp", &format!(":{}", port.addr.port())));
    });
}

#[test]
fn the_unspecified_ipv6_address_reaches_a_listener_on_ipv4() {
    from_both(|| {
        let listener = tcp_listener();
        let conn = net::dial("tcp4", &format!("[::]:{}", port_of(&listener))).unwrap();
        assert_eq!(conn.remote_addr(), listener.addr());
    });
}

#[test]
fn the_peer_of_a_udp_dial_with_no_host_or_port_is_the_unspecified_address() {
    from_both(|| {
        let peer = |network| net::dial(network, ":").unwrap().remote_addr().to_string();
        assert_eq!(peer("udp"), "0.0.0.0:0");
        if !has_ipv6() {
            return skip("no IPv6");
        }
        assert_eq!(peer("udp6"), "[::]:0");
    });
}

#[test]
fn the_address_must_be_of_the_networks_ip_version() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-mismatched-family");
        let listener = net::listen("tcp", ":0").unwrap();
        for (network, host) in [
            ("tcp4", "::1"),
            ("tcp6", "127.0.0.1"),
            ("tcp6", "::ffff:127.0.0.1"),
            ("tcp4", "::ffff:127.0.0.1"),
        ] {
            go.status(&net::dial(
                network,
                &net::join_host_port(host, port_of(&listener)),
            ));
        }
    });
}

#[test]
fn a_dial_comes_from_its_local_address() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-localaddr");
        let (listener, port) = (tcp_listener(), refusing_port());
        let dialer = Dialer::new().local_addr(Addr::Tcp(addr("127.0.0.2:0")));
        let conn = dialer.dial("tcp", &listener.addr().to_string()).unwrap();
        go.note(format_args!("local={}", conn.local_addr()));
        go.status(&dialer.dial("tcp", &port.addr.to_string()));
    });
}

#[test]
fn a_local_address_must_be_free_and_of_the_right_kind() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-localaddr-unusable");
        let listener = tcp_listener();
        for local in [
            listener.addr(),
            Addr::Tcp(addr("[::1]:0")),
            Addr::Udp(addr("127.0.0.1:0")),
        ] {
            go.status(
                &Dialer::new()
                    .local_addr(local)
                    .dial("tcp", &listener.addr().to_string()),
            );
        }
    });
}

#[test]
fn a_local_address_rules_out_a_names_addresses_of_the_other_version() {
    watchdog(|| {
        let port = refusing_port();
        let dialer = dialer_for([addr("[::1]:0").ip(), port.addr.ip()])
            .local_addr(Addr::Tcp(addr("127.0.0.2:0")));
        let error = dialer
            .dial("tcp", &format!("both.test:{}", port.addr.port()))
            .unwrap_err();
        let tried: Vec<_> = error
            .attempts()
            .iter()
            .map(|attempt| attempt.addr())
            .collect();
        assert_eq!(tried, [Some(&Addr::Tcp(port.addr))]);
    });
}

#[test]
fn a_failed_lookup_is_the_dials_error() {
    from_both(|| {
        let error = dialer_for([]).dial("tcp", "nowhere.test:80").unwrap_err();
        assert_eq!(
            error.to_string(),
            "dial tcp: lookup nowhere.test: no such host"
        );
        assert!(
            error
                .downcast_ref::<net::DnsError>()
                .unwrap()
                .is_not_found()
        );
    });
}
