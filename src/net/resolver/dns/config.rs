//! `DnsConfig`: the options of the DNS client.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use crate::net::DialFn;
use crate::net::resolver::Resolver;
use crate::net::resolver::backend::Backend;
use crate::net::resolver::runner::Runner;

/// Builds a [`Resolver`] that speaks DNS itself, as Go's does with `PreferGo`. Needs the `dns`
/// feature.
///
/// Its lookups hold no thread, and stop as soon as nobody waits for them.
///
/// ```no_run
/// use gonet::context::Context;
/// use gonet::net::DnsConfig;
///
/// let consul = DnsConfig::new().name_servers(["127.0.0.1:8600".parse()?]).build();
/// let (_, servers) = consul.lookup_srv(&Context::background(), "web", "tcp", "service.consul")?;
/// println!("{}:{}", servers[0].target, servers[0].port);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Files and variables
///
/// | Source | What is used |
/// | --- | --- |
/// | `/etc/resolv.conf` | the first three `nameserver`s; `search` or `domain`; `sortlist`; the options `ndots`, `timeout`, `attempts`, `rotate`, `single-request`, `single-request-reopen`, `use-vc`, `trust-ad`, `no-aaaa`, `no-tld-query` and `no-reload` |
/// | `/etc/hosts` | every entry |
/// | `/etc/nsswitch.conf` | whether `hosts` lists `files` and `dns`, and in which order |
/// | `LOCALDOMAIN` | a search list, which replaces that of `resolv.conf` |
/// | `RES_OPTIONS` | options, which are applied after those of `resolv.conf` |
/// | `HOSTALIASES` | the path of a file that gives full names for short ones, as in hostname(7) |
///
/// The other options have no effect: EDNS0 is on unless [`edns0`](Self::edns0) turns it off, and
/// names in replies are always checked. As in Go, `timeout` and `attempts` may exceed glibc's
/// limits of 30 and 5. The zone of an address, as in `fe80::53%lan0`, is resolved each time that
/// the address is used, so the interface may come up later.
///
/// A lookup checks a file for changes if five seconds have passed since the last check. It reads
/// the file on a worker thread, so keep these files on a local file system. Malformed lines are
/// skipped, and a file that is missing or forbidden counts as empty. Any other failure to read one
/// leaves the last version in use, or fails the lookup with `error reading DNS config` if there is
/// none.
///
/// # Protocol and limits
///
/// Each query has a random id and a new socket, whose port the kernel picks at random. Datagrams
/// that do not repeat the id and the question are ignored until the timeout, except that a refusal
/// may leave the question out. A reply may have 1,232 bytes over UDP, as the query announces with
/// EDNS0; if it is truncated or longer, the query is repeated over TCP, where the limit is 65,535
/// bytes. After FORMERR or NOTIMP it is repeated without EDNS0. No reply leads to any other query:
/// the server is expected to follow aliases.
///
/// A record counts only if it belongs to the name that was asked for, or to the end of that name's
/// chain of aliases. One with malformed data is left out, and is an error if no other is left.
/// Addresses are sorted by RFC 6724, and names under `.onion` are never sent.
///
/// A dial does not wait more than 50 ms for the second IP version (RFC 8305). It starts on the
/// addresses that it has, and tries the others too if they arrive in time. A lookup by itself waits
/// for both, as does a dial with [`strict_errors`](Self::strict_errors).
#[doc(alias = "PreferGo")]
#[derive(Clone, Debug)]
#[must_use = "it does nothing until `build`"]
pub struct DnsConfig {
    pub(super) resolv_conf: PathBuf,
    pub(super) hosts: PathBuf,
    pub(super) nsswitch_conf: PathBuf,
    pub(super) name_servers: Vec<SocketAddr>,
    pub(super) timeout: Option<Duration>,
    pub(super) dial: DialFn,
    pub(super) strict_errors: bool,
    pub(super) edns0: bool,
}

impl DnsConfig {
    /// Starts with the system's files.
    pub fn new() -> Self {
        Self {
            resolv_conf: "/etc/resolv.conf".into(),
            hosts: "/etc/hosts".into(),
            nsswitch_conf: "/etc/nsswitch.conf".into(),
            name_servers: Vec::new(),
            timeout: None,
            dial: DialFn::default(),
            strict_errors: false,
            edns0: true,
        }
    }

    /// Reads `path` in place of `/etc/resolv.conf`.
    pub fn resolv_conf(mut self, path: impl Into<PathBuf>) -> Self {
        self.resolv_conf = path.into();
        self
    }

    /// Reads `path` in place of `/etc/hosts`.
    pub fn hosts(mut self, path: impl Into<PathBuf>) -> Self {
        self.hosts = path.into();
        self
    }

    /// Reads `path` in place of `/etc/nsswitch.conf`.
    pub fn nsswitch_conf(mut self, path: impl Into<PathBuf>) -> Self {
        self.nsswitch_conf = path.into();
        self
    }

    /// Asks these servers, in this order, unless there are none. The rest of `resolv.conf` still
    /// applies.
    pub fn name_servers(mut self, servers: impl IntoIterator<Item = SocketAddr>) -> Self {
        self.name_servers = servers.into_iter().collect();
        self
    }

    /// Sets how long a server has to answer one query, in place of the `timeout` of `resolv.conf`,
    /// which is five seconds by default. To limit a whole lookup, use its context.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Reaches servers through `dial`, which is given `"udp"` or `"tcp"` and a literal address.
    ///
    /// It may return any kind of conn. One whose local address is on the network `udp`, `unixgram`
    /// or `unixpacket` carries a message in each datagram. Any other is a stream, with each
    /// message after its length, so a function that returns a TLS conn gives DNS over TLS.
    #[doc(alias = "Dial")]
    pub fn dial(mut self, dial: DialFn) -> Self {
        self.dial = dial;
        self
    }

    /// Makes a timeout, socket error or SERVFAIL in any query fail the whole lookup.
    ///
    /// Otherwise the lookup goes on to the next name of the search list, or returns the addresses
    /// of one family alone. That is the default because some servers mishandle AAAA queries.
    #[doc(alias = "StrictErrors")]
    pub fn strict_errors(mut self, strict: bool) -> Self {
        self.strict_errors = strict;
        self
    }

    /// With `false`, leaves EDNS0 out of queries, for servers that mishandle it.
    #[doc(alias = "netedns0")]
    pub fn edns0(mut self, enabled: bool) -> Self {
        self.edns0 = enabled;
        self
    }

    /// Makes the resolver. No file is read until its first lookup.
    pub fn build(self) -> Resolver {
        let client = Arc::new(Client::new(self));
        Resolver::with_backend(Backend::new(
            client.clone(),
            Some(client),
            Runner::Goroutines,
        ))
    }
}

impl Default for DnsConfig {
    fn default() -> Self {
        Self::new()
    }
}
