//! The system's interfaces and their addresses.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::process::Command;

use gonet::net::{self, Flags, IpNet};

use crate::common::{from_both, has_ipv6, in_network_namespace, skip};

/// Runs `ip` with each of `commands`, or skips the test if it cannot.
fn configure(commands: &[impl AsRef<str>]) -> bool {
    commands.iter().map(AsRef::as_ref).all(|command| {
        let run = Command::new("ip").args(command.split(' ')).output();
        let worked = run.is_ok_and(|output| output.status.success());
        if !worked {
            skip(format_args!("`ip {command}` failed"));
        }
        worked
    })
}

fn cidr(text: &str) -> IpNet {
    text.parse().unwrap()
}

#[test]
fn every_listed_interface_is_found_by_its_name_and_its_index() {
    from_both(|| {
        let all = net::interfaces().unwrap();
        assert!(all.iter().any(|interface| interface.name == "lo"));
        for interface in all {
            assert_eq!(
                net::interface_by_name(&interface.name).unwrap().index,
                interface.index
            );
            assert_eq!(
                net::interface_by_index(interface.index).unwrap().name,
                interface.name
            );
        }
    });
}

#[test]
fn asking_for_no_interface_is_an_error_that_says_so() {
    let absent = [
        "nowhere",
        "a-name-too-long-for-any-interface",
        "lo\0",
        "lo:1",
    ];
    let by_name = absent.map(net::interface_by_name);
    let by_index = [4_000_000, u32::MAX].map(net::interface_by_index);
    for result in by_name.into_iter().chain(by_index) {
        let error = result.unwrap_err();
        assert_eq!(error.to_string(), "route ip+net: no such network interface");
        assert_eq!(error.kind(), ErrorKind::NotFound);
    }
    let error = net::interface_by_name("").unwrap_err();
    assert_eq!(
        error.to_string(),
        "route ip+net: invalid network interface name"
    );
    let error = net::interface_by_index(0).unwrap_err();
    assert_eq!(
        error.to_string(),
        "route ip+net: invalid network interface index"
    );
}

#[test]
fn flags_print_in_the_order_that_go_has() {
    assert_eq!(Flags::default().to_string(), "0");
    let flags = Flags::RUNNING | Flags::MULTICAST | Flags::POINT_TO_POINT | Flags::BROADCAST;
    assert_eq!(
        flags.to_string(),
        "broadcast|pointtopoint|multicast|running"
    );
    assert!(!flags.contains(Flags::RUNNING | Flags::UP));
}

#[test]
fn loopback_is_described_as_go_describes_it() {
    in_network_namespace(|| {
        let lo = net::interface_by_index(1).unwrap();
        assert_eq!(
            (lo.name.as_str(), lo.mtu, &lo.hardware_addr),
            ("lo", 65536, &None)
        );
        assert_eq!(lo.flags, Flags::UP | Flags::LOOPBACK | Flags::RUNNING);
        let expected = &[cidr("127.0.0.1/8"), cidr("::1/128")][..1 + usize::from(has_ipv6())];
        assert_eq!(lo.addrs().unwrap(), expected);
        assert_eq!(net::interface_addrs().unwrap(), expected);
    });
}

#[test]
fn a_link_has_its_own_details_and_addresses() {
    in_network_namespace(|| {
        if !configure(&[
            "link add near address 02:00:00:00:00:07 mtu 1300 type veth peer name far",
            "address add 192.0.2.7/24 dev near",
            "address add 198.51.100.1 peer 198.51.100.2 dev near",
            "address add 203.0.113.9/30 dev far",
        ]) {
            return;
        }
        let near = net::interface_by_name("near").unwrap();
        assert_eq!(near.hardware_addr, Some([2, 0, 0, 0, 0, 7].into()));
        assert_eq!(
            (near.mtu, near.flags),
            (1300, Flags::BROADCAST | Flags::MULTICAST)
        );
        assert_eq!(
            near.addrs().unwrap(),
            [cidr("192.0.2.7/24"), cidr("198.51.100.1/32")]
        );
        assert!(
            net::interface_addrs()
                .unwrap()
                .contains(&cidr("203.0.113.9/30"))
        );
    });
}

#[test]
fn a_table_that_takes_many_datagrams_is_read_whole() {
    in_network_namespace(|| {
        let before = net::interfaces().unwrap().len();
        let pairs: Vec<_> = (0..20)
            .map(|n| format!("link add a{n} type veth peer name b{n}"))
            .collect();
        if configure(&pairs) {
            assert_eq!(net::interfaces().unwrap().len(), before + 2 * pairs.len());
        }
    });
}

#[test]
fn a_group_is_listed_while_it_is_joined() {
    in_network_namespace(|| {
        let lo = net::interface_by_name("lo").unwrap();
        let is_listed = |group: IpAddr| lo.multicast_addrs().unwrap().contains(&group);
        assert!(is_listed(net::IPV4_ALL_SYSTEMS.into()));

        let group = Ipv4Addr::new(239, 1, 2, 3);
        let member = UdpSocket::bind("127.0.0.1:0").unwrap();
        member
            .join_multicast_v4(&group, &Ipv4Addr::LOCALHOST)
            .unwrap();
        assert!(is_listed(group.into()));
        drop(member);
        assert!(!is_listed(group.into()));

        if !has_ipv6() {
            return skip("no IPv6");
        }
        let group = "ff05::1:3".parse().unwrap();
        let member = UdpSocket::bind("[::1]:0").unwrap();
        member.join_multicast_v6(&group, lo.index).unwrap();
        assert!(is_listed(group.into()));
    });
}
