//! `Resolver`: what callers see, whichever source answers, and the lookups on the default one.
#![expect(clippy::missing_errors_doc, reason = "said once, on `Resolver`")]

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use once_cell::sync::Lazy;

use super::backend::Backend;
use super::flight::{Query, Runner};
use super::source::{FromFn, Lookup, Mx, Ns, Srv, is_domain_name, order_mx, order_srv};
use super::system::System;
use crate::context::Context;
use crate::net::ip::parse_zoned;
use crate::net::network::{Family, Network};
use crate::net::target::{FoundSoFar, NO_SUITABLE_ADDRESS};
use crate::net::{self, AddrError, DnsError, Error, Result, ZonedIp};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::sim;

static SYSTEM: Lazy<Resolver> = Lazy::new(|| {
    let resolver = Resolver::new(System);
    #[cfg(feature = "dns")]
    let resolver = Resolver {
        records: super::DnsConfig::new().build().records,
        ..resolver
    };
    resolver
});

/// Makes the system resolver of a simulation. The first simulation sets it.
pub(crate) static SIMULATED_RESOLVER: OnceLock<fn() -> Resolver> = OnceLock::new();

static DEFAULT: Lazy<StaticMutex<Resolver>> = Lazy::new(|| StaticMutex::new(Resolver::system()));

/// Each simulation has a default of its own.
fn with_default<R>(f: impl FnOnce(&mut Resolver) -> R) -> R {
    if let Some(own) = sim::local(|| Arc::new(StaticMutex::new(Resolver::system()))) {
        return f(&mut own.lock());
    }
    f(&mut DEFAULT.lock())
}

/// Looks up names. Clones share their state.
///
/// | Made by | Answers come from |
/// | --- | --- |
/// | [`system`](Self::system) | the C library |
/// | `DnsConfig::build`, with the `dns` feature | gonet's DNS client, as with Go's `PreferGo` |
/// | [`new`](Self::new), [`from_fn`](Self::from_fn) | your code |
/// | [`default`](Self::default) | `system`, until [`set_default`](Self::set_default) |
///
/// Whatever the source, identical lookups that overlap are merged into one, and nothing is
/// cached. A caller returns as soon as its context ends, or that of an enclosing
/// [`Context::run`], even if the source hangs; the lookup goes on for as long as another caller
/// wants it.
///
/// Records whose names are malformed are left out. Go returns an error beside the others; here
/// that error comes only if none is left.
///
/// ```
/// use std::time::Duration;
/// use gonet::{context::Context, net::Resolver};
///
/// let resolver = Resolver::from_fn(|_host| Ok(vec![[127, 0, 0, 1].into()]));
/// let (ctx, _) = Context::background().with_timeout(Duration::from_secs(60));
/// assert_eq!(resolver.lookup_host(&ctx, "db.internal")?[0].to_string(), "127.0.0.1");
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// A lookup gives a [`DnsError`] if there is no such host or record, if the source fails, or if the
/// context ends first.
#[derive(Clone)]
pub struct Resolver {
    /// Maps names to addresses and back.
    hosts: Arc<Backend>,
    /// Answers for the other types of record.
    records: Arc<Backend>,
}

impl Resolver {
    /// The resolver that calls `getaddrinfo` and `getnameinfo`, on at most 128 threads of the
    /// blocking pool.
    ///
    /// Those calls cannot look up MX, NS, SRV and TXT records. With the `dns` feature gonet's DNS
    /// client looks these up, and canonical names too, as Go's does. Without it they are errors
    /// of the kind `Unsupported`.
    pub fn system() -> Self {
        let simulated = SIMULATED_RESOLVER.get().and_then(sim::local);
        simulated.unwrap_or_else(|| SYSTEM.clone())
    }

    /// A resolver that asks `source`.
    pub fn new(source: impl Lookup) -> Self {
        Self::with_backend(Backend::new(Arc::new(source), None, Runner::on_pool()))
    }

    /// A resolver that asks a function for the addresses of a host, and supports no other lookup.
    /// The function runs as the methods of a [`Lookup`] do.
    pub fn from_fn(lookup: impl Fn(&str) -> Result<Vec<IpAddr>> + Send + Sync + 'static) -> Self {
        Self::new(FromFn(lookup))
    }

    fn with_backend(hosts: Arc<Backend>) -> Self {
        let records = Arc::clone(&hosts);
        Self { hosts, records }
    }

    /// Replaces what [`default`](Self::default) returns, which is what the free functions use,
    /// `dial` among them. Its source must pass lookups on to [`system`](Self::system) rather than
    /// to those, or it would wait for itself.
    #[doc(alias = "DefaultResolver")]
    pub fn set_default(resolver: Self) {
        // The old one may hold a user's source, so it is dropped after the lock is released.
        let _old = with_default(|default| mem::replace(default, resolver));
    }

    /// The addresses of `host`, best first. A literal address is returned with no lookup.
    #[doc(alias = "LookupHost")]
    pub fn lookup_host(&self, ctx: &Context, host: &str) -> Result<Vec<IpAddr>> {
        self.lookup_ip(ctx, "ip", host)
    }

