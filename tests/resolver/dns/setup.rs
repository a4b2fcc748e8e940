//! Resolvers that read none of the machine's files and reach none of its servers.

use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;

use gonet::net::{self, DnsConfig, Resolver};
use tempfile::TempDir;

use crate::common::LATE;
use crate::fixtures::background;
use crate::server::Server;

/// A stand-in for `/etc`.
pub(crate) struct Etc(TempDir);

impl Etc {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Leaves the servers to `resolv.conf`, so the caller must set a dial function.
    pub(crate) fn files_only(&self) -> DnsConfig {
        DnsConfig::new()
            .hosts(self.path("hosts"))
            .resolv_conf(self.path("resolv.conf"))
            .nsswitch_conf(self.path("nsswitch.conf"))
    }

    /// The timeout is so long that load cannot cause a retry.
    pub(crate) fn asking(&self, servers: &[&Server]) -> DnsConfig {
        let addrs = servers.iter().map(|server| server.addr);
        self.files_only().name_servers(addrs).timeout(LATE)
    }
}

/// With no files at all.
pub(crate) fn asking(servers: &[&Server]) -> DnsConfig {
    Etc::new().asking(servers)
}

/// A lookup that takes one query for each name and try.
pub(crate) fn lookup_v4(resolver: &Resolver, host: &str) -> net::Result<Vec<IpAddr>> {
    resolver.lookup_ip(&background(), "ip4", host)
}
