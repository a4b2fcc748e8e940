//! The addresses that a dial tries, some of which may be found after it has begun.

use std::sync::Arc;

use super::attempt::Dial;
use crate::net::addr::Family;
use crate::net::resolver::{NO_SUITABLE_ADDRESS, Pending, Target};
use crate::net::{AddrError, Cause, DnsError, Resolver, Result, ZonedIp};
use crate::select;
use crate::sync::Chan;

/// The addresses of `address` that the local address can reach, which are at least one, and the
/// lookup if it may yet find more.
pub(super) fn resolve<'a>(
    dial: Dial<'a>,
    resolver: Option<&Resolver>,
    address: &'a str,
) -> Result<(Vec<Target>, Option<Late<'a>>)> {
    if address.is_empty() {
        return Err(Cause::MissingAddress.into());
    }
    let mut late = None;
    let targets = reachable(dial, address, |family, host| {
        let resolver = resolver.cloned().unwrap_or_default();
        let found = dial.with_context(|ctx| resolver.resolve_for_dial(ctx, family, host))?;
        late = found.pending.map(|lookup| Late {
            dial,
            address,
            host: host.to_owned(),
            early: found.addrs.clone(),
            lookup,
        });
        Ok(found.addrs)
    });
    match (targets, late) {
        // The first addresses are not of the local address's IP version.
        (Err(error), Some(late)) if dial.local.inet().is_some() => match late.wait()? {
            targets if targets.is_empty() => Err(error),
            targets => Ok((targets, None)),
        },
        (targets, late) => Ok((targets?, late)),
    }
}

/// The addresses of the second IP version, for which the dial did not wait.
pub(super) struct Late<'a> {
    dial: Dial<'a>,
    address: &'a str,
    host: String,
    early: Vec<ZonedIp>,
    lookup: Arc<Pending>,
}

impl Late<'_> {
    /// Is closed when the lookup has ended.
    pub(super) fn done(&self) -> &Chan<()> {
        self.lookup.done()
    }

    /// What the lookup added, once it is [`done`](Self::done).
    pub(super) fn targets(self) -> Vec<Target> {
        let mut addrs = self.lookup.outcome().unwrap_or_default();
        addrs.retain(|addr| !self.early.contains(&addr.unmapped()));
        // The address was read once before, so this fails only if none of these is of use.
        reachable(self.dial, self.address, |_, _| Ok(addrs)).unwrap_or_default()
    }

    /// Waits for [`targets`](Self::targets), and fails only if the dial ends first.
    pub(super) fn wait(self) -> Result<Vec<Target>> {
        let waited = self.dial.with_context(|ctx| {
            select! {
                recv(self.done()) => Ok(()),
                recv(ctx.done()) => Err(ctx.err().expect("it is done").into()),
            }
        });
        waited.map_err(|error| DnsError::new(&self.host, error))?;
        Ok(self.targets())
    }
}

fn reachable(
    dial: Dial<'_>,
    address: &str,
    lookup: impl FnOnce(Family, &str) -> Result<Vec<ZonedIp>>,
) -> Result<Vec<Target>> {
    let mut targets = Target::resolve(dial.network, address, lookup)?;
    let Some(local) = dial.local.non_nil() else {
        return Ok(targets);
    };
    if local.network() != targets[0].addr.network() {
        return Err(AddrError::new("mismatched local address type", local).into());
    }
    targets.retain(|Target { addr, .. }| {
        local.is_unspecified() || addr.is_unspecified() || local.is_ipv6() == addr.is_ipv6()
    });
    if targets.is_empty() {
        return Err(AddrError::new(NO_SUITABLE_ADDRESS, local).into());
    }
    Ok(targets)
}
