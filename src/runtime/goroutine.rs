//! What the runtime knows about a goroutine, and which one is running.
//!
//! The atomics here feed diagnostics. They order nothing, so all are `Relaxed`.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;
use std::{fmt, thread};

use super::Nanos;
use super::brief_mutex::Mutex;
use super::primitives::thread_local;
use super::sched::{Family, Seat};

/// How messages name a goroutine.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    /// Counts from 1 in the order of spawning.
    pub(super) id: u64,
    pub(super) name: Option<Box<str>>,
    pub(super) spawned_at: &'static Location<'static>,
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
        /// What a parked goroutine waits for, as [`dump`](super::dump) shows it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum WaitReason {
            $($variant,)*
        }

        impl WaitReason {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn as_str(self) -> &'static str {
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
    Once => "once",
    WaitGroup => "wait group",
    Sleep => "sleep",
    Join => "join",
    Blocking => "blocking call",
    Future => "future",
}

/// One wait, as a snapshot for [`dump`](super::dump).
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) reason: WaitReason,
    pub(super) since: Nanos,
    /// The slot of the `PollDesc`, for a wait on a socket.
    pub(super) poll_desc: Option<u32>,
}

const NOT_WAITING: u8 = u8::MAX;
const NO_POLL_DESC: u32 = u32::MAX;

const VACANT: u64 = 0;

/// The record of a goroutine that has started.
///
/// Records are reused and never freed, so a waker needs no reference count: at worst it gives a
/// later goroutine one needless wake.
#[derive(Debug)]
pub(super) struct Goroutine {
    id: AtomicU64,
    /// That of the latest occupant, which is left here when it finishes.
    identity: Mutex<Option<Identity>>,
    /// Its place on a worker, or `None` if it has a thread of its own.
    pub(super) seat: Option<Seat>,
    pub(super) family: Family,
    wait_reason: AtomicU8,
    wait_since: AtomicU64,
    wait_poll_desc: AtomicU32,
}

thread_local! {
    static CURRENT: Cell<Option<&'static Goroutine>> = const { Cell::new(None) };
}

impl Goroutine {
    pub(super) fn vacant(seat: Option<Seat>) -> &'static Self {
        Box::leak(Box::new(Self {
            id: AtomicU64::new(VACANT),
            identity: Mutex::new(None),
            seat,
            family: Family::default(),
            wait_reason: AtomicU8::new(NOT_WAITING),
            wait_since: AtomicU64::new(0),
            wait_poll_desc: AtomicU32::new(NO_POLL_DESC),
        }))
    }

    #[inline]
    pub(super) fn occupy(&self, identity: Identity) {
        self.family.reset();
        self.id.store(identity.id, Relaxed);
        *self.identity.lock() = Some(identity);
    }

    #[inline]
    pub(super) fn vacate(&self) {
        self.id.store(VACANT, Relaxed);
    }

    #[inline]
    pub(super) fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    /// Who has the record now, if anyone.
    pub(super) fn identity(&self) -> Option<Identity> {
        let identity = self.identity.lock();
        identity.as_ref().filter(|own| own.id == self.id()).cloned()
    }

    /// Shows the identity to a signal handler, which must not allocate.
    ///
    /// The monitor may have the lock for a moment, but the interrupted code would have it for good.
    pub(super) fn peek_identity(&self, show: impl FnOnce(&Identity)) {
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
    pub(super) fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    #[inline]
    pub(super) fn set_current(goroutine: Option<&'static Self>) {
        CURRENT.set(goroutine);
    }

    #[inline]
    pub(super) fn begin_wait(&self, wait: Wait) {
        self.wait_since.store(wait.since.0, Relaxed);
        self.wait_poll_desc
            .store(wait.poll_desc.unwrap_or(NO_POLL_DESC), Relaxed);
        self.wait_reason.store(wait.reason as u8, Relaxed);
    }

    #[inline]
    pub(super) fn end_wait(&self) {
        self.wait_reason.store(NOT_WAITING, Relaxed);
    }

    /// What it waits for. One that has been woken waits only for its worker, which does not count.
    pub(super) fn wait(&self) -> Option<Wait> {
        if self.seat.as_ref().is_some_and(|seat| !seat.is_parked()) {
            return None;
        }
        Some(Wait {
            reason: *WaitReason::ALL.get(usize::from(self.wait_reason.load(Relaxed)))?,
            since: Nanos(self.wait_since.load(Relaxed)),
            poll_desc: Some(self.wait_poll_desc.load(Relaxed)).filter(|&slot| slot != NO_POLL_DESC),
        })
    }
}
