//! The part of a worker that other threads see, and starting the workers.
//!
//! The counters are statistics that order nothing, so they are `Relaxed` unless they say otherwise.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::{fmt, io};

use once_cell::sync::OnceCell;
use slab::Slab;

use super::inbox::{Inbox, Mail};
use super::seat::SeatNumber;
use super::{monitor, run_loop};
use crate::runtime::config::Settings;
use crate::runtime::goroutine::{Goroutine, Identity};
use crate::runtime::netpoll::Poller;
use crate::runtime::os;
use crate::runtime::packet::Run;
use crate::runtime::primitives::{CacheLine, StaticMutex};
use crate::runtime::stack::{self, Claim};
use crate::runtime::standby::Standby;

const NOBODY: SeatNumber = SeatNumber::MAX;

/// A goroutine that has not started, and so can still move to another worker.
pub(super) struct Unstarted {
    pub(super) identity: Identity,
    pub(super) body: Arc<dyn Run>,
    pub(super) stack: Claim,
    /// The parent, if this counts among its near children.
    pub(super) near: Option<Arc<Goroutine>>,
}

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
    pub(super) inbox: CacheLine<Inbox<Unstarted>>,
    /// Its started goroutines, by seat number.
    pub(super) seats: CacheLine<StaticMutex<Slab<Arc<Goroutine>>>>,
    /// Goroutines placed here, less those moved away before they started.
    pub(super) placed: CacheLine<AtomicU64>,
    finished: CacheLine<AtomicU64>,
    /// Set by the monitor while one goroutine keeps the worker to itself.
    pub(super) stalled: AtomicBool,
    pulse: CacheLine<Pulse>,
}

impl Worker {
    fn new(index: usize) -> io::Result<Self> {
        Ok(Self {
            index,
            poller: Poller::new()?,
            inbox: CacheLine(Inbox::new()),
            seats: CacheLine::default(),
            placed: CacheLine::default(),
            finished: CacheLine::default(),
            stalled: AtomicBool::new(false),
            pulse: CacheLine(Pulse {
                running: AtomicU32::new(NOBODY),
                ..Pulse::default()
            }),
        })
    }

    #[inline]
    pub(super) fn post(&self, add: impl FnOnce(&mut Mail<Unstarted>)) {
        if self.inbox.post(add) {
            self.poller.wake();
        }
    }

    #[inline]
    pub(super) fn place(&self, goroutine: Unstarted) {
        self.placed.fetch_add(1, Relaxed);
        self.post(|mail| mail.unstarted.push_back(goroutine));
    }

    /// How many live goroutines it has, started or not.
    #[inline]
    pub(in crate::runtime) fn load(&self) -> usize {
        let finished = self.finished();
        self.placed.load(Relaxed).saturating_sub(finished) as usize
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

    pub(in crate::runtime) fn running(&self) -> Option<Arc<Goroutine>> {
        self.seats
            .lock()
            .get(self.pulse.running.load(Relaxed) as usize)
            .cloned()
    }

    /// Whether some goroutine could run here, if the one that is running let it.
    pub(super) fn keeps_others_waiting(&self) -> bool {
        self.pulse.has_ready.load(Relaxed)
            || self
                .inbox
                .inspect(|mail| !mail.woken.is_empty() || !mail.unstarted.is_empty())
            || (self.load() > 1 && self.poller.has_events())
    }

    pub(in crate::runtime) fn started_goroutines(&self) -> Vec<Arc<Goroutine>> {
        self.seats
            .lock()
            .iter()
            .map(|(_, goroutine)| Arc::clone(goroutine))
            .collect()
    }

    pub(in crate::runtime) fn unstarted_goroutines(&self) -> Vec<Identity> {
        self.inbox
            .inspect(|mail| mail.unstarted.iter().map(|g| g.identity.clone()).collect())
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
