//! The unicast addresses of interfaces.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Interface;
use super::link::netlink_error;
use super::netlink::{self, attribute, field};
use crate::net::Result;
use crate::net::fd::simulated;

// `struct ifaddrmsg`, with which an address's record starts.
const HEADER_LEN: usize = 8;
const FAMILY_AT: usize = 0;
const PREFIX_LEN_AT: usize = 1;
const INDEX_AT: usize = 4;

impl Interface {
    /// Its unicast addresses, as for [`interface_addrs`].
    ///
    /// # Errors
    ///
    /// If the process cannot use a netlink socket.
    #[doc(alias = "Addrs")]
    pub fn addrs(&self) -> Result<Vec<IpNet>> {
        addrs_where(|index| index == self.index)
    }
}

/// The unicast addresses of every interface.
///
/// Each has the prefix length of its network and keeps its host bits, as in `127.0.0.1/8`, so
/// [`IpNet::addr`] is the address and [`IpNet::trunc`] the network.
///
/// # Errors
///
/// If the process cannot use a netlink socket.
#[doc(alias = "InterfaceAddrs")]
pub fn interface_addrs() -> Result<Vec<IpNet>> {
    match simulated::network() {
        Some(network) => Ok(network.interface_addrs()),
        None => addrs_where(|_| true),
    }
}

fn addrs_where(is_wanted: impl Fn(u32) -> bool) -> Result<Vec<IpNet>> {
    let records = netlink::dump(libc::RTM_GETADDR, HEADER_LEN).map_err(netlink_error)?;
    let addrs = records.iter().filter_map(|record| decode(record));
    Ok(addrs
        .filter_map(|(index, addr)| is_wanted(index).then_some(addr))
        .collect())
}

/// An interface's index and one of its addresses.
fn decode(record: &[u8]) -> Option<(u32, IpNet)> {
    let (header, attributes) = record.split_first_chunk::<HEADER_LEN>()?;
    // Where there are both, `IFA_ADDRESS` is the other end of a point-to-point link.
    let bytes = attribute(attributes, libc::IFA_LOCAL)
        .or_else(|| attribute(attributes, libc::IFA_ADDRESS))?;
    let ip = match header[FAMILY_AT].into() {
        libc::AF_INET => IpAddr::from(field::<4>(bytes, 0)?),
        libc::AF_INET6 => IpAddr::from(field::<16>(bytes, 0)?),
        _ => return None,
    };
    let index = u32::from_ne_bytes(field(header, INDEX_AT)?);
    Some((index, IpNet::new(ip, header[PREFIX_LEN_AT]).ok()?))
}
