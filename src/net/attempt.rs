//! One dial: the addresses that it tries, in turn or in a race, and the time that each gets.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use socket2::Protocol;

use super::convert::to_conn;
use super::fd::{NetFd, sys};
use super::network::{Family, Network};
use super::new_socket::{NewSocket, SocketOptions};
use super::target::{FoundSoFar, NO_SUITABLE_ADDRESS, PendingLookup, Target};
use super::{Addr, AddrError, Cause, DnsError, DynConn, Error, Result, UnixNetwork, ZonedIp};
use crate::context::Context;
use crate::runtime::{self, Builder, prepare_timers};
use crate::sync::Chan;
use crate::{select, time};

/// How often an address is dialled while the port that the kernel picks is of no use.
const PORT_TRIES: usize = 3;

/// The winning socket, or every attempt's error in the order of their starts.
type DialOutcome = std::result::Result<NetFd, Vec<Error>>;

/// What the attempts of one dial have in common. Its context is the one that the caller runs under.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dial<'a> {
    pub(super) options: &'a SocketOptions,
    /// The network as the caller spelled it.
    pub(super) name: &'a str,
    pub(super) network: Network,
    pub(super) protocol: Option<Protocol>,
    pub(super) local: &'a Addr,
    /// The dialer's own. The context's is left to the context, so that a caller who is told of a
    /// timeout finds the context done.
    pub(super) deadline: Option<Instant>,
}

