//! IPv6 multicast, which loopback cannot carry, over a veth pair in a network namespace.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};
use std::process::Command;

use gonet::net;

use crate::common::{emulated, eventually, from_both, has_ipv6, in_network_namespace, skip};
use crate::fixtures::{addr_of, assert_silent, next, wildcard_udp_socket};

const GROUP: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 0x114);

/// The addresses skip duplicate detection, so they can be sent from at once.
const LINK: &str = "ip link add name near type veth peer name far \
    && ip link set near up && ip link set far up \
    && ip address add fe80::1/64 dev near nodad && ip address add fe80::2/64 dev far nodad";

#[test]
fn a_socket_hears_an_ipv6_group_across_a_link_from_its_join_to_its_leave() {
    if emulated() {
        return skip("an emulator lacks the options that choose a multicast interface");
    }
    in_network_namespace(|| {
        let linked = Command::new("sh").args(["-c", LINK]).output().unwrap();
        if !has_ipv6() || !linked.status.success() {
            return skip("it needs IPv6 and a veth pair");
        }
        from_both(|| {
            let [near, far] = ["near", "far"].map(|name| net::interface_by_name(name).unwrap());
            eventually("the link is up", || {
                let routes = std::fs::read_to_string("/proc/net/ipv6_route").unwrap();
                routes.lines().filter(|to| to.starts_with("ff00")).count() == 2
            });
            let group = SocketAddr::from((GROUP, 0));
            let member = net::listen_multicast_udp("udp6", Some(&far), group).unwrap();
            let (sender, _) = wildcard_udp_socket("udp6");
            let to = SocketAddrV6::new(GROUP, addr_of(&member).port(), 0, near.index);

            let other = Ipv6Addr::from_bits(GROUP.to_bits() + 1);
            let neighbour =
                net::listen_multicast_udp("udp6", Some(&far), (other, to.port()).into());

            sender.write_to_udp(b"joined", to.into()).unwrap();
            assert_eq!(next(&member), b"joined");
            assert_silent(&neighbour.unwrap());
            member.leave_group(Some(&far), GROUP).unwrap();
            sender.write_to_udp(b"left", to.into()).unwrap();
            assert_silent(&member);
        });
    });
}
