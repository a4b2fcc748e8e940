//! The multicast groups that interfaces have joined, from the kernel's tables in `/proc`.

use std::net::{IpAddr, Ipv6Addr};
use std::{fs, io};

use super::Interface;
use super::link::route_error;
use crate::net::Result;

impl Interface {
    /// The multicast groups that it has joined, those of IPv4 first.
    ///
    /// # Errors
    ///
    /// If the kernel's tables in `/proc/net` exist and cannot be read.
    #[doc(alias = "MulticastAddrs")]
    pub fn multicast_addrs(&self) -> Result<Vec<IpAddr>> {
        let (v4, v6) = (
            read_table("/proc/net/igmp")?,
            read_table("/proc/net/igmp6")?,
        );
        Ok(ipv4_groups(&v4, self.index)
            .chain(ipv6_groups(&v6, self.index))
            .collect())
    }
}

/// A kernel that lacks the protocol has no file for it, and no groups.
fn read_table(path: &str) -> Result<String> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(route_error(error.into())),
    }
}

/// An interface has a line of its own, and then an indented one for each group.
fn ipv4_groups(table: &str, index: u32) -> impl Iterator<Item = IpAddr> {
    let from_interface = table.lines().skip_while(move |line| !is_about(line, index));
    let groups = from_interface
        .skip(1)
        .take_while(|line| line.starts_with('\t'));
    groups.filter_map(|line| {
        // The kernel prints the address's four bytes as one of the machine's own integers.
        let word = u32::from_str_radix(line.split_whitespace().next()?, 16).ok()?;
        Some(word.to_ne_bytes().into())
    })
}

/// Each group has a line: the interface's index, its name, the group, and three more fields.
fn ipv6_groups(table: &str, index: u32) -> impl Iterator<Item = IpAddr> {
    let groups = table.lines().filter(move |line| is_about(line, index));
    groups.filter_map(|line| {
        let bits = u128::from_str_radix(line.split_whitespace().nth_back(3)?, 16).ok()?;
        Some(Ipv6Addr::from_bits(bits).into())
    })
}

fn is_about(line: &str, index: u32) -> bool {
    line.split(['\t', ' '])
        .next()
        .is_some_and(|first| first.parse() == Ok(index))
}
