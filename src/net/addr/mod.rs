//! Addresses and networks: as values, as text, and as the kernel spells them.

mod endpoint;
mod host_port;
mod mac;
mod network;
mod service;
pub(crate) mod sockaddr;

pub use endpoint::{Addr, UnixAddr};
pub use host_port::{join_host_port, split_host_port};
pub use mac::{HardwareAddr, parse_mac};
pub use network::UnixNetwork;
pub use service::lookup_port;

pub(crate) use endpoint::unmap;
pub(crate) use network::{Family, Network, unknown_network};
