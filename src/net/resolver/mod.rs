//! Name lookups, and the addresses that a `host:port` stands for.
//!
//! A [`Resolver`] checks what goes into and comes out of a [`Lookup`], its source of answers.
//! Between the two, identical questions share a flight, which a runner carries out apart from the
//! callers so that any of them can leave.

mod backend;
#[cfg(feature = "dns")]
mod dns;
mod flight;
mod handle;
mod source;
mod system;
mod target;

#[cfg(feature = "dns")]
pub use dns::DnsConfig;
pub use handle::{Resolver, lookup_addr, lookup_cname, lookup_host, lookup_ip};
#[cfg(feature = "dns")]
pub use handle::{lookup_mx, lookup_ns, lookup_srv, lookup_txt};
pub use source::{Lookup, Mx, Ns, Srv};
pub use target::{resolve_ip_addr, resolve_tcp_addr, resolve_udp_addr, resolve_unix_addr};

pub(crate) use backend::PendingLookup;
pub(crate) use handle::NO_SUITABLE_ADDRESS;
#[cfg(feature = "sim")]
pub(crate) use handle::SIMULATED_RESOLVER;
pub(crate) use target::Target;
