//! The resolver's configuration files, which are parsed again when they change.
//!
//! They are small and local, so they are read on the lookup's own goroutine. On the blocking pool,
//! a lookup would have to wait for whatever else had filled it.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::net::ip::IpLiteral;
use crate::net::resolver::source::{MAX_ROOTED_LEN, absolute, is_domain_name, rooted};
use crate::net::{Addr, Error, IpExt, Result, ZonedIp, join_host_port};
use crate::runtime::maybe_yield;
use crate::sync::Mutex;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) trait ConfigFile: Send + Sync {
    fn parse(text: &str) -> Self;

    /// Whether the file asks not to be read again.
    fn is_final(&self) -> bool {
        false
    }
}

pub(super) struct Watched<T> {
    path: PathBuf,
    /// Held while the file is read, so that a burst of lookups reads it once.
    current: Mutex<Option<FileVersion<T>>>,
}

struct FileVersion<T> {
    parsed: Arc<T>,
    stamp: Option<Stamp>,
    checked: Instant,
}

/// The inode, size and time of change, which unlike the time of modification cannot be set back.
type Stamp = (u64, u64, i64, i64);

impl<T: ConfigFile> Watched<T> {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            current: Mutex::new(None),
        }
    }

    pub(super) fn get(&self, now: Instant) -> Result<Arc<T>> {
        let mut current = self.current.lock();
        let Some(version) = &mut *current else {
            let first = self.read(now).map_err(|error| self.explain(error))?;
            return Ok(Arc::clone(&current.insert(first).parsed));
        };
        if now >= version.checked + CHECK_INTERVAL && !version.parsed.is_final() {
            version.checked = now;
            if self.stamp() != version.stamp
                && let Ok(newer) = self.read(now)
            {
                *version = newer;
            }
        }
        Ok(Arc::clone(&version.parsed))
    }

    fn stamp(&self) -> Option<Stamp> {
        let file = fs::metadata(&self.path).ok()?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }

    fn read(&self, now: Instant) -> io::Result<FileVersion<T>> {
        // Taken first, so that a write during the read is noticed next time.
        let stamp = self.stamp();
        let bytes = fs::read(&self.path).or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied => Ok(Vec::new()),
            _ => Err(error),
        })?;
        Ok(FileVersion {
            parsed: Arc::new(T::parse(&String::from_utf8_lossy(&bytes))),
            stamp,
            checked: now,
        })
    }

    fn explain(&self, error: io::Error) -> Error {
        let path = self.path.display().to_string();
        Error::from(error).with_op("error reading DNS config", &path, Addr::Nil, Addr::Nil)
    }
}

/// The words of each line, up to a character that starts a comment.
fn lines_of_words<'a>(text: &'a str, comment: &[char]) -> impl Iterator<Item = Vec<&'a str>> {
    text.lines().map(move |line| {
        // A hosts file that blocks advertising has a hundred thousand lines.
        maybe_yield();
        let (content, _comment) = line.split_once(comment).unwrap_or((line, ""));
        content.split_ascii_whitespace().collect()
    })
}

const PORT: u16 = 53;
const MAX_SERVERS: usize = 3;
const MAX_SORT_LIST: usize = 10;
const MAX_NDOTS: u32 = 15;

/// `resolv.conf`, and the environment variables that amend it.
#[derive(Default)]
pub(super) struct ResolvConf {
    /// Never empty. Each is `host:port`, so that a zone is resolved whenever it is dialled.
    pub(super) servers: Vec<String>,
    /// Each with its final dot.
    search: Vec<String>,
    /// Networks and their masks.
    sort_list: Vec<(Ipv4Addr, Ipv4Addr)>,
    ndots: usize,
    pub(super) timeout: Duration,
    /// At least 1.
    pub(super) attempts: u32,
    /// With `rotate`, the number of queries so far.
    rotation: Option<AtomicUsize>,
    pub(super) single_request: bool,
    pub(super) use_tcp: bool,
    pub(super) trust_ad: bool,
    pub(super) no_aaaa: bool,
    no_tld_query: bool,
    no_reload: bool,
}

