//! The DNS client as a source of answers.

use std::time::Instant;

use hickory_proto::rr::RecordType::{A, AAAA, CNAME, MX, NS, PTR, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};

use super::DnsConfig;
use super::address_order::sort_addresses;
use super::hosts::{Host, Hosts};
use super::nsswitch::Order;
use super::resolv_conf::ResolvConf;
use super::search::Search;
use super::watched::Watched;
use crate::context::Context;
use crate::net::resolver::{Lookup, Mx, Ns, Srv};
use crate::net::{DnsError, Result, ZonedIp};

pub(super) struct Client {
    config: DnsConfig,
    resolv_conf: Watched<ResolvConf>,
    hosts: Watched<Hosts>,
    order: Watched<Order>,
}

impl Client {
    pub(super) fn new(config: DnsConfig) -> Self {
        Self {
            resolv_conf: Watched::new(&config.resolv_conf),
            hosts: Watched::new(&config.hosts),
            order: Watched::new(&config.nsswitch_conf),
            config,
        }
    }

    fn in_files_or_dns<T>(
        &self,
        name: &str,
        in_files: impl FnOnce(&Hosts) -> Option<T>,
        in_dns: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let now = Instant::now();
        let in_files = || self.hosts.get(now).map(|hosts| in_files(&hosts));
        match *self.order.get(now)? {
            Order::FilesThenDns => in_files()?.map_or_else(in_dns, Ok),
            Order::DnsThenFiles => in_dns().or_else(|error| in_files()?.ok_or(error)),
            Order::FilesOnly => in_files()?.ok_or_else(|| DnsError::no_such_host(name).into()),
            Order::DnsOnly => in_dns(),
        }
    }

    fn search(&self, ctx: &Context, name: &str, kinds: &[RecordType]) -> Result<Vec<Record>> {
        let search = Search {
            ctx,
            config: &self.config,
            file: self.resolv_conf.get(Instant::now())?,
            name,
        };
        Ok(search.run(kinds)?)
    }

    fn records<T>(
        &self,
        ctx: &Context,
        name: &str,
        kind: RecordType,
        convert: fn(&RData) -> Option<T>,
    ) -> Result<Vec<T>> {
        Ok(select(&self.search(ctx, name, &[kind])?, convert))
    }

    fn host(&self, ctx: &Context, name: &str, kinds: &[RecordType]) -> Result<Host> {
        let in_dns = || {
            let records = self.search(ctx, name, kinds)?;
            Ok(Host {
                canonical: canonical_name(&records),
                addrs: select(&records, |data| data.ip_addr().map(ZonedIp::from)),
            })
        };
        self.in_files_or_dns(name, |hosts| hosts.host(name), in_dns)
    }
}

impl Lookup for Client {
    fn lookup_ip(&self, ctx: &Context, network: &str, host: &str) -> Result<Vec<ZonedIp>> {
        let kinds: &[_] = match network {
            "ip4" => &[A],
            "ip6" => &[AAAA],
            _ => &[A, AAAA],
        };
        let mut addrs = self.host(ctx, host, kinds)?.addrs;
        sort_addresses(&mut addrs);
        Ok(addrs)
    }

    fn lookup_addr(&self, ctx: &Context, addr: ZonedIp) -> Result<Vec<String>> {
        let in_dns = || {
            let name = Name::from(addr.ip).to_ascii();
            self.records(ctx, &name, PTR, |data| match data {
                RData::PTR(ptr) => Some(ptr.to_ascii()),
                _ => None,
            })
        };
        self.in_files_or_dns(&addr.ip.to_string(), |hosts| hosts.names(addr), in_dns)
    }

    fn lookup_cname(&self, ctx: &Context, host: &str) -> Result<String> {
        // Addresses bring the whole chain. The third query finds an alias that leads to none.
        Ok(self.host(ctx, host, &[A, AAAA, CNAME])?.canonical)
    }

    fn lookup_mx(&self, ctx: &Context, name: &str) -> Result<Vec<Mx>> {
        self.records(ctx, name, MX, |data| match data {
            RData::MX(mx) => Some(Mx {
                host: mx.exchange.to_ascii(),
                pref: mx.preference,
            }),
            _ => None,
        })
    }

    fn lookup_ns(&self, ctx: &Context, name: &str) -> Result<Vec<Ns>> {
        self.records(ctx, name, NS, |data| match data {
            RData::NS(ns) => Some(Ns {
                host: ns.to_ascii(),
            }),
            _ => None,
        })
    }

    fn lookup_srv(&self, ctx: &Context, name: &str) -> Result<(String, Vec<Srv>)> {
        let records = self.search(ctx, name, &[SRV])?;
        let servers = select(&records, |data| match data {
            RData::SRV(srv) => Some(Srv {
                target: srv.target.to_ascii(),
                port: srv.port,
                priority: srv.priority,
                weight: srv.weight,
            }),
            _ => None,
        });
        Ok((canonical_name(&records), servers))
    }

    fn lookup_txt(&self, ctx: &Context, name: &str) -> Result<Vec<String>> {
        self.records(ctx, name, TXT, |data| match data {
            RData::TXT(txt) => Some(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned()),
            // hickory's name for a record with no data.
            RData::Update0(TXT) => Some(String::new()),
            _ => None,
        })
    }
}

fn select<T>(records: &[Record], convert: impl Fn(&RData) -> Option<T>) -> Vec<T> {
    records.iter().filter_map(|r| convert(&r.data)).collect()
}

/// The owner of the records that were asked for or, with nothing but aliases, the first target.
fn canonical_name(records: &[Record]) -> String {
    let owner = records
        .iter()
        .find(|r| matches!(r.record_type(), A | AAAA | SRV));
    let target = || {
        records.iter().find_map(|record| match &record.data {
            RData::CNAME(target) => Some(&target.0),
            _ => None,
        })
    };
    let name = owner.map(|record| &record.name).or_else(target);
    name.map(Name::to_ascii).unwrap_or_default()
}
