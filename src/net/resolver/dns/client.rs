//! The DNS client: its options, its choice between the hosts file and DNS, and its search.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, panic};

use domain::base::Rtype;

use super::address_order::sort_addresses;
use super::files::{Aliases, HostEntry, Hosts, ResolvConf, SourceOrder, Watched};
use super::message::{Answer, Exchange, Fault, Record, RecordData, Request, reverse_name};
use crate::context::Context;
use crate::net::attempt::dial_literal;
use crate::net::resolver::backend::{LookupInParts, RESOLUTION_DELAY, Report};
use crate::net::resolver::flight::goroutine;
use crate::net::{Addr, DialFn, DnsError, Error, Lookup, Mx, Ns, Result, Srv, ZonedIp};
use crate::runtime::scope;
use crate::time;

/// Builds a [`Resolver`](crate::net::Resolver) that speaks DNS itself, as Go's does with
/// `PreferGo`. Needs the `dns` feature.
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
    resolv_conf: PathBuf,
    hosts: PathBuf,
    nsswitch_conf: PathBuf,
    name_servers: Vec<SocketAddr>,
    timeout: Option<Duration>,
    dial: DialFn,
    strict_errors: bool,
    edns0: bool,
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
            dial: DialFn::new(dial_literal),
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
    /// which is five seconds by default. Zero has already expired, as for a dial. To limit a whole
    /// lookup, use its context.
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
}

impl Default for DnsConfig {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) struct DnsClient {
    config: DnsConfig,
    resolv_conf: Watched<ResolvConf>,
    hosts: Watched<Hosts>,
    order: Watched<SourceOrder>,
    aliases: Option<Watched<Aliases>>,
}

impl DnsClient {
    pub(crate) fn new(config: DnsConfig) -> Self {
        Self {
            resolv_conf: Watched::new(&config.resolv_conf),
            hosts: Watched::new(&config.hosts),
            order: Watched::new(&config.nsswitch_conf),
            aliases: env::var_os("HOSTALIASES").map(|path| Watched::new(Path::new(&path))),
            config,
        }
    }

    fn in_files_or_dns<T>(
        &self,
        name: &str,
        in_files: impl FnOnce(&Hosts) -> Option<T>,
        in_dns: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let now = time::now();
        let in_files = || self.hosts.get(now).map(|hosts| in_files(&hosts));
        match *self.order.get(now)? {
            SourceOrder::FilesThenDns => in_files()?.map_or_else(in_dns, Ok),
            SourceOrder::DnsThenFiles => in_dns().or_else(|error| in_files()?.ok_or(error)),
            SourceOrder::FilesOnly => {
                in_files()?.ok_or_else(|| DnsError::no_such_host(name).into())
            }
            SourceOrder::DnsOnly => in_dns(),
        }
    }

    /// The full names that `name` may stand for, in the order to try them.
    fn candidates(&self, file: &ResolvConf, name: &str) -> Result<Vec<String>> {
        let full_name = match &self.aliases {
            Some(aliases) if !name.contains('.') => aliases.get(time::now())?.full_name(name),
            _ => None,
        };
        Ok(file.candidates(full_name.as_deref().unwrap_or(name)))
    }

    /// At least one record.
    fn search(&self, ctx: &Context, name: &str, kinds: &[Rtype]) -> Result<Vec<Record>> {
        let file = self.resolv_conf.get(time::now())?;
        self.search_with(ctx, &file, name, kinds, None)
    }

    fn search_with(
        &self,
        ctx: &Context,
        file: &ResolvConf,
        name: &str,
        kinds: &[Rtype],
        report: Option<Report<'_>>,
    ) -> Result<Vec<Record>> {
        let mut kinds = kinds.to_vec();
        kinds.retain(|&kind| !(file.no_aaaa && kind == Rtype::AAAA));
        let search = Search {
            config: &self.config,
            file,
            name,
            report,
        };
        Ok(search.run(ctx, &self.candidates(file, name)?, &kinds)?)
    }

    fn addresses(
        &self,
        ctx: &Context,
        host: &str,
        kinds: &[Rtype],
        report: Option<Report<'_>>,
    ) -> Result<Vec<ZonedIp>> {
        let in_files = |hosts: &Hosts| {
            let HostEntry { mut addrs, .. } = hosts.host(host)?;
            sort_addresses(&mut addrs);
            Some(addrs)
        };
        let in_dns = || {
            let file = self.resolv_conf.get(time::now())?;
            let records = self.search_with(ctx, &file, host, kinds, report)?;
            Ok(best_first(&file, &records))
        };
        self.in_files_or_dns(host, in_files, in_dns)
    }
}

impl Lookup for DnsClient {
    fn lookup_ip(&self, ctx: &Context, network: &str, host: &str) -> Result<Vec<ZonedIp>> {
        let kinds: &[_] = match network {
            "ip4" => &[Rtype::A],
            "ip6" => &[Rtype::AAAA],
            _ => &[Rtype::A, Rtype::AAAA],
        };
        self.addresses(ctx, host, kinds, None)
    }