impl ResolvConf {
    /// How many servers the next query passes over before it starts.
    pub(super) fn next_offset(&self) -> usize {
        let rotation = self.rotation.as_ref();
        rotation.map_or(0, |queries| queries.fetch_add(1, Ordering::SeqCst))
    }

    /// The full names that `name` may stand for, in the order to try them.
    pub(super) fn candidates(&self, name: &str) -> Vec<String> {
        if !is_domain_name(name) {
            return Vec::new();
        }
        let mut names = vec![rooted(name)];
        if !name.ends_with('.') {
            names.extend(self.search.iter().map(|domain| format!("{name}.{domain}")));
            let dots = name.matches('.').count();
            if dots < self.ndots {
                names.rotate_left(1);
                if dots == 0 && self.no_tld_query && !self.search.is_empty() {
                    names.pop();
                }
            }
        }
        // RFC 7686 keeps the names of Tor's services out of DNS.
        let is_onion = |name: &str| name.to_ascii_lowercase().ends_with(".onion.");
        names.retain(|name| name.len() <= MAX_ROOTED_LEN && !is_onion(name));
        names
    }

    /// The position of `ip`'s network in `sortlist`, or the end of the list if it is in none.
    pub(super) fn sort_position(&self, ip: IpAddr) -> usize {
        let holds_ip = |&(network, mask): &(Ipv4Addr, Ipv4Addr)| match ip {
            IpAddr::V4(ip) => ip & mask == network & mask,
            IpAddr::V6(_) => false,
        };
        let position = self.sort_list.iter().position(holds_ip);
        position.unwrap_or(self.sort_list.len())
    }

    /// Ignores an option that it does not know, as glibc does.
    fn set_option(&mut self, option: &str) {
        match option.split_once(':') {
            Some(("ndots", n)) => self.ndots = leading_number(n).min(MAX_NDOTS) as usize,
            Some(("timeout", n)) => {
                self.timeout = Duration::from_secs(leading_number(n).max(1).into());
            }
            Some(("attempts", n)) => self.attempts = leading_number(n).max(1),
            _ => match option {
                "rotate" => self.rotation = Some(AtomicUsize::default()),
                "single-request" | "single-request-reopen" => self.single_request = true,
                // The last two are the names that the BSDs use.
                "use-vc" | "usevc" | "tcp" => self.use_tcp = true,
                "trust-ad" => self.trust_ad = true,
                "no-aaaa" => self.no_aaaa = true,
                "no-tld-query" | "no_tld_query" => self.no_tld_query = true,
                "no-reload" => self.no_reload = true,
                _ => {}
            },
        }
    }
}

impl ConfigFile for ResolvConf {
    fn parse(text: &str) -> Self {
        let mut conf = Self {
            ndots: 1,
            timeout: Duration::from_secs(5),
            attempts: 2,
            ..Self::default()
        };
        let mut search = None;
        for words in lines_of_words(text, &['#', ';']) {
            match words[..] {
                ["nameserver", host, ..] if is_server(host) => {
                    conf.servers.push(join_host_port(host, PORT));
                }
                ["domain", domain, ..] => search = Some(search_list([domain])),
                ["search", _, ..] => search = Some(search_list(words[1..].iter().copied())),
                ["sortlist", ref networks @ ..] => {
                    let networks = networks.iter().filter_map(|text| network_and_mask(text));
                    conf.sort_list.extend(networks);
                }
                ["options", ref options @ ..] => {
                    for option in options {
                        conf.set_option(option);
                    }
                }
                _ => {}
            }
        }
        conf.sort_list.truncate(MAX_SORT_LIST);
        conf.servers.truncate(MAX_SERVERS);
        if conf.servers.is_empty() {
            conf.servers = vec![
                join_host_port("127.0.0.1", PORT),
                join_host_port("::1", PORT),
            ];
        }

        if let Ok(domains) = env::var("LOCALDOMAIN") {
            search = Some(search_list(domains.split_ascii_whitespace()));
        }
        conf.search = search.unwrap_or_else(domain_of_this_host);
        let options = env::var("RES_OPTIONS").unwrap_or_default();
        for option in options.split_ascii_whitespace() {
            conf.set_option(option);
        }
        conf
    }

