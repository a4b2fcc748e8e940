//! The `resolve_*` functions, beyond the recorded literals: names, zones and missing hosts.

use std::net::{IpAddr, SocketAddr};

use gonet::net::{self, Addr, Resolver, UnixNetwork, ZonedIp};

use crate::common::in_child;

fn tcp(network: &str, address: &str) -> String {
    match net::resolve_tcp_addr(network, address) {
        Ok(addr) => addr.to_string(),
        Err(error) => error.to_string(),
    }
}

fn ip(network: &str, address: &str) -> String {
    match net::resolve_ip_addr(network, address) {
        Ok(addr) => addr.to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn no_host_is_the_unspecified_address_of_the_network() {
    assert_eq!(tcp("tcp", ":80"), "0.0.0.0:80");
    assert_eq!(tcp("tcp4", ""), "0.0.0.0:0");
    assert_eq!(tcp("tcp6", ":http"), "[::]:80");
    assert_eq!(ip("", ""), "0.0.0.0");
    assert_eq!(ip("ip6:58", ""), "::");
}

#[test]
fn a_name_gives_ipv4_unless_the_network_or_brackets_ask_for_ipv6() {
    in_child(|| {
        Resolver::set_default(Resolver::from_fn(|host| {
            let all = ["2001:db8::1", "192.0.2.1", "192.0.2.2"].map(|ip| ip.parse().unwrap());
            Ok(all[..if host == "six.test" { 1 } else { 3 }].to_vec())
        }));
        assert_eq!(tcp("tcp", "both.test:80"), "192.0.2.1:80");
        assert_eq!(tcp("tcp", "[both.test]:80"), "[2001:db8::1]:80");
        assert_eq!(tcp("tcp6", "both.test:80"), "[2001:db8::1]:80");
        assert_eq!(tcp("tcp", "six.test:80"), "[2001:db8::1]:80");
        assert_eq!(
            tcp("tcp4", "six.test:80"),
            "address six.test: no suitable address found"
        );
        assert_eq!(ip("ip", "both.test"), "192.0.2.1");
        assert_eq!(ip("ip6", "both.test"), "2001:db8::1");
    });
}

#[test]
fn a_zone_becomes_a_scope_id_and_prints_as_its_name() {
    let index = net::interface_by_name("lo").unwrap().index;
    for zone in ["lo", &index.to_string()] {
        let addr = net::resolve_udp_addr("udp", &format!("[fe80::1%{zone}]:53")).unwrap();
        assert!(matches!(addr, SocketAddr::V6(addr) if addr.scope_id() == index));
        assert_eq!(Addr::Udp(addr).to_string(), "[fe80::1%lo]:53");
        assert_eq!(ip("ip", &format!("fe80::1%{zone}")), "fe80::1%lo");
    }
}

#[test]
fn a_numeric_zone_needs_no_interface() {
    let addr: ZonedIp = "fe80::1%4000000".parse().unwrap();
    assert_eq!(addr.scope_id, 4_000_000);
    assert_eq!(Addr::Ip(addr).to_string(), "fe80::1%4000000");
}

#[test]
fn an_unknown_zone_is_an_error_only_where_the_address_needs_one() {
    assert_eq!(
        tcp("tcp", "[fe80::1%nowhere]:80"),
        "address fe80::1%nowhere: no such network interface"
    );
    assert_eq!(tcp("tcp", "[::1%nowhere]:80"), "[::1]:80");
    assert_eq!(tcp("tcp", "[::ffff:127.0.0.1%lo]:80"), "127.0.0.1:80");
}

#[test]
fn only_ipv6_has_zones() {
    for text in ["127.0.0.1%lo", "fe80::1%", "%lo"] {
        let error = text.parse::<ZonedIp>().unwrap_err();
        assert_eq!(error.to_string(), format!("invalid IP address: {text}"));
    }
    let plain = ZonedIp::from(IpAddr::from([127, 0, 0, 1]));
    assert_eq!("::ffff:127.0.0.1%lo".parse::<ZonedIp>().unwrap(), plain);
}

#[test]
fn an_ip_address_resolves_on_the_ip_networks_alone() {
    assert_eq!(ip("ip4:icmp", "::ffff:127.0.0.1"), "127.0.0.1");
    assert_eq!(ip("ip", "::"), "::");
    assert_eq!(ip("ip4", "::1"), "address ::1: no suitable address found");
    assert_eq!(ip("tcp", "127.0.0.1"), "unknown network tcp");
    assert_eq!(ip("ip5:1", "127.0.0.1"), "unknown network ip5:1");
    assert_eq!(ip("ip:16777214", "127.0.0.1"), "127.0.0.1");
    assert_eq!(
        ip("ip:16777215", "127.0.0.1"),
        "address 16777215: unknown IP protocol specified"
    );
    assert_eq!(ip("ip:", "127.0.0.1"), "unknown IP protocol specified");
}

#[test]
fn a_unix_address_is_taken_as_it_is() {
    let addr = net::resolve_unix_addr("unixgram", "@a name").unwrap();
    assert_eq!(
        (addr.name.to_str(), addr.network),
        (Some("@a name"), UnixNetwork::Datagram)
    );
    let error = net::resolve_unix_addr("", "/run/app.sock").unwrap_err();
    assert_eq!(error.to_string(), "unknown network ");
}
