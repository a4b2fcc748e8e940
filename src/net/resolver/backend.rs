//! A source of answers, with its runner and the questions that it is working on.

use std::hash::Hash;
use std::sync::Arc;

use super::flight::Flights;
use super::partial::{Found, LookupInParts};
use super::runner::Runner;
use super::{Lookup, Mx, Ns, Srv};
use crate::context::Context;
use crate::net::addr::{Family, Network};
use crate::net::{Cause, DnsError, Error, Result, ZonedIp};

pub(super) struct Backend {
    source: Arc<dyn Lookup>,
    /// The same source, if it can give a dial the addresses of one IP version early.
    in_parts: Option<Arc<dyn LookupInParts>>,
    runner: Runner,
    ip_for_dial: Flights<String, Found>,
    ip: Flights<(Family, String), Vec<ZonedIp>>,
    addr: Flights<ZonedIp, Vec<String>>,
    cname: Flights<String, String>,
    mx: Flights<String, Vec<Mx>>,
    ns: Flights<String, Vec<Ns>>,
    srv: Flights<String, (String, Vec<Srv>)>,
    txt: Flights<String, Vec<String>>,
}

impl Backend {
    pub(super) fn new(
        source: Arc<dyn Lookup>,
        in_parts: Option<Arc<dyn LookupInParts>>,
        runner: Runner,
    ) -> Arc<Self> {
        Arc::new(Self {
            source,
            in_parts,
            runner,
            ip_for_dial: Flights::default(),
            ip: Flights::default(),
            addr: Flights::default(),
            cname: Flights::default(),
            mx: Flights::default(),
            ns: Flights::default(),
            srv: Flights::default(),
            txt: Flights::default(),
        })
    }

    pub(super) fn ip(&self, ctx: &Context, family: Family, host: &str) -> Result<Vec<ZonedIp>> {
        let key = (family, host.to_owned());
        self.ask(ctx, host, &self.ip, key, |source, ctx, (family, host)| {
            source.lookup_ip(ctx, Network::Ip(*family).name(), host)
        })
    }

    pub(super) fn ip_for_dial(&self, ctx: &Context, family: Family, host: &str) -> Result<Found> {
        let Some(source) = self.in_parts.clone().filter(|_| family == Family::Any) else {
            return self.ip(ctx, family, host).map(Found::all);
        };
        let key = host.to_owned();
        self.ask(ctx, host, &self.ip_for_dial, key, |_, ctx, host| {
            Found::look_up(source, ctx, host)
        })
    }

    pub(super) fn addr(&self, ctx: &Context, addr: ZonedIp) -> Result<Vec<String>> {
        let name = addr.ip.to_string();
        self.ask(ctx, &name, &self.addr, addr, |source, ctx, addr| {
            source.lookup_addr(ctx, *addr)
        })
    }

    pub(super) fn cname(&self, ctx: &Context, host: &str) -> Result<String> {
        self.ask_by_name(ctx, host, &self.cname, Lookup::lookup_cname)
    }

    pub(super) fn mx(&self, ctx: &Context, name: &str) -> Result<Vec<Mx>> {
        self.ask_by_name(ctx, name, &self.mx, Lookup::lookup_mx)
    }

    pub(super) fn ns(&self, ctx: &Context, name: &str) -> Result<Vec<Ns>> {
        self.ask_by_name(ctx, name, &self.ns, Lookup::lookup_ns)
    }

    pub(super) fn srv(&self, ctx: &Context, name: &str) -> Result<(String, Vec<Srv>)> {
        self.ask_by_name(ctx, name, &self.srv, Lookup::lookup_srv)
    }

    pub(super) fn txt(&self, ctx: &Context, name: &str) -> Result<Vec<String>> {
        self.ask_by_name(ctx, name, &self.txt, Lookup::lookup_txt)
    }

    fn ask_by_name<T: Clone + Send + Sync + 'static>(
        &self,
        ctx: &Context,
        name: &str,
        flights: &Flights<String, T>,
        method: fn(&dyn Lookup, &Context, &str) -> Result<T>,
    ) -> Result<T> {
        let key = name.to_owned();
        self.ask(ctx, name, flights, key, move |source, ctx, name| {
            method(source, ctx, name)
        })
    }

    /// Whatever fails is reported as a [`DnsError`], about `name` unless it is one already.
    fn ask<K, T>(
        &self,
        ctx: &Context,
        name: &str,
        flights: &Flights<K, T>,
        key: K,
        method: impl FnOnce(&dyn Lookup, &Context, &K) -> Result<T> + Send + 'static,
    ) -> Result<T>
    where
        K: Clone + Eq + Hash + Send + 'static,
        T: Clone + Send + Sync + 'static,
    {
        if name.is_empty() {
            return Err(DnsError::no_such_host(name).into());
        }
        if name.contains('\0') {
            return Err(DnsError::new(name, Error::other("name contains a NUL byte")).into());
        }
        let source = Arc::clone(&self.source);
        let work = move |ctx: &Context, key: &K| method(&*source, ctx, key);
        let runner = &self.runner;
        // A resolver may outlive a simulation, and a simulated host may crash, so each host's
        // lookups are merged with no others.
        let owner = std::ptr::from_ref(flights).addr();
        let own = crate::runtime::sim::host_local(owner, Arc::<Flights<K, T>>::default);
        let (flights, runner) = own
            .as_deref()
            .map_or((flights, runner), |own| (own, &Runner::Goroutines));
        ctx.run(|| flights.share(runner, key, work))
            .map_err(|error| match error.cause() {
                Cause::Dns(_) => error,
                _ => DnsError::new(name, error).into(),
            })
    }
}
