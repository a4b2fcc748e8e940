//! The well-known addresses that std has no constant for.

use std::net::{Ipv4Addr, Ipv6Addr};

/// `224.0.0.1`, the multicast group of every system on the link.
#[doc(alias = "IPv4allsys")]
pub const IPV4_ALL_SYSTEMS: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 1);

/// `224.0.0.2`, the multicast group of every router on the link.
#[doc(alias = "IPv4allrouter")]
pub const IPV4_ALL_ROUTERS: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 2);

/// `ff01::1`, the multicast group of every node on the interface.
#[doc(alias = "IPv6interfacelocalallnodes")]
pub const IPV6_INTERFACE_LOCAL_ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff01, 0, 0, 0, 0, 0, 0, 1);

/// `ff02::1`, the multicast group of every node on the link.
#[doc(alias = "IPv6linklocalallnodes")]
pub const IPV6_LINK_LOCAL_ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);

/// `ff02::2`, the multicast group of every router on the link.
#[doc(alias = "IPv6linklocalallrouters")]
pub const IPV6_LINK_LOCAL_ALL_ROUTERS: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 2);
