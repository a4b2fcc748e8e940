//! The DNS client as a source of answers.

use std::env;
use std::path::Path;

use domain::base::Rtype;

use super::DnsConfig;
use super::address_order::sort_addresses;
use super::hosts::{Aliases, Host, Hosts};
use super::message::{Data, Record, reverse_name};
use super::nsswitch::Order;
use super::resolv_conf::ResolvConf;
use super::search::{OnRecords, Search};
use super::watched::Watched;
use crate::context::Context;
use crate::net::resolver::partial::{LookupInParts, Report};
use crate::net::resolver::{Lookup, Mx, Ns, Srv};
use crate::net::{DnsError, Result, ZonedIp};
use crate::time;

pub(super) struct Client {
    config: DnsConfig,
    resolv_conf: Watched<ResolvConf>,
    hosts: Watched<Hosts>,
    order: Watched<Order>,
    aliases: Option<Watched<Aliases>>,
}

impl Client {
    pub(super) fn new(config: DnsConfig) -> Self {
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
            Order::FilesThenDns => in_files()?.map_or_else(in_dns, Ok),
            Order::DnsThenFiles => in_dns().or_else(|error| in_files()?.ok_or(error)),
            Order::FilesOnly => in_files()?.ok_or_else(|| DnsError::no_such_host(name).into()),
            Order::DnsOnly => in_dns(),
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
        on_records: Option<OnRecords<'_>>,
    ) -> Result<Vec<Record>> {
        let mut kinds = kinds.to_vec();
        kinds.retain(|&kind| !(file.no_aaaa && kind == Rtype::AAAA));
        let search = Search {
            config: &self.config,
            file,
            name,
            on_records,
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
            let Host { mut addrs, .. } = hosts.host(host)?;
            sort_addresses(&mut addrs);
            Some(addrs)
        };
        let in_dns = || {
            let file = self.resolv_conf.get(time::now())?;
            let on_records = report.map(|report| {
                let file = &file;
                move |records: &[Record]| report(best_first(file, records))
            });
            let on_records = on_records.as_ref().map(|f| f as _);
            let records = self.search_with(ctx, &file, host, kinds, on_records)?;
            Ok(best_first(&file, &records))
        };
        self.in_files_or_dns(host, in_files, in_dns)
    }
}

impl Lookup for Client {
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
            Data::Mx(mx) => Some(mx),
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
            Data::Srv(srv) => Some(srv),
            _ => None,
        });
        Ok((canonical, servers))
    }

    fn lookup_txt(&self, ctx: &Context, name: &str) -> Result<Vec<String>> {
        let records = self.search(ctx, name, &[Rtype::TXT])?;
        Ok(select(records, |data| match data {
            Data::Text(text) => Some(text),
            _ => None,
        }))
    }
}

impl LookupInParts for Client {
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

fn select<T>(records: Vec<Record>, convert: fn(Data) -> Option<T>) -> Vec<T> {
    let data = records.into_iter().map(|record| record.data);
    data.filter_map(convert).collect()
}

fn as_name(data: Data) -> Option<String> {
    match data {
        Data::Name(name) => Some(name),
        _ => None,
    }
}

/// The addresses among `records`. Where RFC 6724 has no preference, `sortlist` decides.
fn best_first(file: &ResolvConf, records: &[Record]) -> Vec<ZonedIp> {
    let addrs = records.iter().filter_map(|record| match record.data {
        Data::Address(ip) => Some(ZonedIp::from(ip)),
        _ => None,
    });
    let mut addrs: Vec<_> = addrs.collect();
    addrs.sort_by_key(|addr| file.sort_position(addr.ip));
    sort_addresses(&mut addrs);
    addrs
}
