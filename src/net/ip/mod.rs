//! What Go knows about IP addresses and std does not: its parsing rules, predicates and masks.

mod ext;
mod parse;
mod well_known;
mod zoned;

pub use ext::{IpExt, cidr_mask};
pub use parse::{parse_cidr, parse_ip};
pub use well_known::{
    IPV4_ALL_ROUTERS, IPV4_ALL_SYSTEMS, IPV6_INTERFACE_LOCAL_ALL_NODES, IPV6_LINK_LOCAL_ALL_NODES,
    IPV6_LINK_LOCAL_ALL_ROUTERS,
};
pub use zoned::ZonedIp;

pub(crate) use parse::parse_decimal;
pub(crate) use zoned::{IpLiteral, parse_zoned};
