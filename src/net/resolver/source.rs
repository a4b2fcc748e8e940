//! A source of answers, the records that it returns, and the spelling of domain names.

use std::net::IpAddr;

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

/// A mail server of a domain.
#[doc(alias = "MX")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mx {
    /// The server's name.
    pub host: String,
    /// Servers with a lower value are preferred.
    pub pref: u16,
}

/// A name server of a domain.
#[doc(alias = "NS")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ns {
    /// The server's name.
    pub host: String,
}

/// A server that offers a service.
#[doc(alias = "SRV")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Srv {
    /// The server's name.
    pub target: String,
    /// The port of the service.
    pub port: u16,
    /// Servers with a lower value are preferred.
    pub priority: u16,
    /// Its share of the load among servers of the same priority.
    pub weight: u16,
}

/// RFC 5321, section 5.1: by preference, and at random among equals.
pub(super) fn order_mx(records: &mut [Mx]) {
    fastrand::shuffle(records);
    records.sort_by_key(|mx| mx.pref);
}

/// RFC 2782: by priority, and among equals by drawing lots in proportion to weight.
pub(super) fn order_srv(records: &mut [Srv]) {
    records.sort_by_key(|srv| srv.priority);
    for equals in records.chunk_by_mut(|a, b| a.priority == b.priority) {
        let mut lots: u64 = equals.iter().map(|srv| u64::from(srv.weight)).sum();
        let mut placed = 0;
        while lots > 0 {
            let winner = placed + holder_of(fastrand::u64(..lots), &equals[placed..]);
            equals.swap(placed, winner);
            lots -= u64::from(equals[placed].weight);
            placed += 1;
        }
    }
}

/// Each record holds as many consecutive lots as its weight.
fn holder_of(lot: u64, records: &[Srv]) -> usize {
    let ends = records.iter().scan(0, |end, srv| {
        *end += u64::from(srv.weight);
        Some(*end)
    });
    ends.take_while(|&end| end <= lot).count()
}

/// In text, with the final dot. On the wire that is 255 bytes.
pub(super) const MAX_ROOTED_LEN: usize = 254;
const MAX_LABEL_LEN: usize = 63;

/// Whether `name` is a host name, underscores allowed, that could not be taken for a number.
pub(super) fn is_domain_name(name: &str) -> bool {
    let labels = name.strip_suffix('.').unwrap_or(name);
    name == "."
        || (labels.len() < MAX_ROOTED_LEN && !is_numeric(labels) && labels.split('.').all(is_label))
}

/// Whether `name` is nothing but digits and dots.
pub(super) fn is_numeric(name: &str) -> bool {
    name.bytes().all(|b| b.is_ascii_digit() || b == b'.')
}

fn is_label(label: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b == b'-' || b == b'_';
    (1..=MAX_LABEL_LEN).contains(&label.len())
        && label.bytes().all(is_allowed)
        && !label.starts_with('-')
        && !label.ends_with('-')
}

/// Adds the final dot, except to a local name such as `localhost`, which has no dot at all.
pub(super) fn absolute(name: &str) -> String {
    if name.contains('.') && !name.ends_with('.') {
        format!("{name}.")
    } else {
        name.to_owned()
    }
}

/// Adds the final dot.
#[cfg(feature = "dns")]
pub(super) fn rooted(name: &str) -> String {
    format!("{}.", name.strip_suffix('.').unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_letters_digits_underscores_and_inner_hyphens() {
        for name in [
            ".",
            "a",
            "a.",
            "_sip._tcp.Example.com",
            "1.2.3.x",
            "1-2",
            "a--b.c",
        ] {
            assert!(is_domain_name(name), "{name}");
        }
        for name in [
            "", "..", ".a", "a..b", "a..", "-a", "a-.b", "a b", "é", "1.2.3.4.",
        ] {
            assert!(!is_domain_name(name), "{name}");
        }
    }

    #[test]
    fn a_label_has_63_bytes_at_most_and_a_name_253() {
        assert!(is_domain_name(&"a".repeat(63)));
        assert!(!is_domain_name(&"a".repeat(64)));
        let longest = "a.".repeat(126) + "a";
        assert!(is_domain_name(&longest));
        assert!(is_domain_name(&format!("{longest}.")));
        assert!(!is_domain_name(&format!("{longest}a")));
    }
}