impl Dial<'_> {
    /// Looks `address` up, and connects to one of the addresses that it stands for.
    pub(super) fn resolve_and_connect(
        self,
        lookup: impl FnOnce(&Context, Family, &str) -> Result<FoundSoFar>,
        address: &str,
        fallback_delay: Option<Duration>,
    ) -> Result<DynConn> {
        let (targets, late) = resolve_targets(self, lookup, address)
            .map_err(|error| error.with_op("dial", self.name, Addr::Nil, Addr::Nil))?;
        match self.try_all(fallback_delay, targets, late) {
            Ok(fd) => Ok(to_conn(fd, self.options.keep_alive)),
            Err(failures) => Err(self.summarize(failures)),
        }
    }

    /// Tries `targets`, and then those of `late` that have not been tried meanwhile.
    fn try_all(
        self,
        fallback_delay: Option<Duration>,
        mut targets: Vec<Target>,
        mut late: Option<LateTargets<'_>>,
    ) -> DialOutcome {
        let mut failures = Vec::new();
        while !targets.is_empty() {
            let has_rivals = targets.len() > 1 || late.is_some();
            let outcome = match (self.network, fallback_delay) {
                (Network::Tcp(_), Some(delay)) if has_rivals => {
                    race(self, &targets, &mut late, delay)
                }
                _ => self.in_turn(&targets, late.is_some()),
            };
            match outcome {
                Ok(fd) => return Ok(fd),
                Err(errors) => failures.extend(errors),
            }
            // If the dial has ended meanwhile, the wait fails at once and its error says so.
            let Some(late) = late.take() else { break };
            targets = late.wait().unwrap_or_else(|error| {
                failures.push(error.with_op("dial", self.name, Addr::Nil, Addr::Nil));
                Vec::new()
            });
        }
        Err(failures)
    }

    /// Tries each of `targets` when the one before has failed. If `more_may_come`, it leaves a share
    /// of the time for them.
    #[doc(alias = "dialSerial")]
    fn in_turn(self, targets: &[Target], more_may_come: bool) -> DialOutcome {
        let sharers = targets.len() + usize::from(more_may_come);
        let mut failures = Vec::new();
        for (tried, target) in targets.iter().enumerate() {
            match self.with_share(sharers - tried).connect(&target.addr) {
                Ok(fd) => return Ok(fd),
                Err(error) => failures.push(self.op_error(target, error)),
            }
            if self.check().is_err() {
                break;
            }
        }
        Err(failures)
    }

    /// The same dial, with only the time that is due to the first of so many `addresses`.
    fn with_share(self, addresses: usize) -> Self {
        let end = earlier(self.deadline, Context::current().deadline());
        let share = end.and_then(|end| end_of_share(time::now(), end, addresses));
        Self {
            deadline: share.or(self.deadline),
            ..self
        }
    }

    /// Calls `f` with a context that ends when the dial must.
    fn with_context<T>(self, f: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        if self.deadline.is_none() {
            return f(&Context::current());
        }
        prepare_timers()?;
        let (ctx, cancel) = Context::current().with_deadline(self.deadline);
        scopeguard::defer!(cancel.cancel());
        f(&ctx)
    }

    /// Fails once the dial is cancelled or out of time.
    fn check(self) -> Result<()> {
        match Context::current().err() {
            Some(ended) => Err(ended.into()),
            None if self.deadline.is_some_and(|end| end <= time::now()) => Err(Error::timeout()),
            None => Ok(()),
        }
    }

    /// Connects to one address, and returns a bare cause if it cannot.
    #[doc(alias = "dialSingle")]
    pub(super) fn connect(self, remote: &Addr) -> Result<NetFd> {
        let connect = |protocol| match self.network {
            Network::Tcp(_) if self.kernel_picks_port() => {
                from_any_port(|| self.connect_once(protocol, remote))
            }
            _ => self.connect_once(protocol, remote),
        };
        self.options
            .try_protocols(self.network, self.protocol, connect)
    }

    fn kernel_picks_port(self) -> bool {
        self.local
            .socket_addr()
            .is_none_or(|local| local.port() == 0)
    }

    fn connect_once(self, protocol: Option<Protocol>, remote: &Addr) -> Result<NetFd> {
        self.check()?;
        // A Unix datagram socket that has a name of its own is of use without a peer.
        let can_stand_alone =
            self.network == Network::Unix(UnixNetwork::Datagram) && is_given(self.local);
        if !is_given(remote) && !can_stand_alone {
            return Err(Cause::MissingAddress.into());
        }
        let mut socket = NewSocket::for_dial(self.network, protocol, self.local, remote)?;
        if let Network::Tcp(_) = self.network {
            self.options.prepare_tcp(&socket)?;
            if is_given(self.local) && self.kernel_picks_port() {
                // A port that `bind` picks is kept from every other socket, while one that
                // `connect` picks serves many peers. Without the option the dial still works.
                _ = socket.set_option(sys::set_bind_address_no_port);
            }
        }
        if let Some(hook) = &self.options.control {
            self.with_context(|ctx| socket.control(hook, ctx, remote))?;
            self.check()?;
        }
        if is_given(self.local) {
            socket.bind(self.local)?;
        }
        if is_given(remote) {
            socket.connect(remote, self.deadline)
        } else {
            socket.unconnected()
        }
    }

    fn op_error(self, target: &Target, error: Error) -> Error {
        error.with_op("dial", self.name, self.local.clone(), target.shown())
    }

    /// The error of the whole dial: that which ended it early, or else the first address's.
    fn summarize(self, failures: Vec<Error>) -> Error {
        let early_end = self.check().err();
        let is_early_end = |failure: &&Error| match &early_end {
            Some(end) if end.is_canceled() => failure.is_canceled(),
            Some(_) => failure.is_deadline_exceeded(),
            None => false,
        };
        let chief = failures.iter().find(is_early_end).unwrap_or(&failures[0]);
        chief.clone().with_attempts(failures)
    }
}

/// Dials with the default options and no resolver, as the DNS client does to reach its servers.
#[cfg(feature = "dns")]
pub(super) fn dial_literal(_: &Context, name: &str, address: &str) -> Result<DynConn> {
    runtime::maybe_yield();
    let (network, protocol) = Network::parse(name)?;
    let dial = Dial {
        options: &SocketOptions::default(),
        name,
        network,
        protocol,
        local: &Addr::Nil,
        deadline: None,
    };
    let no_names = |_: &_, _, host: &str| Err(DnsError::no_such_host(host).into());
    dial.resolve_and_connect(no_names, address, None)
}

