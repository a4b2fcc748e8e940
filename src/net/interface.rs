//! The system's network interfaces, with their flags and addresses.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::{BitOr, Deref};
use std::str::FromStr;
use std::{fmt, fs, io};

use ipnet::IpNet;

use super::fd::simulated;
use super::netlink::{self, attribute, field};
use super::{Addr, AddrError, Error, Result};

// `struct ifinfomsg`, with which a link's record starts.
const LINK_HEADER_LEN: usize = 16;
const TYPE_AT: usize = 2;
/// In an address's record too.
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
    let records = netlink::dump(libc::RTM_GETLINK, LINK_HEADER_LEN).map_err(netlink_error)?;
    Ok(records
        .iter()
        .filter_map(|record| decode_link(record))
        .collect())
}

/// The interface with this index.
///
/// # Errors
///
/// One of kind `NotFound` if there is none, and otherwise as for [`interfaces`].
#[doc(alias = "InterfaceByIndex")]
pub fn interface_by_index(index: u32) -> Result<Interface> {
    let mut query = [0; LINK_HEADER_LEN];
    match i32::try_from(index) {
        Ok(0) => {
            return Err(route_error(Error::invalid_input(
                "invalid network interface index",
            )));
        }
        Ok(index) => query[INDEX_AT..FLAGS_AT].copy_from_slice(&index.to_ne_bytes()),
        Err(_) => return Err(not_found()),
    }
    find_link(&query)
}

/// The interface with this name.
///
/// # Errors
///
/// As for [`interface_by_index`].
#[doc(alias = "InterfaceByName")]
pub fn interface_by_name(name: &str) -> Result<Interface> {
    if name.is_empty() {
        return Err(route_error(Error::invalid_input(
            "invalid network interface name",
        )));
    }
    if name.len() >= libc::IFNAMSIZ {
        return Err(not_found());
    }
    let mut query = vec![0; LINK_HEADER_LEN];
    netlink::push_attribute(
        &mut query,
        libc::IFLA_IFNAME,
        &[name.as_bytes(), b"\0"].concat(),
    );
    // The kernel also answers to other names, such as one with a NUL and more after it.
    let found = find_link(&query)?;
    if found.name != name {
        return Err(not_found());
    }
    Ok(found)
}

fn find_link(query: &[u8]) -> Result<Interface> {
    let record = netlink::get(libc::RTM_GETLINK, query).map_err(netlink_error)?;
    record
        .and_then(|record| decode_link(&record))
        .ok_or_else(not_found)
}

