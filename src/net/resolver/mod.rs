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
mod one_addr;
mod source;
mod system;

#[cfg(feature = "dns")]
pub use dns::DnsConfig;
pub use handle::{Resolver, lookup_addr, lookup_cname, lookup_host, lookup_ip};
#[cfg(feature = "dns")]
pub use handle::{lookup_mx, lookup_ns, lookup_srv, lookup_txt};
pub use one_addr::{resolve_ip_addr, resolve_tcp_addr, resolve_udp_addr, resolve_unix_addr};
pub use source::{Lookup, Mx, Ns, Srv};

#[cfg(feature = "sim")]
pub(crate) use handle::SIMULATED_RESOLVER;
pub(crate) use one_addr::resolve_one;