/// Repeats a TCP `connect` for which the kernel picks the local port, if it picks one that it then
/// cannot use, or the very port being dialled, so that the socket connects to itself.
fn from_any_port(connect: impl Fn() -> Result<NetFd>) -> Result<NetFd> {
    let mut tries = 0;
    loop {
        let error = match connect() {
            Ok(fd) if fd.local_addr() == fd.remote_addr() => {
                // A reset leaves no `TIME_WAIT` behind to keep the real server from its port.
                fd.control("setsockopt", |socket| {
                    socket.set_linger(Some(Duration::ZERO))
                })?;
                // Nobody listens on a port that was free to be picked.
                Error::syscall("connect", io::Error::from_raw_os_error(libc::ECONNREFUSED))
            }
            Err(error) if error.raw_os_error() == Some(libc::EADDRNOTAVAIL) => error,
            settled => return settled,
        };
        tries += 1;
        if tries == PORT_TRIES {
            return Err(error);
        }
    }
}

fn is_given(addr: &Addr) -> bool {
    match addr {
        Addr::Nil => false,
        Addr::Unix(addr) => !addr.name.is_empty(),
        _ => true,
    }
}

/// The most sockets that one dial has open, however many addresses a name has.
const MAX_RACERS: usize = 16;

/// Happy Eyeballs (RFC 8305).
///
/// Starts an attempt on each of `targets`, when `delay` has passed since the last began or as soon
/// as one fails. Every socket but the winner's is closed by the time this returns.
///
/// If the `late` addresses arrive meanwhile, it takes them, and one of them starts next.
#[doc(alias = "dialParallel")]
fn race(
    dial: Dial<'_>,
    targets: &[Target],
    late: &mut Option<LateTargets<'_>>,
    delay: Duration,
) -> DialOutcome {
    runtime::prepare_timers().map_err(|error| vec![dial.op_error(&targets[0], error.into())])?;
    let mut waiting = alternate_families(targets.to_vec());
    let (ctx, cancel) = Context::current().with_cancel();
    // With room for all, no attempt waits to report. Late winners are dropped with the channel.
    let results = Chan::new(MAX_RACERS);
    let report = |place, target, result| drop(results.send((place, target, result)));

    runtime::scope(|scope| {
        scopeguard::defer!(cancel.cancel());
        let mut failures = Vec::new();
        let mut running = 0;
        loop {
            if running < MAX_RACERS
                && let Some((target, sharers)) = waiting.pop_front()
            {
                let (ctx, place, own) = (&ctx, failures.len() + running, target.clone());
                let racer = move || {
                    let attempt = || ctx.run(|| dial.with_share(sharers).connect(&own.addr));
                    let result = panic::catch_unwind(AssertUnwindSafe(attempt));
                    report(place, own, result);
                };
                if let Err(error) = Builder::new().go_scoped(scope, racer) {
                    report(place, target, Ok(Err(error.into())));
                }
                running += 1;
            }
            if running == 0 {
                failures.sort_by_key(|&(place, _)| place);
                return Err(failures.into_iter().map(|(_, error)| error).collect());
            }
            let next_start = time::after(delay);
            let reported = loop {
                let has_next = running < MAX_RACERS && !waiting.is_empty();
                select! {
                    recv(results) -> reported => break reported,
                    recv(has_next.then_some(&next_start)) => break None,
                    recv(late.as_ref().map(LateTargets::done)) => {}
                }
                let mut targets = late.take().map(LateTargets::targets).unwrap_or_default();
                targets.extend(waiting.into_iter().map(|(target, _)| target));
                waiting = alternate_families(targets);
            };
            match reported {
                None => {}
                Some((_, _, Ok(Ok(fd)))) => return Ok(fd),
                Some((_, _, Err(payload))) => panic::resume_unwind(payload),
                Some((place, target, Ok(Err(error)))) => {
                    failures.push((place, dial.op_error(&target, error)));
                    running -= 1;
                    if dial.check().is_err() {
                        waiting.clear();
                    }
                }
            }
        }
    })
}

