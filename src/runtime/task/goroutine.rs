//! What the runtime knows about a goroutine, and which one is running.
//!
//! The atomics of a record feed diagnostics. They order nothing, so all are `Relaxed`.

use std::cell::Cell;
use std::io::Write;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;
use std::{fmt, thread};

use super::cell::Task;
use super::future::{Spawned, Unpinned};
use super::site::Site;
use super::slot::TaskSlot;
use crate::runtime::clock::{Nanos, recent_time};
use crate::runtime::primitives::{CacheLine, thread_local};
use crate::runtime::spin_lock::Mutex;
use crate::runtime::sys::RawStderr;

static SPAWNED: CacheLine<AtomicU64> = CacheLine(AtomicU64::new(0));

/// The number of the latest goroutine, which is how many have been spawned.
pub(crate) fn latest_id() -> u64 {
    SPAWNED.load(SeqCst)
}

/// What a goroutine runs.
pub(crate) enum Body {
    Closure(Task<'static>),
    Future(Box<dyn Spawned>),
    /// One poll of a future that belongs to no worker.
    Poll(Arc<Unpinned>),
}

impl Body {
    /// Tells apart the closures that one line of source starts.
    #[inline]
    pub(crate) fn code_address(&self) -> usize {
        match self {
            Self::Closure(task) => task.code_address(),
            Self::Future(_) | Self::Poll(_) => 0,
        }
    }
}

/// Which goroutine it is, and where it comes from.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// Counts from 1 in the order of spawning.
    pub(crate) id: u64,
    pub(crate) name: Option<Box<str>>,
    pub(crate) spawned_at: &'static Location<'static>,
    /// The site that learns from it. There is none for one of gonet's own futures, for a goroutine
    /// that has asked for its own thread, or in a simulation.
    pub(crate) site: Option<Site>,
}

impl Identity {
    /// Numbers a new goroutine, which is live from here on.
    #[inline]
    pub(crate) fn next(name: Option<Box<str>>, spawned_at: &'static Location<'static>) -> Self {
        Self {
            id: SPAWNED.fetch_add(1, SeqCst) + 1,
            name,
            spawned_at,
            site: None,
        }
    }

    #[inline]
    pub(crate) fn with_site(self, site: Option<Site>) -> Self {
        Self { site, ..self }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "goroutine {}", self.id)?;
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        write!(f, " (spawned at {})", self.spawned_at)
    }
}

