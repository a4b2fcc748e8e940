//! The trait by which users supply their own answers.

use std::net::IpAddr;

use super::{Mx, Ns, Srv};
use crate::context::Context;
use crate::net::{Cause, Result, ZonedIp};

/// A source of answers for [`Resolver::new`](super::Resolver::new): a cache, a service registry,
/// a mock.
///
/// Methods run on threads of the pool, at most 128 at a time, so they may block in any way.
/// They are never given an empty name or one with a NUL. The resolver merges identical
/// questions, sorts the records, drops those with malformed names, and turns an empty list or a
/// panic into an error.
///
/// One call can serve many callers, so `ctx` has the values of the first but no deadline. It is
/// cancelled once they have all given up, which also ends any gonet I/O that the method waits for.
///
/// ```
/// use gonet::context::Context;
/// use gonet::net::{self, Lookup, Resolver, ZonedIp};
///
/// /// Sends every name under `.test` to this machine.
/// struct Development;
///
/// impl Lookup for Development {
///     fn lookup_ip(&self, ctx: &Context, _: &str, host: &str) -> net::Result<Vec<ZonedIp>> {
///         let host = if host.ends_with(".test") { "127.0.0.1" } else { host };
///         Resolver::system().lookup_ip_addr(ctx, host)
///     }
/// }
///
/// let addrs = Resolver::new(Development).lookup_host(&Context::background(), "shop.test")?;
/// assert!(addrs[0].is_loopback());
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Errors
///
/// Return [`DnsError::no_such_host`](crate::net::DnsError::no_such_host) for a name that does not
/// exist. An error of another type reaches the caller inside a `DnsError`. The provided methods
/// fail with [`Cause::Unsupported`].
#[expect(clippy::missing_errors_doc, reason = "the same for every method")]
#[expect(unused_variables, reason = "the names are documentation")]
pub trait Lookup: Send + Sync + 'static {
    /// The addresses of `host`, which is not a literal, best first.
    ///
    /// `network` is `"ip"`, `"ip4"` or `"ip6"`. It is a hint: addresses of the other family are
    /// discarded.
    fn lookup_ip(&self, ctx: &Context, network: &str, host: &str) -> Result<Vec<ZonedIp>>;

    /// The names of `addr`.
    fn lookup_addr(&self, ctx: &Context, addr: ZonedIp) -> Result<Vec<String>> {
        Err(Cause::Unsupported.into())
    }

    /// The canonical name of `host`.
    fn lookup_cname(&self, ctx: &Context, host: &str) -> Result<String> {
        Err(Cause::Unsupported.into())
    }

    /// The mail servers of `name`.
    fn lookup_mx(&self, ctx: &Context, name: &str) -> Result<Vec<Mx>> {
        Err(Cause::Unsupported.into())
    }

    /// The name servers of `name`.
    fn lookup_ns(&self, ctx: &Context, name: &str) -> Result<Vec<Ns>> {
        Err(Cause::Unsupported.into())
    }

    /// The canonical form of a name such as `_ldap._tcp.example.com`, and its records.
    fn lookup_srv(&self, ctx: &Context, name: &str) -> Result<(String, Vec<Srv>)> {
        Err(Cause::Unsupported.into())
    }

    /// The text records of `name`.
    fn lookup_txt(&self, ctx: &Context, name: &str) -> Result<Vec<String>> {
        Err(Cause::Unsupported.into())
    }
}

pub(super) struct FromFn<F>(pub(super) F);

impl<F> Lookup for FromFn<F>
where
    F: Fn(&str) -> Result<Vec<IpAddr>> + Send + Sync + 'static,
{
    fn lookup_ip(&self, _: &Context, _: &str, host: &str) -> Result<Vec<ZonedIp>> {
        Ok(self.0(host)?.into_iter().map(ZonedIp::from).collect())
    }
}
