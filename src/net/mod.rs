//! Go's `net` package: conns, listeners, dialling, addresses and names.

mod addr;
mod error;
mod network;

pub use addr::{Addr, UnixAddr, ZonedIp};
pub use error::{AddrError, Cause, DnsError, Error, ParseError, Result};
pub use network::UnixNetwork;