fn decode_link(record: &[u8]) -> Option<Interface> {
    let value = |kind| attribute(record.get(LINK_HEADER_LEN..)?, kind);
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

fn not_found() -> Error {
    route_error(io::Error::new(io::ErrorKind::NotFound, "no such network interface").into())
}

fn netlink_error(error: io::Error) -> Error {
    route_error(Error::syscall("netlinkrib", error))
}

fn route_error(error: Error) -> Error {
    error.with_op("route", "ip+net", Addr::Nil, Addr::Nil)
}

// `struct ifaddrmsg`, with which an address's record starts.
const ADDR_HEADER_LEN: usize = 8;
const FAMILY_AT: usize = 0;
const PREFIX_LEN_AT: usize = 1;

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

    /// The multicast groups that it has joined, those of IPv4 first.
    ///
    /// # Errors
    ///
    /// If the kernel's tables in `/proc/net` exist and cannot be read.
    #[doc(alias = "MulticastAddrs")]
    pub fn multicast_addrs(&self) -> Result<Vec<IpAddr>> {
        let v4 = read_table("/proc/net/igmp")?;
        let v6 = read_table("/proc/net/igmp6")?;
        Ok(ipv4_groups(&v4, self.index)
            .chain(ipv6_groups(&v6, self.index))
            .collect())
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
    let records = netlink::dump(libc::RTM_GETADDR, ADDR_HEADER_LEN).map_err(netlink_error)?;
    let addrs = records.iter().filter_map(|record| decode_addr(record));
    Ok(addrs
        .filter_map(|(index, addr)| is_wanted(index).then_some(addr))
        .collect())
}

/// An interface's index and one of its addresses.
fn decode_addr(record: &[u8]) -> Option<(u32, IpNet)> {
    let (header, attributes) = record.split_first_chunk::<ADDR_HEADER_LEN>()?;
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

/// The flags of an [`Interface`], which prints as `up|loopback|running`.
///
/// ```
/// use gonet::net::Flags;
///
/// let flags = Flags::UP | Flags::MULTICAST;
/// assert!(flags.contains(Flags::UP));
/// assert_eq!(flags.to_string(), "up|multicast");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Flags(u32);

const FLAG_NAMES: [(Flags, &str); 6] = [
    (Flags::UP, "up"),
    (Flags::BROADCAST, "broadcast"),
    (Flags::LOOPBACK, "loopback"),
    (Flags::POINT_TO_POINT, "pointtopoint"),
    (Flags::MULTICAST, "multicast"),
    (Flags::RUNNING, "running"),
];

impl Flags {
    /// It is administratively up.
    #[doc(alias = "FlagUp")]
    pub const UP: Self = Self(libc::IFF_UP.cast_unsigned());
    /// It can broadcast.
    #[doc(alias = "FlagBroadcast")]
    pub const BROADCAST: Self = Self(libc::IFF_BROADCAST.cast_unsigned());
    /// It is a loopback interface.
    #[doc(alias = "FlagLoopback")]
    pub const LOOPBACK: Self = Self(libc::IFF_LOOPBACK.cast_unsigned());
    /// Its link has exactly one other end.
    #[doc(alias = "FlagPointToPoint")]
    pub const POINT_TO_POINT: Self = Self(libc::IFF_POINTOPOINT.cast_unsigned());
    /// It can multicast.
    #[doc(alias = "FlagMulticast")]
    pub const MULTICAST: Self = Self(libc::IFF_MULTICAST.cast_unsigned());
    /// Its link is able to carry packets.
    #[doc(alias = "FlagRunning")]
    pub const RUNNING: Self = Self(libc::IFF_RUNNING.cast_unsigned());

    /// Whether every one of `flags` is set.
    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    /// Those of the kernel's `IFF_` bits that have a name here.
    fn from_kernel(bits: u32) -> Self {
        Self(FLAG_NAMES.iter().map(|(flag, _)| flag.0 & bits).sum())
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = FLAG_NAMES.iter().filter(|(flag, _)| self.contains(*flag));
        match set.map(|(_, name)| *name).collect::<Vec<_>>()[..] {
            [] => f.pad("0"),
            ref names => f.pad(&names.join("|")),
        }
    }
}

impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The bytes in a MAC-48 or EUI-48, an EUI-64 and an IP over InfiniBand address.
const MAC_LENGTHS: [usize; 3] = [6, 8, 20];

/// A link-layer address, which derefs to its bytes and prints as `02:42:ac:11:00:07`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HardwareAddr(Box<[u8]>);

/// Reads a link-layer address of 6, 8 or 20 bytes, in either case and any of four forms.
///
/// ```
/// for form in ["02:42:ac:11:00:07", "02-42-AC-11-00-07", "0242.ac11.0007", "0242ac110007"] {
///     assert_eq!(*gonet::net::parse_mac(form)?, [0x02, 0x42, 0xac, 0x11, 0x00, 0x07]);
/// }
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// An [`AddrError`] for any other length or form.
#[doc(alias = "ParseMAC")]
pub fn parse_mac(s: &str) -> Result<HardwareAddr> {
    decode_mac(s.as_bytes())
        .filter(|bytes| MAC_LENGTHS.contains(&bytes.len()))
        .map(HardwareAddr)
        .ok_or_else(|| AddrError::new("invalid MAC address", s).into())
}

fn decode_mac(text: &[u8]) -> Option<Box<[u8]>> {
    let (separator, group_len) = match *text {
        [_, _, separator @ (b':' | b'-'), ..] => (Some(separator), 2),
        [_, _, _, _, b'.', ..] => (Some(b'.'), 4),
        _ => (None, text.len()),
    };
    let groups = text.split(|&byte| Some(byte) == separator);
    if groups.clone().any(|group| group.len() != group_len) {
        return None;
    }
    let digit = |&byte: &u8| char::from(byte).to_digit(16);
    groups
        .flat_map(|group| group.chunks(2))
        .map(|pair| u8::try_from(digit(pair.first()?)? << 4 | digit(pair.get(1)?)?).ok())
        .collect()
}

impl FromStr for HardwareAddr {
    type Err = Error;

    fn from_str(s: &str) -> Result<Self> {
        parse_mac(s)
    }
}

impl From<&[u8]> for HardwareAddr {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl<const N: usize> From<[u8; N]> for HardwareAddr {
    fn from(bytes: [u8; N]) -> Self {
        Self(bytes.into())
    }
}

impl Deref for HardwareAddr {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for HardwareAddr {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Display for HardwareAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.iter().map(|byte| format!("{byte:02x}")).collect();
        f.pad(&pairs.join(":"))
    }
}

impl fmt::Debug for HardwareAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
