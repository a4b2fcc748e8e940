//! Merges identical lookups, and runs them apart from their callers.
//!
//! A flight belongs to none of its callers. It is open to newcomers from its start until it has
//! an outcome or its last caller has left, and in the second case it is cancelled.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use crate::context::{Cancel, Context};
use crate::net::error::check_context;
use crate::net::network::Family;
use crate::net::{Error, Result, ZonedIp};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{
    Builder, Ticket, WaitQueue, WaitReason, Waiter, maybe_yield, park, spawn_blocking,
};

/// What is asked about a name. Each has its own type of answer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Query {
    Ip(Family),
    IpForDial,
    Addr(ZonedIp),
    Cname,
    Mx,
    Ns,
    Srv,
    Txt,
}

type Question = (Query, String);
type AnyAnswer = Arc<dyn Any + Send + Sync>;

/// The open flights of one source.
pub(super) struct Flights {
    open: StaticMutex<HashMap<Question, OpenFlight>>,
    runner: Runner,
}

struct OpenFlight {
    flight: Arc<Flight>,
    callers: WaitQueue,
}

struct Flight {
    question: Question,
    ctx: Context,
    cancel: Cancel,
    /// Set before the caller that started the flight can leave it.
    job: OnceLock<JobId>,
    outcome: OnceLock<Result<AnyAnswer>>,
}

impl Flights {
    pub(super) fn new(runner: Runner) -> Arc<Self> {
        let open = StaticMutex::default();
        Arc::new(Self { open, runner })
    }

    /// Waits for the open flight for `question`, or starts one that calls `work` with its name. An
    /// enclosing `Context::run` ends the wait.
    pub(super) fn share(
        self: &Arc<Self>,
        question: &Question,
        work: impl FnOnce(&Context, &str) -> Result<AnyAnswer> + Send + 'static,
    ) -> Result<AnyAnswer> {
        maybe_yield();
        check_context()?;
        let (flight, ticket, is_first) = self.join(question);
        if is_first {
            let (flights, own) = (Arc::clone(self), Arc::clone(&flight));
            let job = move || {
                let (_, name) = &own.question;
                flights.finish(&own, run_source(&own.ctx, || work(&own.ctx, name)));
            };
            match self.runner.submit(Box::new(job)) {
                Ok(id) => _ = flight.job.set(id),
                Err(error) => self.finish(&flight, Err(error.into())),
            }
        }
        loop {
            if let Some(outcome) = flight.outcome.get() {
                return outcome.clone();
            }
            if let Err(error) = check_context() {
                self.leave(&flight, ticket);
                return Err(error);
            }
            park(WaitReason::Lookup);
        }
    }

    fn join(&self, question: &Question) -> (Arc<Flight>, Ticket, bool) {
        let values = Context::current().without_cancel();
        let mut flights = self.open.lock();
        let open = flights.entry(question.clone()).or_insert_with(|| {
            let (ctx, cancel) = values.with_cancel();
            let flight = Arc::new(Flight {
                question: question.clone(),
                ctx,
                cancel,
                job: OnceLock::new(),
                outcome: OnceLock::new(),
            });
            let callers = WaitQueue::new();
            OpenFlight { flight, callers }
        });
        let is_first = open.callers.is_empty();
        let ticket = open.callers.push(Waiter::current());
        (Arc::clone(&open.flight), ticket, is_first)
    }

    fn finish(&self, flight: &Arc<Flight>, outcome: Result<AnyAnswer>) {
        // Closed first, so that whoever has seen the outcome and asks again gets a fresh one.
        let closed = self.close_if(flight, |_| true);
        _ = flight.outcome.set(outcome);
        if let Some(mut open) = closed {
            while let Some(caller) = open.callers.pop() {
                caller.unpark();
            }
        }
    }

    fn leave(&self, flight: &Arc<Flight>, ticket: Ticket) {
        let was_last =
            |callers: &mut WaitQueue| callers.remove(ticket).is_some() && callers.is_empty();
        if self.close_if(flight, was_last).is_some() {
            if let Some(&id) = flight.job.get() {
                self.runner.withdraw(id);
            }
            flight.cancel.cancel();
        }
    }

    /// A later flight for the same question is left alone.
    fn close_if(
        &self,
        flight: &Arc<Flight>,
        condition: impl FnOnce(&mut WaitQueue) -> bool,
    ) -> Option<OpenFlight> {
        let mut flights = self.open.lock();
        let open = flights.get_mut(&flight.question)?;
        if !Arc::ptr_eq(&open.flight, flight) || !condition(&mut open.callers) {
            return None;
        }
        flights.remove(&flight.question)
    }
}

/// Calls a source under `ctx`, and turns its panic into an error.
pub(super) fn run_source<T>(ctx: &Context, call: impl FnOnce() -> Result<T>) -> Result<T> {
    // The panic hook has reported the payload.
    panic::catch_unwind(AssertUnwindSafe(|| ctx.run(call)))
        .unwrap_or_else(|_| Err(Error::other("the resolver panicked")))
}

/// Lookups that hang must not take all of the pool's threads.
const MAX_THREADS: usize = 128;

/// It must not panic.
type Job = Box<dyn FnOnce() + Send>;

/// Names a job that may still be waiting for a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct JobId(u64);

/// Carries out the lookups of one source.
pub(super) enum Runner {
    /// A goroutine for each, for a source that waits only through gonet.
    Goroutines,
    /// At most [`MAX_THREADS`] at a time, for a source that may block its thread.
    Threads(Arc<StaticMutex<JobQueue>>),
}

#[derive(Default)]
pub(super) struct JobQueue {
    waiting: BTreeMap<JobId, Job>,
    last_id: JobId,
    threads: usize,
}

impl Runner {
    pub(super) fn on_pool() -> Self {
        Self::Threads(Arc::default())
    }

    /// Starts or queues `job` without waiting.
    fn submit(&self, job: Job) -> io::Result<JobId> {
        let Self::Threads(shared) = self else {
            goroutine().go(job)?;
            return Ok(JobId::default());
        };
        let mut queue = shared.lock();
        if queue.threads < MAX_THREADS {
            let shared = Arc::clone(shared);
            match spawn_blocking(move || serve(&shared)) {
                Ok(()) => queue.threads += 1,
                Err(error) if queue.threads == 0 => return Err(error),
                // A thread that is already serving will come to it.
                Err(_) => {}
            }
        }
        queue.last_id.0 += 1;
        let id = queue.last_id;
        queue.waiting.insert(id, job);
        Ok(id)
    }

    /// Drops a job unless it has started.
    fn withdraw(&self, id: JobId) {
        if let Self::Threads(queue) = self {
            // It is dropped after the lock is released, since it holds a user's source.
            let _job = queue.lock().waiting.remove(&id);
        }
    }
}

pub(super) fn goroutine() -> Builder {
    Builder::new().name("lookup")
}

fn serve(shared: &StaticMutex<JobQueue>) {
    loop {
        let mut queue = shared.lock();
        let Some((_, job)) = queue.waiting.pop_first() else {
            queue.threads -= 1;
            return;
        };
        drop(queue);
        job();
    }
}
