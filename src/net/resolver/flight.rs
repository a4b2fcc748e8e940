//! Merges identical lookups.
//!
//! A flight belongs to none of its callers. It is open to newcomers from its start until it has
//! an outcome or its last caller has left, and in the second case it is cancelled.

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use super::runner::{JobId, Runner};
use crate::context::{Cancel, Context};
use crate::net::{Error, Result};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{Ticket, WaitQueue, WaitReason, Waiter, interrupted, maybe_yield, park};

/// The open flights for questions `K` with answers `T`.
pub(super) struct Flights<K, T>(Arc<StaticMutex<HashMap<K, Open<T>>>>);

struct Open<T> {
    flight: Arc<Flight<T>>,
    callers: WaitQueue,
}

struct Flight<T> {
    ctx: Context,
    cancel: Cancel,
    /// Set before the caller that started the flight can leave it.
    job: OnceLock<JobId>,
    outcome: OnceLock<Result<T>>,
}

impl<K, T> Default for Flights<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, T> Flights<K, T>
where
    K: Clone + Eq + Hash + Send + 'static,
    T: Clone + Send + Sync + 'static,
{
    /// Waits for the open flight for `key`, or starts one that calls `work`. An enclosing
    /// `Context::run` ends the wait.
    pub(super) fn share(
        &self,
        runner: &Runner,
        key: K,
        work: impl FnOnce(&Context, &K) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        maybe_yield();
        if let Some(interrupt) = interrupted() {
            return Err(Error::interrupted(interrupt));
        }
        let (flight, ticket, is_first) = self.join(&key);
        if is_first {
            self.start(runner, &key, &flight, work);
        }
        loop {
            if let Some(outcome) = flight.outcome.get() {
                return outcome.clone();
            }
            if let Some(interrupt) = interrupted() {
                self.leave(runner, &key, &flight, ticket);
                return Err(Error::interrupted(interrupt));
            }
            park(WaitReason::Lookup);
        }
    }

    fn join(&self, key: &K) -> (Arc<Flight<T>>, Ticket, bool) {
        let values = Context::current().without_cancel();
        let mut flights = self.0.lock();
        let open = flights.entry(key.clone());
        let open = open.or_insert_with(|| Open::new(&values));
        let is_first = open.callers.is_empty();
        let ticket = open.callers.push(Waiter::current());
        (Arc::clone(&open.flight), ticket, is_first)
    }

    fn start(
        &self,
        runner: &Runner,
        key: &K,
        flight: &Arc<Flight<T>>,
        work: impl FnOnce(&Context, &K) -> Result<T> + Send + 'static,
    ) {
        let job = {
            let (flights, key, flight) = (Self(self.0.clone()), key.clone(), flight.clone());
            move || {
                let outcome = run_source(&flight.ctx, || work(&flight.ctx, &key));
                flights.finish(&key, &flight, outcome);
            }
        };
        match runner.submit(Box::new(job)) {
            Ok(id) => _ = flight.job.set(id),
            Err(error) => self.finish(key, flight, Err(error.into())),
        }
    }

    fn finish(&self, key: &K, flight: &Arc<Flight<T>>, outcome: Result<T>) {
        // Closed first, so that whoever has seen the outcome and asks again gets a fresh one.
        let closed = self.close_if(key, flight, |_| true);
        _ = flight.outcome.set(outcome);
        if let Some(mut open) = closed {
            open.callers.take().for_each(|caller| caller.unpark());
        }
    }

    fn leave(&self, runner: &Runner, key: &K, flight: &Arc<Flight<T>>, ticket: Ticket) {
        let was_last =
            |callers: &mut WaitQueue| callers.remove(ticket).is_some() && callers.is_empty();
        if self.close_if(key, flight, was_last).is_some() {
            if let Some(&id) = flight.job.get() {
                runner.withdraw(id);
            }
            flight.cancel.cancel();
        }
    }

    /// A later flight for the same key is left alone.
    fn close_if(
        &self,
        key: &K,
        flight: &Arc<Flight<T>>,
        condition: impl FnOnce(&mut WaitQueue) -> bool,
    ) -> Option<Open<T>> {
        let mut flights = self.0.lock();
        let open = flights.get_mut(key)?;
        (Arc::ptr_eq(&open.flight, flight) && condition(&mut open.callers))
            .then(|| flights.remove(key))?
    }
}

impl<T> Open<T> {
    fn new(values: &Context) -> Self {
        let (ctx, cancel) = values.with_cancel();
        Self {
            flight: Arc::new(Flight {
                ctx,
                cancel,
                job: OnceLock::new(),
                outcome: OnceLock::new(),
            }),
            callers: WaitQueue::new(),
        }
    }
}

/// Calls a source under `ctx`, and turns its panic into an error.
pub(super) fn run_source<T>(ctx: &Context, call: impl FnOnce() -> Result<T>) -> Result<T> {
    // The panic hook has reported the payload.
    panic::catch_unwind(AssertUnwindSafe(|| ctx.run(call)))
        .unwrap_or_else(|_| Err(Error::other("the resolver panicked")))
}
