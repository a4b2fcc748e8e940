//! Happy Eyeballs (RFC 8305): attempts on several addresses that overlap, a short delay apart.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{iter, mem};

use super::attempt::{Dial, Outcome};
use super::targets::Late;
use crate::context::Context;
use crate::net::resolver::Target;
use crate::runtime::{self, Builder};
use crate::sync::Chan;
use crate::{select, time};

/// The most sockets that one dial has open, however many addresses a name has.
const MAX_RACERS: usize = 16;

/// Starts an attempt on each of `targets`, when `delay` has passed since the last began or as soon
/// as one fails. Every socket but the winner's is closed by the time this returns.
///
/// If the `late` addresses arrive meanwhile, it takes them, and one of them starts next.
#[doc(alias = "dialParallel")]
pub(super) fn race(
    dial: Dial<'_>,
    targets: &[Target],
    late: &mut Option<Late<'_>>,
    delay: Duration,
) -> Outcome {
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
                    recv(late.as_ref().map(Late::done)) => {}
                }
                let mut targets = late.take().map(Late::targets).unwrap_or_default();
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
    let turns = iter::repeat_with(|| {
        let left = next.len();
        let target = next.next();
        mem::swap(&mut next, &mut other);
        Some((target?, left))
    });
    turns.flatten().take(count).collect()
}