    fn lookup_addr(&self, ctx: &Context, addr: ZonedIp) -> Result<Vec<String>> {
        let in_dns = || {
            let records = self.search(ctx, &reverse_name(addr.ip), &[Rtype::PTR])?;
            Ok(select(records, as_name))
        };
        self.in_files_or_dns(&addr.ip.to_string(), |hosts| hosts.names(addr), in_dns)
    }

    fn lookup_cname(&self, ctx: &Context, host: &str) -> Result<String> {
        let in_dns = || {
            // Addresses bring the whole chain. The third query finds an alias that leads to none.
            let kinds = [Rtype::A, Rtype::AAAA, Rtype::CNAME];
            let Record { owner, data } = self.search(ctx, host, &kinds)?.swap_remove(0);
            Ok(as_name(data).unwrap_or(owner))
        };
        self.in_files_or_dns(host, |hosts| Some(hosts.host(host)?.canonical), in_dns)
    }

    fn lookup_mx(&self, ctx: &Context, name: &str) -> Result<Vec<Mx>> {
        let records = self.search(ctx, name, &[Rtype::MX])?;
        Ok(select(records, |data| match data {
            RecordData::Mx(mx) => Some(mx),
            _ => None,
        }))
    }

    fn lookup_ns(&self, ctx: &Context, name: &str) -> Result<Vec<Ns>> {
        let records = self.search(ctx, name, &[Rtype::NS])?;
        Ok(select(records, |data| {
            as_name(data).map(|host| Ns { host })
        }))
    }

    fn lookup_srv(&self, ctx: &Context, name: &str) -> Result<(String, Vec<Srv>)> {
        let records = self.search(ctx, name, &[Rtype::SRV])?;
        let canonical = records[0].owner.clone();
        let servers = select(records, |data| match data {
            RecordData::Srv(srv) => Some(srv),
            _ => None,
        });
        Ok((canonical, servers))
    }

    fn lookup_txt(&self, ctx: &Context, name: &str) -> Result<Vec<String>> {
        let records = self.search(ctx, name, &[Rtype::TXT])?;
        Ok(select(records, |data| match data {
            RecordData::Text(text) => Some(text),
            _ => None,
        }))
    }
}

impl LookupInParts for DnsClient {
    fn lookup_in_parts(
        &self,
        ctx: &Context,
        host: &str,
        report: Report<'_>,
    ) -> Result<Vec<ZonedIp>> {
        // With strict errors, one family is no answer until the other has been heard from.
        let report = (!self.config.strict_errors).then_some(report);
        self.addresses(ctx, host, &[Rtype::A, Rtype::AAAA], report)
    }
}

fn select<T>(records: Vec<Record>, convert: fn(RecordData) -> Option<T>) -> Vec<T> {
    let data = records.into_iter().map(|record| record.data);
    data.filter_map(convert).collect()
}

fn as_name(data: RecordData) -> Option<String> {
    match data {
        RecordData::Name(name) => Some(name),
        _ => None,
    }
}

/// The addresses among `records`. Where RFC 6724 has no preference, `sortlist` decides.
fn best_first(file: &ResolvConf, records: &[Record]) -> Vec<ZonedIp> {
    let addrs = records.iter().filter_map(|record| match record.data {
        RecordData::Address(ip) => Some(ZonedIp::from(ip)),
        _ => None,
    });
    let mut addrs: Vec<_> = addrs.collect();
    addrs.sort_by_key(|addr| file.sort_position(addr.ip));
    sort_addresses(&mut addrs);
    addrs
}

/// The records of one query, which are at least one.
type QueryOutcome = std::result::Result<Vec<Record>, QueryFailure>;

struct QueryFailure {
    error: DnsError,
    /// The server said that the name has no record of any type.
    is_no_such_name: bool,
}

impl From<DnsError> for QueryFailure {
    fn from(error: DnsError) -> Self {
        Self {
            error,
            is_no_such_name: false,
        }
    }
}

/// One lookup in DNS, which tries each name of the search list on each server.
struct Search<'a> {
    config: &'a DnsConfig,
    file: &'a ResolvConf,
    /// As the caller spelled it, which is also how errors do.
    name: &'a str,
    /// For a caller that cannot wait for every query: it is given each one's addresses as they come.
    report: Option<Report<'a>>,
}

