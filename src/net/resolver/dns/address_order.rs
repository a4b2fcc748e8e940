//! The order in which to try addresses: RFC 6724, section 6.
//!
//! As in Go, rules 3, 4 and 7 are left out, since a socket does not tell what they ask about.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::Ipv6Net;
use socket2::{Domain, Type};

use crate::net::fd::Socket;
use crate::net::{IpExt, ZonedIp};
use crate::runtime::maybe_yield;

const LINK_LOCAL: u8 = 0x2;
const SITE_LOCAL: u8 = 0x5;
const GLOBAL: u8 = 0xe;

/// The table of section 2.1, longest prefix first. The row for `::/0` is [`DEFAULT_POLICY`].
const POLICIES: [(Ipv6Net, Policy); 8] = [
    row(Ipv6Addr::LOCALHOST, 128, 50, 0),
    row(Ipv6Addr::from_bits(0xffff << 32), 96, 35, 4),
    row(Ipv6Addr::UNSPECIFIED, 96, 1, 3),
    row(starting_with(0x2001), 32, 5, 5),
    row(starting_with(0x2002), 16, 30, 2),
    row(starting_with(0x3ffe), 16, 1, 12),
    row(starting_with(0xfec0), 10, 1, 11),
    row(starting_with(0xfc00), 7, 3, 13),
];
const DEFAULT_POLICY: Policy = Policy {
    precedence: 40,
    label: 1,
};

#[derive(Clone, Copy)]
struct Policy {
    precedence: u8,
    label: u8,
}

const fn row(prefix: Ipv6Addr, len: u8, precedence: u8, label: u8) -> (Ipv6Net, Policy) {
    (
        Ipv6Net::new_assert(prefix, len),
        Policy { precedence, label },
    )
}

const fn starting_with(segment: u16) -> Ipv6Addr {
    Ipv6Addr::new(segment, 0, 0, 0, 0, 0, 0, 0)
}

/// Rules 2, 5, 6, 8 and 9, in that order. Greater is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    scopes_match: bool,
    labels_match: bool,
    precedence: u8,
    scope: Reverse<u8>,
    shared_prefix: u32,
}

pub(super) fn sort_addresses(addrs: &mut [ZonedIp]) {
    if addrs.len() > 1 {
        sort_given_sources(addrs, source_for);
    }
}

/// Addresses with no source come last (rule 1), and equals keep their order (rule 10).
fn sort_given_sources(addrs: &mut [ZonedIp], source_for: impl Fn(ZonedIp) -> Option<IpAddr>) {
    addrs.sort_by_cached_key(|&addr| {
        Reverse(source_for(addr).map(|source| merit(addr.ip.to_canonical(), source)))
    });
}

/// Connecting a UDP socket makes the kernel choose a route. It sends nothing and does not wait.
fn source_for(addr: ZonedIp) -> Option<IpAddr> {
    maybe_yield();
    let destination = addr.with_port(53);
    let socket = Socket::new(Domain::for_address(destination), Type::DGRAM, None).ok()?;
    socket.connect(&destination.into()).ok()?;
    Some(socket.local_addr().ok()?.as_socket()?.ip().to_canonical())
}

fn merit(destination: IpAddr, source: IpAddr) -> Merit {
    Merit {
        scopes_match: scope(destination) == scope(source),
        labels_match: policy(destination).label == policy(source).label,
        precedence: policy(destination).precedence,
        scope: Reverse(scope(destination)),
        shared_prefix: match (destination, source) {
            // The interface id, which is the second half, does not count.
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros().min(64),
            // For IPv4 the rule would undo the rotation by which servers spread their load.
            _ => 0,
        },
    }
}

fn policy(ip: IpAddr) -> Policy {
    let row = POLICIES
        .iter()
        .find(|(prefix, _)| prefix.contains(&ip.to16()));
    row.map_or(DEFAULT_POLICY, |&(_, policy)| policy)
}

fn scope(ip: IpAddr) -> u8 {
    match ip {
        _ if ip.is_loopback() || ip.is_link_local_unicast() => LINK_LOCAL,
        IpAddr::V6(ip) if ip.is_multicast() => ip.octets()[1] & 0xf,
        IpAddr::V6(ip) if ip.segments()[0] & 0xffc0 == 0xfec0 => SITE_LOCAL,
        _ => GLOBAL,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sorts two destinations, each given with its source or `-`, and returns the winner's index.
    fn winner(pair: [(&str, &str); 2]) -> usize {
        let given = pair.map(|(ip, _)| ZonedIp::from(ip.parse::<IpAddr>().unwrap()));
        let index_of = |addr| given.iter().position(|&other| other == addr).unwrap();
        let mut sorted = given;
        sort_given_sources(&mut sorted, |addr| pair[index_of(addr)].1.parse().ok());
        index_of(sorted[0])
    }

    #[test]
    fn each_rule_decides_whatever_the_order_given() {
        let v4 = ("198.51.100.121", "198.51.100.117");
        let v6 = ("2001:db8:1::1", "2001:db8:1::2");
        for (rule, better, worse) in [
            (1, v4, ("2001:db8:1::1", "-")),
            (2, v6, ("198.51.100.121", "169.254.13.78")),
            (2, v4, ("2001:db8:1::1", "fe80::1")),
            (
                5,
                ("2002:c633:6401::1", "2002:c633:6401::2"),
                ("2001:db8:1::1", "2002:c633:6401::2"),
            ),
            (6, v6, v4),
            (6, v4, ("fd00::1", "fd00::2")),
            (8, ("fe80::1", "fe80::2"), v6),
            (9, v6, ("2001:db8:3ffe::1", "2001:db8:3f44::2")),
        ] {
            assert_eq!(winner([better, worse]), 0, "rule {rule}");
            assert_eq!(winner([worse, better]), 1, "rule {rule}");
        }
    }

    #[test]
    fn equals_keep_the_order_of_the_server() {
        for [a, b] in [
            [
                ("198.51.100.1", "198.51.100.2"),
                ("203.0.113.1", "198.51.100.2"),
            ],
            [
                ("2001:db8::3", "2001:db8::2"),
                ("2001:db8::ffff:1", "2001:db8::2"),
            ],
            [("2001:db8::1", "-"), ("198.51.100.1", "-")],
        ] {
            assert_eq!((winner([a, b]), winner([b, a])), (0, 0), "{a:?} {b:?}");
        }
    }
}
