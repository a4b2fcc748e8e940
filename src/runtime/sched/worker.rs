//! The part of a worker that other threads see, and starting the workers.
//!
//! The counters are statistics that order nothing, so they are `Relaxed` unless they say otherwise.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::{fmt, io};

use once_cell::sync::OnceCell;

use super::inbox::{Contents, Inbox};
use super::mail::{Mail, Unstarted};
use super::seat::SeatNumber;
use super::{monitor, run_loop};
use crate::runtime::config::Settings;
use crate::runtime::goroutine::{Goroutine, Identity};
use crate::runtime::netpoll::Poller;
use crate::runtime::os;
use crate::runtime::primitives::{CacheLine, StaticMutex};
use crate::runtime::stack;
use crate::runtime::standby::Standby;

const NOBODY: SeatNumber = SeatNumber::MAX;

/// What a worker writes on every switch, for the monitor to read.
#[derive(Default)]
struct Pulse {
    turns: AtomicU64,
    running: AtomicU32,
    has_ready: AtomicBool,
}

pub(in crate::runtime) struct Worker {
    pub(in crate::runtime) index: usize,
    pub(in crate::runtime) poller: Poller,
    pub(super) inbox: CacheLine<Inbox<Mail>>,
    /// Its goroutines' records, by seat number.
    pub(super) seats: StaticMutex<Vec<&'static Goroutine>>,
    /// Goroutines sent here, less those moved away. It changes only under the inbox's lock.
    arrived: CacheLine<AtomicU64>,
    finished: CacheLine<AtomicU64>,
    /// Set by the monitor while one goroutine keeps the worker to itself.
    pub(super) stalled: AtomicBool,
    pulse: CacheLine<Pulse>,
}

impl Worker {
    pub(super) fn new(index: usize) -> io::Result<Self> {
        Ok(Self {
            index,
            poller: Poller::new()?,
            inbox: CacheLine(Inbox::new()),
            seats: StaticMutex::default(),
            arrived: CacheLine::default(),
            finished: CacheLine::default(),
            stalled: AtomicBool::new(false),
            pulse: CacheLine(Pulse {
                running: AtomicU32::new(NOBODY),
                ..Pulse::default()
            }),
        })
    }

    #[inline]
    pub(super) fn post(&self, add: impl FnOnce(&mut Mail)) {
        if self.inbox.post(add) {
            self.poller.wake();
        }
    }

    #[inline]
    pub(super) fn place(&self, goroutine: Unstarted) {
        self.admit(1, |mail| mail.placed.push_back(goroutine));
    }

    pub(super) fn place_lot(&self, lot: impl ExactSizeIterator<Item = Unstarted>) {
        self.admit(lot.len(), |mail| mail.placed.extend(lot));
    }

    #[inline]
    pub(super) fn hold(&self, goroutine: Unstarted) {
        self.admit(1, |mail| mail.held.push_back(goroutine));
    }

    #[inline]
    fn admit(&self, count: usize, push: impl FnOnce(&mut Mail)) {
        self.post(|mail| {
            let arrived = self.arrived.load(Relaxed) + count as u64;
            self.arrived.store(arrived, Relaxed);
            push(mail);
        });
    }

    /// Takes away the unstarted goroutines that `pick` removes from the mail.
    pub(super) fn withdraw(
        &self,
        pick: impl FnOnce(&mut Mail) -> VecDeque<Unstarted>,
    ) -> VecDeque<Unstarted> {
        self.inbox.inspect(|mail| {
            let picked = pick(mail);
            let left = self.arrived.load(Relaxed) - picked.len() as u64;
            self.arrived.store(left, Relaxed);
            picked
        })
    }

    /// How many live goroutines it has, started or not.
    #[inline]
    pub(in crate::runtime) fn load(&self) -> usize {
        let finished = self.finished();
        self.arrived.load(Relaxed).saturating_sub(finished) as usize
    }

    #[inline]
    pub(super) fn finished(&self) -> u64 {
        // Acquire pairs with `count_finished`: whoever sees a finish also sees its spawn.
        self.finished.load(Acquire)
    }

    /// Only the worker itself calls this and the three that follow, so they need no swaps.
    #[inline]
    pub(super) fn count_finished(&self) {
        self.finished
            .store(self.finished.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub(super) fn begin_turn(&self, seat: SeatNumber) {
        self.pulse
            .turns
            .store(self.pulse.turns.load(Relaxed) + 1, Relaxed);
        self.pulse.running.store(seat, Relaxed);
    }

    #[inline]
    pub(super) fn end_turn(&self) {
        self.pulse.running.store(NOBODY, Relaxed);
    }

    #[inline]
    pub(super) fn set_has_ready(&self, has_ready: bool) {
        self.pulse.has_ready.store(has_ready, Relaxed);
    }

    /// How many times it has switched to a goroutine.
    pub(super) fn turns(&self) -> u64 {
        self.pulse.turns.load(Relaxed)
    }

    pub(in crate::runtime) fn running(&self) -> Option<Identity> {
        let seat = self.pulse.running.load(Relaxed) as usize;
        self.seats.lock().get(seat)?.identity()
    }

    /// Whether some goroutine could run here, if the one that is running let it.
    pub(super) fn keeps_others_waiting(&self) -> bool {
        // The mail and the events of a goroutine that is alone can only be its own.
        self.load() > 1
            && (self.pulse.has_ready.load(Relaxed)
                || !self.inbox.inspect(|mail| mail.is_empty())
                || self.poller.has_events())
    }

    /// The records of its started goroutines, among vacant ones.
    pub(in crate::runtime) fn records(&self) -> Vec<&'static Goroutine> {
        self.seats.lock().clone()
    }

    pub(in crate::runtime) fn unstarted_goroutines(&self) -> Vec<Identity> {
        self.inbox
            .inspect(|mail| mail.unstarted().map(|g| g.identity.clone()).collect())
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "worker {}", self.index)
    }
}

/// All the workers. They run until the process ends.
pub(in crate::runtime) struct Workers {
    pub(super) all: &'static [Worker],
    pub(super) default_stacks: &'static stack::Pool,
}

static WORKERS: OnceCell<Workers> = OnceCell::new();

impl Workers {
    /// The workers, or none if no goroutine has needed them yet.
    pub(in crate::runtime) fn started() -> &'static [Worker] {
        WORKERS.get().map_or(&[], |workers| workers.all)
    }

    /// Starts the workers if need be. A failure leaves nothing behind, so it can be tried again.
    #[inline]
    pub(super) fn get(settings: &'static Settings) -> io::Result<&'static Self> {
        WORKERS.get_or_try_init(|| {
            Self::start(settings).map_err(|error| os::explain("cannot start the workers", &error))
        })
    }

    fn start(settings: &'static Settings) -> io::Result<Self> {
        let all = (0..settings.workers)
            .map(Worker::new)
            .collect::<io::Result<Vec<_>>>()?;
        let threads = (0..settings.workers)
            .map(|index| Standby::spawn(format!("gonet-worker-{index}")))
            .collect::<io::Result<Vec<_>>>()?;
        let monitor = Standby::spawn("gonet-monitor".into())?;

        let all = &*all.leak();
        let default_stacks = stack::Pool::of_size(settings.stack_size);
        for (thread, worker) in threads.into_iter().zip(all) {
            thread.run(move || run_loop::run(worker, default_stacks, settings));
        }
        monitor.run(move || monitor::run(all, settings));
        Ok(Self {
            all,
            default_stacks,
        })
    }
}
