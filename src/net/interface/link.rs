//! Listing interfaces, and finding one.

use std::io;

use super::Flags;
use super::netlink::{self, attribute, field};
use crate::net::{Addr, Error, HardwareAddr, Result};

// `struct ifinfomsg`, with which a link's record starts.
const HEADER_LEN: usize = 16;
const TYPE_AT: usize = 2;
const INDEX_AT: usize = 4;
const FLAGS_AT: usize = 8;

const ARPHRD_IP6GRE: u16 = 823;
/// The links that give their local IP address as their link-layer address.
const IP_TUNNELS: [u16; 5] = [
    libc::ARPHRD_TUNNEL,
    libc::ARPHRD_TUNNEL6,
    libc::ARPHRD_SIT,
    libc::ARPHRD_IPGRE,
    ARPHRD_IP6GRE,
];

/// A network interface, as it was when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Interface {
    /// Its number, from 1, which is also the scope id of its IPv6 zone.
    pub index: u32,
    /// The largest packet that it carries, in bytes.
    pub mtu: u32,
    /// Its name, such as `"lo"` or `"eth0"`.
    pub name: String,
    /// Its link-layer address. Loopback and tunnels have none.
    pub hardware_addr: Option<HardwareAddr>,
    /// Its state and abilities.
    pub flags: Flags,
}

/// The system's network interfaces, whether up or down.
///
/// ```
/// for interface in gonet::net::interfaces()? {
///     println!("{} <{}> {:?}", interface.name, interface.flags, interface.addrs()?);
/// }
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// If the process cannot use a netlink socket.
#[doc(alias = "Interfaces")]
pub fn interfaces() -> Result<Vec<Interface>> {
    let records = netlink::dump(libc::RTM_GETLINK, HEADER_LEN).map_err(netlink_error)?;
    Ok(records.iter().filter_map(|record| decode(record)).collect())
}

/// The interface with this index.
///
/// # Errors
///
/// One of kind `NotFound` if there is none, and otherwise as for [`interfaces`].
#[doc(alias = "InterfaceByIndex")]
pub fn interface_by_index(index: u32) -> Result<Interface> {
    let mut query = [0; HEADER_LEN];
    match i32::try_from(index) {
        Ok(0) => return Err(invalid("invalid network interface index")),
        Ok(index) => query[INDEX_AT..FLAGS_AT].copy_from_slice(&index.to_ne_bytes()),
        Err(_) => return Err(not_found()),
    }
    find(&query)
}

/// The interface with this name.
///
/// # Errors
///
/// As for [`interface_by_index`].
#[doc(alias = "InterfaceByName")]
pub fn interface_by_name(name: &str) -> Result<Interface> {
    if name.is_empty() {
        return Err(invalid("invalid network interface name"));
    }
    if name.len() >= libc::IFNAMSIZ {
        return Err(not_found());
    }
    let mut query = vec![0; HEADER_LEN];
    netlink::push_attribute(
        &mut query,
        libc::IFLA_IFNAME,
        &[name.as_bytes(), b"\0"].concat(),
    );
    // The kernel also answers to other names, such as one with a NUL and more after it.
    Some(find(&query)?)
        .filter(|found| found.name == name)
        .ok_or_else(not_found)
}

fn find(query: &[u8]) -> Result<Interface> {
    let record = netlink::get(libc::RTM_GETLINK, query).map_err(netlink_error)?;
    record
        .and_then(|record| decode(&record))
        .ok_or_else(not_found)
}

fn decode(record: &[u8]) -> Option<Interface> {
    let value = |kind| attribute(record.get(HEADER_LEN..)?, kind);
    let is_tunnel = IP_TUNNELS.contains(&u16::from_ne_bytes(field(record, TYPE_AT)?));
    let name = value(libc::IFLA_IFNAME)?;
    Some(Interface {
        index: u32::from_ne_bytes(field(record, INDEX_AT)?),
        mtu: u32::from_ne_bytes(field(value(libc::IFLA_MTU)?, 0)?),
        name: String::from_utf8_lossy(name.strip_suffix(b"\0")?).into_owned(),
        hardware_addr: value(libc::IFLA_ADDRESS)
            .filter(|bytes| !is_tunnel && bytes.iter().any(|&byte| byte != 0))
            .map(HardwareAddr::from),
        flags: Flags::from_kernel(u32::from_ne_bytes(field(record, FLAGS_AT)?)),
    })
}

fn invalid(text: &'static str) -> Error {
    route_error(io::Error::new(io::ErrorKind::InvalidInput, text).into())
}

fn not_found() -> Error {
    route_error(io::Error::new(io::ErrorKind::NotFound, "no such network interface").into())
}

pub(super) fn netlink_error(error: io::Error) -> Error {
    route_error(Error::syscall("netlinkrib", error))
}

pub(super) fn route_error(error: Error) -> Error {
    error.with_op("route", "ip+net", Addr::Nil, Addr::Nil)
}
