//! The hosts file, and the user's file of aliases.

use std::collections::HashMap;
use std::net::IpAddr;

use super::watched::{ConfigFile, lines_of_words};
use crate::net::ZonedIp;
use crate::net::ip::IpLiteral;
use crate::net::resolver::name::{absolute, rooted};

/// Zones are kept by name, since an interface can appear or be renumbered while the file stays.
#[derive(Default)]
pub(super) struct Hosts {
    by_name: HashMap<String, Host<IpLiteral>>,
    by_addr: HashMap<IpAddr, Vec<(IpLiteral, String)>>,
}

pub(super) struct Host<A = ZonedIp> {
    pub(super) canonical: String,
    pub(super) addrs: Vec<A>,
}

impl Hosts {
    pub(super) fn host(&self, name: &str) -> Option<Host> {
        let host = self.by_name.get(&key(name))?;
        Some(Host {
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
        let host = self.by_name.entry(key(name)).or_insert_with(|| Host {
            canonical: key(canonical),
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

fn key(name: &str) -> String {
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