    fn is_final(&self) -> bool {
        self.no_reload
    }
}

/// A zone with a bracket in it could not be read back from `[host]:port`.
fn is_server(host: &str) -> bool {
    IpLiteral::parse(host).is_some() && !host.contains(['[', ']'])
}

/// Leaves out the root, under which every name is tried anyway. So `search .` is an empty list.
fn search_list<'a>(domains: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let domains = domains.into_iter().map(|domain| domain.trim_matches('.'));
    domains
        .filter(|domain| !domain.is_empty())
        .map(rooted)
        .collect()
}

fn domain_of_this_host() -> Vec<String> {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    search_list(host.split_once('.').map(|(_, domain)| domain))
}

/// Reads `address/mask`. With no mask, the address has that of its class.
fn network_and_mask(text: &str) -> Option<(Ipv4Addr, Ipv4Addr)> {
    let (network, mask) = text.split_once(['/', '&']).unwrap_or((text, ""));
    let network: Ipv4Addr = network.parse().ok()?;
    let mask = mask
        .parse()
        .ok()
        .or_else(|| network.default_mask()?.to4())?;
    Some((network, mask))
}

/// As in Go and glibc, a tail such as that of `timeout:2s` is ignored, and no digits mean zero.
fn leading_number(text: &str) -> u32 {
    let digits = text.chars().map_while(|c| c.to_digit(10));
    digits.fold(0, |n: u32, digit| {
        n.saturating_mul(10).saturating_add(digit)
    })
}

/// The hosts file.
///
/// Zones are kept by name, since an interface can appear or be renumbered while the file stays.
#[derive(Default)]
pub(super) struct Hosts {
    by_name: HashMap<String, HostEntry<IpLiteral>>,
    by_addr: HashMap<IpAddr, Vec<(IpLiteral, String)>>,
}

pub(super) struct HostEntry<A = ZonedIp> {
    pub(super) canonical: String,
    pub(super) addrs: Vec<A>,
}

impl Hosts {
    pub(super) fn host(&self, name: &str) -> Option<HostEntry> {
        let host = self.by_name.get(&host_key(name))?;
        Some(HostEntry {
            canonical: host.canonical.clone(),
            addrs: host
                .addrs
                .iter()
                .map(IpLiteral::resolve_or_unzoned)
                .collect(),
        })
    }

    pub(super) fn names(&self, addr: ZonedIp) -> Option<Vec<String>> {
        let entries = self.by_addr.get(&addr.ip)?.iter();
        let in_zone = entries.filter(|(listed, _)| listed.resolve_or_unzoned() == addr);
        let names: Vec<_> = in_zone.map(|(_, name)| name.clone()).collect();
        (!names.is_empty()).then_some(names)
    }

    fn add(&mut self, addr: &IpLiteral, name: &str, canonical: &str) {
        let names = self.by_addr.entry(addr.ip).or_default();
        names.push((addr.clone(), absolute(name)));
        let host = self
            .by_name
            .entry(host_key(name))
            .or_insert_with(|| HostEntry {
                canonical: host_key(canonical),
                addrs: Vec::new(),
            });
        host.addrs.push(addr.clone());
    }
}

impl ConfigFile for Hosts {
    fn parse(text: &str) -> Self {
        let mut hosts = Self::default();
        for words in lines_of_words(text, &['#']) {
            if let [addr, canonical, ..] = words[..]
                && let Some(addr) = IpLiteral::parse(addr)
            {
                for name in &words[1..] {
                    hosts.add(&addr, name, canonical);
                }
            }
        }
        hosts
    }
}

