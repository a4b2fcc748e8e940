//! The hosts file.

use std::collections::HashMap;

use super::watched::{ConfigFile, lines_of_words};
use crate::net::ZonedIp;
use crate::net::ip::parse_zoned;
use crate::net::resolver::name::absolute;

#[derive(Default)]
pub(super) struct Hosts {
    by_name: HashMap<String, Host>,
    by_addr: HashMap<ZonedIp, Vec<String>>,
}

#[derive(Clone)]
pub(super) struct Host {
    pub(super) canonical: String,
    pub(super) addrs: Vec<ZonedIp>,
}

impl Hosts {
    pub(super) fn host(&self, name: &str) -> Option<Host> {
        self.by_name.get(&key(name)).cloned()
    }

    pub(super) fn names(&self, addr: ZonedIp) -> Option<Vec<String>> {
        self.by_addr.get(&addr).cloned()
    }

    fn add(&mut self, addr: ZonedIp, name: &str, canonical: &str) {
        self.by_addr.entry(addr).or_default().push(absolute(name));
        let host = self.by_name.entry(key(name)).or_insert_with(|| Host {
            canonical: key(canonical),
            addrs: Vec::new(),
        });
        host.addrs.push(addr);
    }
}

impl ConfigFile for Hosts {
    fn parse(text: &str) -> Self {
        let mut hosts = Self::default();
        for mut words in lines_of_words(text) {
            if let Some(addr) = words.next().and_then(parse_zoned)
                && let Some(canonical) = words.next()
            {
                hosts.add(addr, canonical, canonical);
                words.for_each(|alias| hosts.add(addr, alias, canonical));
            }
        }
        hosts
    }
}

fn key(name: &str) -> String {
    absolute(&name.to_ascii_lowercase())
}