macro_rules! wait_reasons {
    ($($variant:ident => $text:literal,)*) => {
        /// What a parked goroutine waits for, as [`dump`](crate::runtime::dump) shows it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum WaitReason {
            $($variant,)*
        }

        impl WaitReason {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

wait_reasons! {
    Read => "read",
    Write => "write",
    Accept => "accept",
    Connect => "connect",
    Close => "close",
    Lookup => "name lookup",
    ChanSend => "channel send",
    ChanRecv => "channel receive",
    Select => "select",
    Mutex => "mutex lock",
    RwLock => "rwlock lock",
    Cond => "cond wait",
    Semaphore => "semaphore acquire",
    Once => "once",
    WaitGroup => "wait group",
    Sleep => "sleep",
    Join => "join",
    Blocking => "blocking call",
    Future => "future",
}

/// One wait, as a snapshot for [`dump`](crate::runtime::dump).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub(crate) reason: WaitReason,
    pub(crate) since: Nanos,
    /// The slot of the `PollDesc`, for a wait on a socket.
    pub(crate) poll_desc: Option<u32>,
}

const NOT_WAITING: u8 = u8::MAX;
const NO_POLL_DESC: u32 = u32::MAX;

const VACANT: u64 = 0;
const NO_SITE: u16 = u16::MAX;

/// The record of a goroutine that has started.
///
/// Records are reused and never freed, so a waker needs no reference count: at worst it gives a
/// later goroutine one needless wake.
#[derive(Debug)]
pub(crate) struct Goroutine {
    id: AtomicU64,
    /// That of the latest occupant, which is left here when it finishes.
    identity: Mutex<Option<Identity>>,
    /// That identity's site, which every spawn reads, and so must not cost a lock.
    site: AtomicU16,
    /// Its slot on a worker, or `None` if it has a thread of its own.
    pub(crate) slot: Option<TaskSlot>,
    wait_reason: AtomicU8,
    wait_since: AtomicU64,
    wait_poll_desc: AtomicU32,
}

thread_local! {
    static CURRENT: Cell<Option<&'static Goroutine>> = const { Cell::new(None) };
}

impl Goroutine {
    pub(crate) fn vacant(slot: Option<TaskSlot>) -> &'static Self {
        Box::leak(Box::new(Self {
            id: AtomicU64::new(VACANT),
            identity: Mutex::new(None),
            site: AtomicU16::new(NO_SITE),
            slot,
            wait_reason: AtomicU8::new(NOT_WAITING),
            wait_since: AtomicU64::new(0),
            wait_poll_desc: AtomicU32::new(NO_POLL_DESC),
        }))
    }

    #[inline]
    pub(crate) fn occupy(&self, identity: Identity) {
        let site = identity.site.map_or(NO_SITE, |site| site.0);
        self.site.store(site, Relaxed);
        self.id.store(identity.id, Relaxed);
        *self.identity.lock() = Some(identity);
    }

    #[inline]
    pub(crate) fn vacate(&self) {
        self.id.store(VACANT, Relaxed);
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    /// Who has the record now, if anyone.
    pub(crate) fn identity(&self) -> Option<Identity> {
        let identity = self.identity.lock();
        identity.as_ref().filter(|own| own.id == self.id()).cloned()
    }

    /// Shows the identity to a signal handler, which must not allocate.
    ///
    /// The monitor may have the lock for a moment, but the interrupted code would have it for good.
    fn peek_identity(&self, show: impl FnOnce(&Identity)) {
        let locked = (0..1000).find_map(|_| {
            self.identity.try_lock().or_else(|| {
                thread::sleep(Duration::from_millis(1));
                None
            })
        });
        if let Some(Some(identity)) = locked.as_deref() {
            show(identity);
        }
    }

    /// The goroutine that this thread is running.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// The site of the goroutine that this thread is running.
    #[inline]
    pub(crate) fn current_site() -> Option<Site> {
        let site = Self::current()?.site.load(Relaxed);
        (site != NO_SITE).then_some(Site(site))
    }

    #[inline]
    pub(crate) fn set_current(goroutine: Option<&'static Self>) {
        CURRENT.set(goroutine);
    }

    #[inline]
    pub(crate) fn begin_wait(&self, reason: WaitReason, poll_desc: Option<u32>) {
        self.wait_since.store(recent_time().0, Relaxed);
        self.wait_poll_desc
            .store(poll_desc.unwrap_or(NO_POLL_DESC), Relaxed);
        self.wait_reason.store(reason as u8, Relaxed);
    }

    #[inline]
    pub(crate) fn end_wait(&self) {
        self.wait_reason.store(NOT_WAITING, Relaxed);
    }

    /// What it waits for. One that has been woken waits only for its worker, which does not count.
    pub(crate) fn wait(&self) -> Option<Wait> {
        if self.slot.as_ref().is_some_and(|slot| !slot.is_parked()) {
            return None;
        }
        Some(Wait {
            reason: *WaitReason::ALL.get(usize::from(self.wait_reason.load(Relaxed)))?,
            since: Nanos(self.wait_since.load(Relaxed)),
            poll_desc: Some(self.wait_poll_desc.load(Relaxed)).filter(|&slot| slot != NO_POLL_DESC),
        })
    }
}

/// Says that the running goroutine has overflowed its stack. A signal handler calls it.
pub(crate) fn report_overflow(stack_size: usize) {
    let report = |identity: &Identity| {
        let _ = writeln!(
            RawStderr,
            "\ngonet: {identity} has overflowed its stack of {} KiB\n\
             gonet: raise GONET_STACK_SIZE, or spawn it with runtime::Builder::stack_size",
            stack_size >> 10,
        );
    };
    match Goroutine::current() {
        Some(goroutine) => goroutine.peek_identity(report),
        None => _ = RawStderr.write_all(b"\ngonet: a blocking call has overflowed its stack\n"),
    }
}