fn host_key(name: &str) -> String {
    absolute(&name.to_ascii_lowercase())
}

/// The file that `HOSTALIASES` names: a short name and a full name on each line. See hostname(7).
pub(super) struct Aliases(HashMap<String, String>);

impl Aliases {
    pub(super) fn full_name(&self, alias: &str) -> Option<String> {
        self.0.get(&alias.to_ascii_lowercase()).cloned()
    }
}

impl ConfigFile for Aliases {
    fn parse(text: &str) -> Self {
        let mut aliases = HashMap::new();
        for words in lines_of_words(text, &['#']) {
            if let [alias, name, ..] = words[..] {
                let first = aliases.entry(alias.to_ascii_lowercase());
                first.or_insert_with(|| rooted(name));
            }
        }
        Self(aliases)
    }
}

/// Where hosts are looked for: the `hosts` line of `nsswitch.conf`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SourceOrder {
    FilesThenDns,
    DnsThenFiles,
    FilesOnly,
    DnsOnly,
}

impl ConfigFile for SourceOrder {
    fn parse(text: &str) -> Self {
        let lists = text.lines().filter_map(|line| {
            let (database, list) = line.split('#').next()?.split_once(':')?;
            (database.trim() == "hosts").then_some(list)
        });
        // What is in brackets, as in `[NOTFOUND=return]`, qualifies a service.
        let outside_brackets = lists.flat_map(|list| list.split(['[', ']']).step_by(2));
        let services: Vec<_> = outside_brackets.flat_map(str::split_whitespace).collect();

        let position = |wanted| services.iter().position(|&service| service == wanted);
        // Where `dns` is not listed, a service such as systemd's `resolve` stands for it.
        let other = || services.iter().position(|&service| service != "files");
        match (position("files"), position("dns").or_else(other)) {
            (Some(files), Some(dns)) if dns < files => Self::DnsThenFiles,
            (Some(_), None) => Self::FilesOnly,
            (None, Some(_)) => Self::DnsOnly,
            _ => Self::FilesThenDns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl ConfigFile for String {
        fn parse(text: &str) -> Self {
            text.to_owned()
        }

        fn is_final(&self) -> bool {
            self == "final"
        }
    }

    /// Reads a file that holds `first`, changes it, and returns what is seen after `elapsed`.
    fn seen_after(first: &str, change: fn(&Path) -> io::Result<()>, elapsed: Duration) -> String {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(&path, first).unwrap();
        let (file, start) = (Watched::<String>::new(&path), Instant::now());
        assert_eq!(*file.get(start).unwrap(), first);
        change(&path).unwrap();
        file.get(start + elapsed).unwrap().to_string()
    }

    fn rewrite(path: &Path) -> io::Result<()> {
        fs::write(path, "changed")
    }

    #[test]
    fn a_change_is_seen_after_five_seconds_and_not_before() {
        assert_eq!(
            seen_after("old", rewrite, Duration::from_millis(4999)),
            "old"
        );
        assert_eq!(
            seen_after("old", rewrite, Duration::from_secs(5)),
            "changed"
        );
    }

    #[test]
    fn a_final_version_is_kept() {
        assert_eq!(seen_after("final", rewrite, CHECK_INTERVAL), "final");
    }

    #[test]
    fn a_removed_file_becomes_empty() {
        assert_eq!(
            seen_after("old", |path| fs::remove_file(path), CHECK_INTERVAL),
            ""
        );
    }

    #[test]
    fn a_failed_read_leaves_the_last_version_in_use() {
        let spoil = |path: &Path| fs::remove_file(path).and_then(|()| fs::create_dir(path));
        assert_eq!(seen_after("old", spoil, CHECK_INTERVAL), "old");
    }

    #[test]
    fn only_the_option_no_reload_makes_the_file_final() {
        assert!(ResolvConf::parse("options rotate no-reload\n").is_final());
        assert!(!ResolvConf::parse("options rotate # no-reload\n").is_final());
    }
}