impl Search<'_> {
    /// The records of the first of `candidates` that has any of `kinds`, in that order.
    fn run(
        &self,
        ctx: &Context,
        candidates: &[String],
        kinds: &[Rtype],
    ) -> std::result::Result<Vec<Record>, DnsError> {
        let mut reported = None;
        for (index, candidate) in candidates.iter().enumerate() {
            let may_move_on = self.report.is_some() && index + 1 < candidates.len();
            let (mut records, mut errors) = (Vec::new(), Vec::new());
            for outcome in self.ask_each(ctx, candidate, kinds, may_move_on) {
                match outcome.map_err(|failure| failure.error) {
                    Ok(answers) => records.extend(answers),
                    Err(error) if self.config.strict_errors && error.is_temporary() => {
                        return Err(error);
                    }
                    Err(error) => errors.push(error),
                }
            }
            if !records.is_empty() {
                return Ok(records);
            }
            // What happened to the name as it was given says more than what happened to a guess,
            // and it is known not to exist only if every query said so.
            if reported.is_none() || candidate.strip_suffix('.') == Some(self.name) {
                reported = errors.into_iter().min_by_key(DnsError::is_not_found);
            }
            if ctx.err().is_some() {
                break;
            }
        }
        Err(reported.unwrap_or_else(|| DnsError::no_such_host(self.name)))
    }

    /// With `may_move_on`, NXDOMAIN for the first of `kinds` soon ends the wait for the others.
    /// Otherwise a server that drops AAAA queries would cost its timeouts for every candidate.
    fn ask_each(
        &self,
        ctx: &Context,
        name: &str,
        kinds: &[Rtype],
        may_move_on: bool,
    ) -> Vec<QueryOutcome> {
        let Some((&first, others)) = kinds.split_first() else {
            return Vec::new();
        };
        let settles_all = |outcome: &QueryOutcome| match outcome {
            Ok(_) => false,
            Err(failure) => may_move_on && failure.is_no_such_name,
        };
        if self.file.single_request || others.is_empty() {
            let mut outcomes = vec![self.ask_servers(ctx, name, first)];
            if !settles_all(&outcomes[0]) {
                outcomes.extend(others.iter().map(|&kind| self.ask_servers(ctx, name, kind)));
            }
            return outcomes;
        }
        let (others_ctx, cancel) = &ctx.with_cancel();
        scopeguard::defer!(cancel.cancel());
        scope(|scope| {
            let start = |&kind| {
                goroutine().go_scoped(scope, move || self.ask_servers(others_ctx, name, kind))
            };
            let others: Vec<_> = others.iter().map(start).collect();
            let mut outcomes = vec![self.ask_servers(ctx, name, first)];
            let cutoff = settles_all(&outcomes[0]).then(|| {
                let cancel = cancel.clone();
                time::after_func(RESOLUTION_DELAY, move || cancel.cancel())
            });
            let others = others.into_iter().map(|started| match started {
                Ok(query) => query.join().unwrap_or_else(|p| panic::resume_unwind(p)),
                Err(error) => Err(DnsError::new(self.name, error).into()),
            });
            outcomes.extend(others.filter(|outcome| outcome.is_ok() || cutoff.is_none()));
            if let Some(timer) = cutoff {
                timer.stop();
            }
            outcomes
        })
    }

    fn ask_servers(&self, ctx: &Context, name: &str, kind: Rtype) -> QueryOutcome {
        let chosen = self.config.name_servers.iter();
        let chosen: Vec<_> = chosen.map(|&addr| Addr::Udp(addr).to_string()).collect();
        let servers = match &chosen[..] {
            [] => &self.file.servers,
            chosen => chosen,
        };
        let offset = self.file.next_offset() % servers.len();
        let mut tries = 0;
        loop {
            let outcome = self.ask(ctx, &servers[(offset + tries) % servers.len()], name, kind);
            tries += 1;
            if let (Ok(records), Some(report)) = (&outcome, self.report) {
                report(best_first(self.file, records));
            }
            // A server's word that there is no such record is as final as a record.
            let is_settled = match &outcome {
                Ok(_) => true,
                Err(failure) => failure.error.is_not_found(),
            };
            let is_last = tries / servers.len() == self.file.attempts as usize;
            if is_settled || is_last || ctx.err().is_some() {
                return outcome;
            }
        }
    }

    fn ask(&self, ctx: &Context, server: &str, name: &str, kind: Rtype) -> QueryOutcome {
        let exchange = Exchange {
            dial: &self.config.dial,
            server,
            timeout: self.config.timeout.unwrap_or(self.file.timeout),
            use_tcp: self.file.use_tcp,
        };
        let request = |edns0| {
            let request = Request::new(name, kind, edns0, self.file.trust_ad);
            request.map_err(|error| DnsError::new(self.name, error))
        };
        let mut answer = exchange.ask(ctx, &request(self.config.edns0)?);
        // RFC 6891, section 7: the server may not know EDNS0.
        if self.config.edns0 && answer.as_ref().is_err_and(is_not_understood) {
            answer = exchange.ask(ctx, &request(false)?);
        }
        let is_no_such_name = matches!(answer, Ok(Answer::NoSuchName));
        let error = match answer {
            Ok(Answer::Records(records)) => return Ok(records),
            Ok(Answer::NoData | Answer::NoSuchName) => DnsError::no_such_host(self.name),
            Err(error) if may_pass(&error) => DnsError::new(self.name, error).temporary(),
            Err(error) => DnsError::new(self.name, error),
        };
        Err(QueryFailure {
            error: error.with_server(server),
            is_no_such_name,
        })
    }
}

fn is_not_understood(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(Fault::NotUnderstood))
}

/// SERVFAIL, or the failure of an operation on a socket.
fn may_pass(error: &Error) -> bool {
    error.op().is_some() || matches!(error.downcast_ref(), Some(Fault::ServerFailure))
}