    /// The addresses of `host` on `network`, which is `"ip"`, `"ip4"` or `"ip6"`, with or without a
    /// protocol.
    ///
    /// # Errors
    ///
    /// Besides [those of any lookup](Self#errors): an unknown network, or an [`AddrError`] if all the
    /// addresses that were found are of the other family.
    #[doc(alias("LookupIP", "LookupNetIP"))]
    pub fn lookup_ip(&self, ctx: &Context, network: &str, host: &str) -> Result<Vec<IpAddr>> {
        let family = Network::parse_ip_family(network)?;
        let found = self.resolve(ctx, family, host)?;
        let ips = found.iter().map(|addr| addr.ip);
        let suitable: Vec<_> = ips.filter(|&ip| family.allows(ip)).collect();
        if suitable.is_empty() {
            return Err(AddrError::new(NO_SUITABLE_ADDRESS, host).into());
        }
        Ok(suitable)
    }

    /// Like [`lookup_host`](Self::lookup_host), but keeps IPv6 zones.
    #[doc(alias = "LookupIPAddr")]
    pub fn lookup_ip_addr(&self, ctx: &Context, host: &str) -> Result<Vec<ZonedIp>> {
        self.resolve(ctx, Family::Any, host)
    }

    /// At least one address, none of them IPv4-mapped. They need not be of `family`.
    pub(crate) fn resolve(
        &self,
        ctx: &Context,
        family: Family,
        host: &str,
    ) -> Result<Vec<ZonedIp>> {
        match parse_zoned(host) {
            Some(literal) => Ok(vec![literal]),
            None => usable(host, self.hosts.ip(ctx, family, host)?),
        }
    }

    /// Like [`resolve`](Self::resolve) for a name, but may return before all addresses are known.
    pub(crate) fn resolve_for_dial(
        &self,
        ctx: &Context,
        family: Family,
        host: &str,
    ) -> Result<FoundSoFar> {
        let found = self.hosts.ip_for_dial(ctx, family, host)?;
        Ok(FoundSoFar {
            addrs: usable(host, found.addrs)?,
            ..found
        })
    }

    /// The same as [`net::lookup_port`], which asks no server and so ignores the context.
    #[doc(alias = "LookupPort")]
    pub fn lookup_port(&self, _ctx: &Context, network: &str, service: &str) -> Result<u16> {
        net::lookup_port(network, service)
    }

    /// The names of `addr`: a reverse lookup. The C library gives only one.
    #[doc(alias("LookupAddr", "PTR"))]
    pub fn lookup_addr(&self, ctx: &Context, addr: impl Into<ZonedIp>) -> Result<Vec<String>> {
        let addr = addr.into().unmapped();
        let ip = addr.ip.to_string();
        let names = self
            .hosts
            .ask(ctx, Query::Addr(addr), &ip, move |source, ctx, _| {
                source.lookup_addr(ctx, addr)
            })?;
        well_formed(&ip, names, |name| is_domain_name(name))
    }

    /// The name at the end of the chain of aliases that starts at `host`. For a host that is no
    /// alias, that is its own full name.
    #[doc(alias = "LookupCNAME")]
    pub fn lookup_cname(&self, ctx: &Context, host: &str) -> Result<String> {
        let canonical = self
            .records
            .ask(ctx, Query::Cname, host, Lookup::lookup_cname)?;
        if !is_domain_name(&canonical) {
            return Err(malformed(host));
        }
        Ok(canonical)
    }

    /// The mail servers of `name`, by preference and at random among equals.
    #[doc(alias = "LookupMX")]
    pub fn lookup_mx(&self, ctx: &Context, name: &str) -> Result<Vec<Mx>> {
        let records = self.records.ask(ctx, Query::Mx, name, Lookup::lookup_mx)?;
        let mut records = well_formed(name, records, |Mx { host, .. }| {
            // An address is not allowed here, but domains do publish them.
            is_domain_name(host) || host.trim_end_matches('.').parse::<IpAddr>().is_ok()
        })?;
        order_mx(&mut records);
        Ok(records)
    }

    /// The name servers of `name`.
    #[doc(alias = "LookupNS")]
    pub fn lookup_ns(&self, ctx: &Context, name: &str) -> Result<Vec<Ns>> {
        let records = self.records.ask(ctx, Query::Ns, name, Lookup::lookup_ns)?;
        well_formed(name, records, |ns| is_domain_name(&ns.host))
    }

    /// Looks up `_service._proto.name`, or `name` itself if `service` and `proto` are both empty.
    /// Returns its canonical form and the servers, by priority and at random by weight among equals.
    #[doc(alias = "LookupSRV")]
    pub fn lookup_srv(
        &self,
        ctx: &Context,
        service: &str,
        proto: &str,
        name: &str,
    ) -> Result<(String, Vec<Srv>)> {
        let target = match (service, proto) {
            ("", "") => name.to_owned(),
            _ => format!("_{service}._{proto}.{name}"),
        };
        let (canonical, records) =
            self.records
                .ask(ctx, Query::Srv, &target, Lookup::lookup_srv)?;
        if !canonical.is_empty() && !is_domain_name(&canonical) {
            return Err(DnsError::new(name, Error::other("SRV header name is invalid")).into());
        }
        let mut records = well_formed(name, records, |srv| is_domain_name(&srv.target))?;
        order_srv(&mut records);
        Ok((canonical, records))
    }

