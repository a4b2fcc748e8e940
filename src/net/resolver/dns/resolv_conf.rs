//! `resolv.conf` and the environment variables that amend it: servers, search list and options.

use std::env;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::watched::{ConfigFile, lines_of_words};
use crate::net::ip::IpLiteral;
use crate::net::join_host_port;
use crate::net::resolver::name::{MAX_ROOTED_LEN, is_domain_name, rooted};

const PORT: u16 = 53;
const MAX_SERVERS: usize = 3;
const MAX_SORT_LIST: usize = 10;
const MAX_NDOTS: u32 = 15;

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
                ["nameserver", host, ..] if IpLiteral::parse(host).is_some() => {
                    conf.servers.push(join_host_port(host, PORT));
                }
                ["domain", domain, ..] => search = Some(search_list([domain])),
                ["search", _, ..] => search = Some(search_list(words[1..].iter().copied())),
                ["sortlist", ref networks @ ..] => {
                    let networks = networks.iter().filter_map(|text| network_and_mask(text));
                    conf.sort_list.extend(networks);
                }
                ["options", ref options @ ..] => options.iter().for_each(|o| conf.set_option(o)),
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
        for option in env::var("RES_OPTIONS")
            .unwrap_or_default()
            .split_ascii_whitespace()
        {
            conf.set_option(option);
        }
        conf
    }

    fn is_final(&self) -> bool {
        self.no_reload
    }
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
    let of_class = match network.octets()[0] {
        ..128 => [255, 0, 0, 0],
        128..192 => [255, 255, 0, 0],
        _ => [255, 255, 255, 0],
    };
    Some((network, mask.parse().unwrap_or(of_class.into())))
}

/// As in Go and glibc, a tail such as that of `timeout:2s` is ignored, and no digits mean zero.
fn leading_number(text: &str) -> u32 {
    let digits = text.chars().map_while(|c| c.to_digit(10));
    digits.fold(0, |n: u32, digit| {
        n.saturating_mul(10).saturating_add(digit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_option_no_reload_makes_the_file_final() {
        assert!(ResolvConf::parse("options rotate no-reload\n").is_final());
        assert!(!ResolvConf::parse("options rotate # no-reload\n").is_final());
    }
}
