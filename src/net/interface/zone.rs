//! IPv6 zones: the `eth0` of `fe80::1%eth0`, which sockets know by its index.

use super::{interface_by_index, interface_by_name};
use crate::net::ip::parse_decimal;

/// The scope id for `zone`, which is an interface's name or else a number.
pub(crate) fn zone_index(zone: &str) -> Option<u32> {
    interface_by_name(zone).map_or_else(|_| parse_decimal(zone), |found| Some(found.index))
}

/// The zone for `scope_id`: its interface's name, or the number if there is no such interface.
pub(crate) fn zone_name(scope_id: u32) -> String {
    interface_by_index(scope_id).map_or_else(|_| scope_id.to_string(), |found| found.name)
}