    /// The text records of `name`. The strings of each are joined into one, and bytes that are
    /// not UTF-8 become U+FFFD.
    #[doc(alias = "LookupTXT")]
    pub fn lookup_txt(&self, ctx: &Context, name: &str) -> Result<Vec<String>> {
        let records = self
            .records
            .ask(ctx, Query::Txt, name, Lookup::lookup_txt)?;
        non_empty(name, records)
    }
}

impl Default for Resolver {
    /// The resolver of the free functions: Go's `DefaultResolver`.
    fn default() -> Self {
        with_default(|default| default.clone())
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").finish_non_exhaustive()
    }
}

fn usable(host: &str, addrs: Vec<ZonedIp>) -> Result<Vec<ZonedIp>> {
    non_empty(host, addrs.into_iter().map(ZonedIp::unmapped).collect())
}

fn non_empty<T>(name: &str, records: Vec<T>) -> Result<Vec<T>> {
    if records.is_empty() {
        return Err(DnsError::no_such_host(name).into());
    }
    Ok(records)
}

/// Names from a server end up in logs, mail headers and pages, so they may hold nothing odd.
fn well_formed<T>(name: &str, records: Vec<T>, is_valid: fn(&T) -> bool) -> Result<Vec<T>> {
    let mut records = non_empty(name, records)?;
    records.retain(is_valid);
    if records.is_empty() {
        return Err(malformed(name));
    }
    Ok(records)
}

fn malformed(name: &str) -> Error {
    let reason = "DNS response contained records which contain invalid names";
    DnsError::new(name, Error::other(reason)).into()
}

#[cfg(feature = "dns")]
impl super::DnsConfig {
    /// Makes the resolver. No file is read until its first lookup.
    pub fn build(self) -> Resolver {
        let client = Arc::new(super::dns::DnsClient::new(self));
        let backend = Backend::new(client.clone(), Some(client), Runner::Goroutines);
        Resolver::with_backend(backend)
    }
}

/// The addresses of `host`, best first. A literal address is returned with no lookup.
///
/// Like the other `lookup_` functions it asks [`Resolver::default`]. To set a time limit, call it
/// inside [`Context::run`]. They all [fail as the methods do](Resolver#errors).
///
/// ```
/// let addrs = gonet::net::lookup_host("::ffff:127.0.0.1")?;
/// assert_eq!(addrs, [std::net::Ipv4Addr::LOCALHOST]);
/// # Ok::<(), gonet::net::Error>(())
/// ```
#[doc(alias = "LookupHost")]
pub fn lookup_host(host: &str) -> Result<Vec<IpAddr>> {
    Resolver::default().lookup_host(&Context::background(), host)
}

/// The same as [`lookup_host`], which in Go returns text.
#[doc(alias = "LookupIP")]
pub fn lookup_ip(host: &str) -> Result<Vec<IpAddr>> {
    lookup_host(host)
}

/// [`Resolver::lookup_addr`] on the default resolver.
#[doc(alias = "LookupAddr")]
pub fn lookup_addr(addr: impl Into<ZonedIp>) -> Result<Vec<String>> {
    Resolver::default().lookup_addr(&Context::background(), addr)
}

/// [`Resolver::lookup_cname`] on the default resolver.
#[doc(alias = "LookupCNAME")]
pub fn lookup_cname(host: &str) -> Result<String> {
    Resolver::default().lookup_cname(&Context::background(), host)
}

/// [`Resolver::lookup_mx`] on the default resolver. Needs the `dns` feature.
#[cfg(feature = "dns")]
#[doc(alias = "LookupMX")]
pub fn lookup_mx(name: &str) -> Result<Vec<Mx>> {
    Resolver::default().lookup_mx(&Context::background(), name)
}

/// [`Resolver::lookup_ns`] on the default resolver. Needs the `dns` feature.
#[cfg(feature = "dns")]
#[doc(alias = "LookupNS")]
pub fn lookup_ns(name: &str) -> Result<Vec<Ns>> {
    Resolver::default().lookup_ns(&Context::background(), name)
}

/// [`Resolver::lookup_srv`] on the default resolver. Needs the `dns` feature.
#[cfg(feature = "dns")]
#[doc(alias = "LookupSRV")]
pub fn lookup_srv(service: &str, proto: &str, name: &str) -> Result<(String, Vec<Srv>)> {
    Resolver::default().lookup_srv(&Context::background(), service, proto, name)
}

/// [`Resolver::lookup_txt`] on the default resolver. Needs the `dns` feature.
#[cfg(feature = "dns")]
#[doc(alias = "LookupTXT")]
pub fn lookup_txt(name: &str) -> Result<Vec<String>> {
    Resolver::default().lookup_txt(&Context::background(), name)
}