/// The order of the starts: IPv4 and IPv6 by turns, beginning with the first target.
///
/// Each comes with the number of its family that are left, itself included. As in Go, each family
/// shares out the whole of the dial's time.
fn alternate_families(targets: Vec<Target>) -> VecDeque<(Target, usize)> {
    let (count, first) = (targets.len(), targets.first().map(|t| t.addr.is_ipv6()));
    let is_primary = |target: &Target| Some(target.addr.is_ipv6()) == first;
    let (primaries, fallbacks): (Vec<_>, Vec<_>) = targets.into_iter().partition(is_primary);
    let (mut next, mut other) = (primaries.into_iter(), fallbacks.into_iter());
    let mut order = VecDeque::new();
    while order.len() < count {
        let left = next.len();
        if let Some(target) = next.next() {
            order.push_back((target, left));
        }
        mem::swap(&mut next, &mut other);
    }
    order
}

/// The addresses of `address` that the local address can reach, which are at least one, and the
/// lookup if it may yet find more.
fn resolve_targets<'a>(
    dial: Dial<'a>,
    lookup: impl FnOnce(&Context, Family, &str) -> Result<FoundSoFar>,
    address: &'a str,
) -> Result<(Vec<Target>, Option<LateTargets<'a>>)> {
    if address.is_empty() {
        return Err(Cause::MissingAddress.into());
    }
    let mut late = None;
    let targets = reachable(dial, address, |family, host| {
        let found = dial.with_context(|ctx| lookup(ctx, family, host))?;
        late = found.pending.map(|lookup| LateTargets {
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
struct LateTargets<'a> {
    dial: Dial<'a>,
    address: &'a str,
    host: String,
    early: Vec<ZonedIp>,
    lookup: Arc<PendingLookup>,
}

impl LateTargets<'_> {
    /// Is closed when the lookup has ended.
    fn done(&self) -> &Chan<()> {
        &self.lookup.done
    }

    /// What the lookup added, once it is [`done`](Self::done).
    fn targets(self) -> Vec<Target> {
        let mut addrs = self.lookup.outcome().unwrap_or_default();
        addrs.retain(|addr| !self.early.contains(&addr.unmapped()));
        // The address was read once before, so this fails only if none of these is of use.
        reachable(self.dial, self.address, |_, _| Ok(addrs)).unwrap_or_default()
    }

    /// Waits for [`targets`](Self::targets), and fails only if the dial ends first.
    fn wait(self) -> Result<Vec<Target>> {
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

/// No attempt gets less while there is this much left, even if later ones then get none.
const LEAST_SHARE: Duration = Duration::from_secs(2);

/// The earlier of two deadlines, where `None` is never.
pub(super) fn earlier(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// When an attempt that starts `now`, as the first of `addresses`, must make way for the others.
/// `None` if it may run until `deadline`.
#[doc(alias = "partialDeadline")]
fn end_of_share(now: Instant, deadline: Instant, addresses: usize) -> Option<Instant> {
    let left = deadline.saturating_duration_since(now);
    let share = left
        .checked_div(addresses.try_into().unwrap_or(u32::MAX))?
        .max(LEAST_SHARE);
    (share < left).then(|| now + share)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(millis_left: u64, addresses: usize) -> Option<u128> {
        let now = Instant::now();
        let end = end_of_share(now, now + Duration::from_millis(millis_left), addresses)?;
        Some((end - now).as_millis())
    }

    #[test]
    fn addresses_get_equal_shares_of_what_is_left() {
        assert_eq!(share(12_000, 2), Some(6_000));
        assert_eq!(share(12_000, 3), Some(4_000));
    }

    #[test]
    fn a_share_is_at_least_two_seconds() {
        assert_eq!(share(12_000, 100), Some(2_000));
        assert_eq!(share(2_001, usize::MAX), Some(2_000));
    }

    #[test]
    fn the_last_address_and_a_short_budget_run_to_the_deadline() {
        assert_eq!(share(12_000, 1), None);
        assert_eq!(share(2_000, 5), None);
        assert_eq!(share(0, 5), None);
    }
}
