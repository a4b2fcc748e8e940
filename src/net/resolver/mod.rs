//! Name lookups, and the addresses that a `host:port` stands for.
//!
//! A [`Resolver`] checks what goes into and comes out of a [`Lookup`], its source of answers.
//! Between the two, identical questions share a flight, which a runner carries out apart from the
//! callers so that any of them can leave.

mod backend;
#[cfg(feature = "dns")]
mod dns;
mod flight;
mod functions;
mod handle;
mod name;
mod partial;
mod records;
mod runner;
mod source;
mod system;
mod target;
mod typed;

#[cfg(feature = "dns")]
pub use dns::DnsConfig;
pub use functions::{lookup_addr, lookup_cname, lookup_host, lookup_ip};
#[cfg(feature = "dns")]
pub use functions::{lookup_mx, lookup_ns, lookup_srv, lookup_txt};
pub use handle::Resolver;
pub use records::{Mx, Ns, Srv};
pub use source::Lookup;
pub use typed::{resolve_ip_addr, resolve_tcp_addr, resolve_udp_addr, resolve_unix_addr};

pub(crate) use partial::Pending;
pub(crate) use target::{NO_SUITABLE_ADDRESS, Target};
