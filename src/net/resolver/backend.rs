//! Asking a source, for a whole answer or for as much as a dial needs to begin.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::flight::{Flights, Query, Runner, goroutine, run_source};
use super::source::Lookup;
use crate::context::Context;
use crate::net::network::{Family, Network};
use crate::net::target::{FoundSoFar, PendingLookup};
use crate::net::{Cause, DnsError, Error, Result, ZonedIp};
use crate::runtime::{prepare_timers, sim};
use crate::sync::Chan;
use crate::{select, time};

pub(super) struct Backend {
    source: Arc<dyn Lookup>,
    /// The same source, if it can give a dial the addresses of one IP version early.
    in_parts: Option<Arc<dyn LookupInParts>>,
    flights: Arc<Flights>,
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
            flights: Flights::new(runner),
        })
    }

    pub(super) fn ip(&self, ctx: &Context, family: Family, host: &str) -> Result<Vec<ZonedIp>> {
        self.ask(ctx, Query::Ip(family), host, move |source, ctx, host| {
            source.lookup_ip(ctx, Network::Ip(family).name(), host)
        })
    }

    pub(super) fn ip_for_dial(
        &self,
        ctx: &Context,
        family: Family,
        host: &str,
    ) -> Result<FoundSoFar> {
        let Some(source) = self.in_parts.clone().filter(|_| family == Family::Any) else {
            return self.ip(ctx, family, host).map(FoundSoFar::all);
        };
        self.ask(ctx, Query::IpForDial, host, |_, ctx, host| {
            look_up_in_parts(source, ctx, host)
        })
    }

    /// Has `method` answer `query` about `name`, unless the same question is being answered now.
    /// Whatever fails is reported as a [`DnsError`], about `name` unless it is one already.
    pub(super) fn ask<T: Any + Clone + Send + Sync>(
        &self,
        ctx: &Context,
        query: Query,
        name: &str,
        method: impl FnOnce(&(dyn Lookup + 'static), &Context, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if name.is_empty() {
            return Err(DnsError::no_such_host(name).into());
        }
        if name.contains('\0') {
            return Err(DnsError::new(name, Error::other("name contains a NUL byte")).into());
        }
        let source = Arc::clone(&self.source);
        let work = move |ctx: &Context, name: &str| Ok(Arc::new(method(&*source, ctx, name)?) as _);
        // A resolver may outlive a simulation, and a simulated host may crash, so each host's
        // lookups are merged with no others.
        let owner = Arc::as_ptr(&self.flights).addr();
        let own = sim::host_local(owner, || Flights::new(Runner::Goroutines));
        let flights = own.as_ref().unwrap_or(&self.flights);
        match ctx.run(|| flights.share(&(query, name.to_owned()), work)) {
            Ok(answer) => Ok(T::clone(
                answer
                    .downcast_ref()
                    .expect("a query has one type of answer"),
            )),
            Err(error) if matches!(error.cause(), Cause::Dns(_)) => Err(error),
            Err(error) => Err(DnsError::new(name, error).into()),
        }
    }
}

/// How long the addresses of one IP version wait for those of the other.
pub(super) const RESOLUTION_DELAY: Duration = Duration::from_millis(50);

/// Takes the addresses of one IP version, which are at least one, best first.
pub(super) type Report<'a> = &'a (dyn Fn(Vec<ZonedIp>) + Sync);

/// A source that learns the addresses of each IP version separately, and waits only through gonet.
/// A dial goes ahead with one version while the other is being looked up (RFC 8305, section 3).
pub(super) trait LookupInParts: Send + Sync + 'static {
    /// Returns all the addresses of `host`. It may `report` some of them before that.
    fn lookup_in_parts(
        &self,
        ctx: &Context,
        host: &str,
        report: Report<'_>,
    ) -> Result<Vec<ZonedIp>>;
}

/// Waits for all the addresses of `host`, or for [`RESOLUTION_DELAY`] after the first.
fn look_up_in_parts(
    source: Arc<dyn LookupInParts>,
    ctx: &Context,
    host: &str,
) -> Result<FoundSoFar> {
    prepare_timers()?;
    let (lookup_ctx, cancel) = ctx.without_cancel().with_cancel();
    let first_part = Chan::new(1);
    let pending = PendingLookup {
        done: Chan::new(0),
        outcome: Arc::default(),
        cancel,
    };
    let (done, outcome) = (pending.done.clone(), Arc::clone(&pending.outcome));
    let (host, parts) = (host.to_owned(), first_part.clone());
    goroutine().go(move || {
        let report = |addrs| drop(parts.try_send(addrs));
        let look_up = || source.lookup_in_parts(&lookup_ctx, &host, &report);
        _ = outcome.set(run_source(&lookup_ctx, look_up));
        done.close();
    })?;

    let (mut part, mut delay) = (None, None);
    loop {
        let first_part = part.is_none().then_some(&first_part);
        let arrived = select! {
            recv(pending.done) => return pending.outcome().map(FoundSoFar::all),
            recv(ctx.done()) => return Err(ctx.err().expect("it is done").into()),
            recv(first_part) -> addrs => addrs,
            recv(delay) => break,
        };
        (part, delay) = (arrived, Some(time::after(RESOLUTION_DELAY)));
    }
    Ok(FoundSoFar {
        addrs: part.unwrap_or_default(),
        pending: Some(Arc::new(pending)),
    })
}
