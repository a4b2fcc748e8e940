//! Multicast, in a network namespace whose only interface is loopback.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use gonet::context::Context;
use gonet::net::{self, Interface, ListenConfig, UdpConn};
use socket2::SockRef;

use crate::common::{emulated, from_both, has_ipv6, in_network_namespace, skip};
use crate::fixtures::{addr_of, assert_fails, assert_silent, next, wildcard_udp_socket};

const GROUP: Ipv4Addr = Ipv4Addr::new(239, 1, 2, 3);
const GROUP_V6: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 0x114);

#[track_caller]
fn where_multicast_works(body: fn()) {
    if emulated() {
        return skip("an emulator lacks the options that choose a multicast interface");
    }
    in_network_namespace(body);
}

fn lo() -> Interface {
    net::interface_by_name("lo").unwrap()
}

fn lo_is_in(group: impl Into<IpAddr>) -> bool {
    lo().multicast_addrs().unwrap().contains(&group.into())
}

fn sender(network: &str) -> UdpConn {
    let (conn, _) = wildcard_udp_socket(network);
    conn.set_multicast_interface(Some(&lo())).unwrap();
    conn
}

#[test]
fn every_listener_on_a_group_and_port_gets_each_datagram() {
    where_multicast_works(|| {
        from_both(|| {
            let first = net::listen_multicast_udp("udp4", Some(&lo()), (GROUP, 0).into()).unwrap();
            let group = SocketAddr::from((GROUP, addr_of(&first).port()));
            let second = net::listen_multicast_udp("udp", Some(&lo()), group).unwrap();
            assert!(addr_of(&first).ip().is_unspecified());
            assert!(!SockRef::from(&first).multicast_loop_v4().unwrap());
            for network in ["udp4", "udp"] {
                sender(network).write_to_udp(b"all", group).unwrap();
                assert_eq!([next(&first), next(&second)], [b"all"; 2]);
            }
        });
    });
}

#[test]
fn a_socket_hears_a_group_from_its_join_to_its_leave() {
    where_multicast_works(|| {
        from_both(|| {
            for network in ["udp4", "udp"] {
                let (member, port) = wildcard_udp_socket(network);
                let send = |data| {
                    sender("udp4")
                        .write_to_udp(data, (GROUP, port).into())
                        .unwrap()
                };
                send(b"early");
                assert_silent(&member);
                member.join_group(Some(&lo()), GROUP).unwrap();
                send(b"heard");
                assert_eq!(next(&member), b"heard");
                member.leave_group(Some(&lo()), GROUP).unwrap();
                send(b"later");
                assert_silent(&member);
            }
        });
    });
}

#[test]
fn sockets_on_one_port_hear_only_the_groups_that_they_joined() {
    where_multicast_works(|| {
        let groups = [1, 2, 3].map(|last| Ipv4Addr::new(239, 1, 2, last));
        let listen = |network, at: usize| {
            net::listen_multicast_udp(network, Some(&lo()), (groups[at], 5353).into()).unwrap()
        };
        let plain =
            ListenConfig::new().control(|_, _, fd| SockRef::from(&fd).set_reuse_address(true));
        let plain = plain
            .listen_packet(&Context::background(), "udp", ":5353")
            .unwrap();
        let plain: &UdpConn = plain.downcast_ref().unwrap();
        plain.join_group(Some(&lo()), groups[2]).unwrap();
        let members = [&listen("udp4", 0), &listen("udp", 1), plain];
        for group in groups {
            sender("udp4")
                .write_to_udp(&group.octets(), (group, 5353).into())
                .unwrap();
        }
        for (member, group) in members.into_iter().zip(groups) {
            assert_eq!(next(member), group.octets());
            assert_silent(member);
        }
    });
}

/// Loopback has no route for IPv6 groups, so this looks at the kernel's list of them.
#[test]
fn an_ipv6_group_is_joined_on_its_zone_and_left() {
    where_multicast_works(|| {
        if !has_ipv6() {
            return skip("no IPv6");
        }
        from_both(|| {
            let group = SocketAddrV6::new(GROUP_V6, 0, 0, lo().index);
            let member = net::listen_multicast_udp("udp6", None, group.into()).unwrap();
            assert!(lo_is_in(GROUP_V6));
            assert_eq!(
                SockRef::from(&member).multicast_if_v6().unwrap(),
                lo().index
            );
            member.leave_group(Some(&lo()), GROUP_V6).unwrap();
            assert!(!lo_is_in(GROUP_V6));
        });
    });
}

#[test]
fn a_dual_stack_socket_has_its_options_set_for_both_versions() {
    where_multicast_works(|| {
        if !has_ipv6() {
            return skip("no IPv6");
        }
        let conn = sender("udp");
        conn.set_multicast_hop_limit(9).unwrap();
        conn.set_multicast_loopback(false).unwrap();
        let socket = SockRef::from(&conn);
        assert_eq!(
            [socket.multicast_ttl_v4(), socket.multicast_hops_v6()].map(Result::unwrap),
            [9; 2]
        );
        assert_eq!(
            [socket.multicast_loop_v4(), socket.multicast_loop_v6()].map(Result::unwrap),
            [false; 2]
        );
    });
}

#[test]
fn a_group_that_cannot_be_joined_says_why() {
    where_multicast_works(|| {
        let listen =
            |network, interface, ip| net::listen_multicast_udp(network, interface, (ip, 0).into());
        let lo = lo();
        assert_fails(listen("tcp", Some(&lo), GROUP), "unknown network tcp");
        assert_fails(
            listen("udp4", None, GROUP),
            "listen udp4 239.1.2.3:0: setsockopt: no such device",
        );
        assert_fails(
            listen("udp", Some(&lo), Ipv4Addr::LOCALHOST),
            "listen udp 127.0.0.1:0: address 127.0.0.1: not a multicast address",
        );
        let member = listen("udp4", Some(&lo), GROUP).unwrap();
        assert_fails(
            member.join_group(Some(&lo), GROUP),
            "address already in use",
        );
    });
}
