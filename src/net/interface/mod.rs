//! The system's network interfaces, their addresses, and the IPv6 zones that name them.

mod addrs;
mod flags;
mod link;
mod multicast;
mod netlink;
mod zone;

pub use addrs::interface_addrs;
pub use flags::Flags;
pub use link::{Interface, interface_by_index, interface_by_name, interfaces};

pub(crate) use zone::{zone_index, zone_name};
