//! `resolv.conf`: the servers, the search list and the options.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::watched::{ConfigFile, lines_of_words};
use crate::net::ip::parse_zoned;
use crate::net::resolver::name::{MAX_ROOTED_LEN, is_domain_name};

const PORT: u16 = 53;
const MAX_SERVERS: usize = 3;
const MAX_NDOTS: u32 = 15;

pub(super) struct ResolvConf {
    /// Never empty.
    pub(super) servers: Vec<SocketAddr>,
    /// Each with its final dot.
    search: Vec<String>,
    ndots: usize,
    pub(super) timeout: Duration,
    /// At least 1.
    pub(super) attempts: u32,
    /// With `rotate`, the number of queries so far.
    rotation: Option<AtomicUsize>,
    pub(super) single_request: bool,
    pub(super) use_tcp: bool,
    pub(super) trust_ad: bool,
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
            if name.matches('.').count() < self.ndots {
                names.rotate_left(1);
            }
        }
        // RFC 7686 keeps the names of Tor's services out of DNS.
        let is_onion = |name: &str| name.to_ascii_lowercase().ends_with(".onion.");
        names.retain(|name| name.len() <= MAX_ROOTED_LEN && !is_onion(name));
        names
    }
}

impl ConfigFile for ResolvConf {
    fn parse(text: &str) -> Self {
        let text: String = lines_of_words(text).map(respell_line).collect();
        let (file, _skipped) = resolv_conf::Config::parse_with_errors(text.as_bytes());

        let listed = file.nameservers.iter().take(MAX_SERVERS);
        let ips = listed.filter_map(|server| parse_zoned(&server.to_string()));
        let mut servers: Vec<_> = ips.map(|ip| ip.with_port(PORT)).collect();
        if servers.is_empty() {
            servers.push((Ipv4Addr::LOCALHOST, PORT).into());
            servers.push((Ipv6Addr::LOCALHOST, PORT).into());
        }

        let domains = file.get_last_search_or_domain().map(|name| rooted(name));
        let mut search: Vec<_> = domains.filter(|name| name != ".").collect();
        if search.is_empty() {
            let from_hostname = resolv_conf::Config::new().get_system_domain();
            search.extend(from_hostname.as_deref().map(rooted));
        }

        Self {
            servers,
            search,
            ndots: file.ndots.min(MAX_NDOTS) as usize,
            timeout: Duration::from_secs(file.timeout.max(1).into()),
            attempts: file.attempts.max(1),
            rotation: file.rotate.then(AtomicUsize::default),
            single_request: file.single_request || file.single_request_reopen,
            use_tcp: file.use_vc,
            trust_ad: file.trust_ad,
            no_reload: file.no_reload,
        }
    }

    fn is_final(&self) -> bool {
        self.no_reload
    }
}

/// Rewrites what Go accepts and the `resolv-conf` crate does not: zones such as `br-lan`, the
/// BSDs' names for `use-vc`, and numbers with a tail, such as `timeout:2s`.
fn respell_line<'a>(mut words: impl Iterator<Item = &'a str>) -> String {
    let keyword = words.next().unwrap_or_default();
    let values: Vec<_> = words.map(|word| respell(keyword, word)).collect();
    format!("{keyword} {}\n", values.join(" "))
}

fn respell<'a>(keyword: &str, word: &'a str) -> Cow<'a, str> {
    match (keyword, word.split_once(':')) {
        ("nameserver", _) => match parse_zoned(word) {
            Some(addr) if addr.scope_id != 0 => format!("{}%{}", addr.ip, addr.scope_id).into(),
            Some(addr) => addr.ip.to_string().into(),
            None => word.into(),
        },
        ("options", Some((option, value))) => {
            let digits = value.split(|c: char| !c.is_ascii_digit()).next();
            format!("{option}:0{}", digits.unwrap_or_default()).into()
        }
        ("options", None) if matches!(word, "usevc" | "tcp") => "use-vc".into(),
        _ => word.into(),
    }
}

fn rooted(name: &str) -> String {
    format!("{}.", name.strip_suffix('.').unwrap_or(name))
}
