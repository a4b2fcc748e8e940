//! Reusing stacks.
//!
//! A spawn makes a [`Reservation`] and usually takes a *claim* for it, which is only a promise that a
//! stack is free, so that it is the spawn that fails when there is none. The worker picks the actual
//! stack when the goroutine starts, and so gets the one that it used last, still in its cache.
//!
//! In each pool, `warm.len() + cold.len()` is `unclaimed` plus the claims that are out.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

use super::Guard;
use super::slab::Stack;
use crate::runtime::primitives::{StaticMutex, with_inline};

/// How much of each pool keeps its pages however long it lies unused: 64 stacks of the default size.
const ALWAYS_WARM_BYTES: usize = 16 << 20;
/// Stacks that a worker keeps for itself.
const CACHED_STACKS: usize = 16;
/// Claims that a worker takes from its pool, or gives back, at one time.
const CLAIM_BATCH: usize = 32;
/// Stacks that one pass of [`trim`] handles, so that the monitor is not away for long.
const TRIM_BATCH: usize = 1024;

static POOLS: StaticMutex<Vec<&'static Pool>> = StaticMutex::new(Vec::new());

/// The free stacks of one size.
#[derive(Debug)]
pub(crate) struct Pool {
    size: usize,
    free: StaticMutex<Free>,
    /// Whether a stack of this size has ever been mapped. A hint, so `Relaxed`.
    is_feasible: AtomicBool,
    /// Whether the latest attempt to map more has failed. Also a hint.
    is_short: AtomicBool,
}

#[derive(Debug, Default)]
struct Free {
    /// Stacks that have been used, the most recent last.
    warm: Vec<Stack>,
    /// Stacks with no pages.
    cold: Vec<Stack>,
    unclaimed: usize,
    /// How many at the bottom of `warm` have not been touched since the last sweep began.
    untouched: usize,
    /// How many of those the sweep in progress has yet to trim.
    stale: usize,
    /// Whether more of `cold` may be unused than when slabs were last unmapped.
    has_new_cold: bool,
}

impl Pool {
    /// The pool for stacks of at least `size` bytes.
    pub(crate) fn of_size(size: usize) -> &'static Self {
        // Pools are never freed, so sizes are rounded to keep them few.
        let step = 1 << size.ilog2().saturating_sub(3);
        let size = size.checked_next_multiple_of(step).unwrap_or(size);
        let mut pools = POOLS.lock();
        pools
            .iter()
            .copied()
            .find(|pool| pool.size == size)
            .unwrap_or_else(|| {
                let pool = &*Box::leak(Box::new(Self {
                    size,
                    free: StaticMutex::default(),
                    is_feasible: AtomicBool::new(false),
                    is_short: AtomicBool::new(false),
                }));
                pools.push(pool);
                pool
            })
    }

    #[inline]
    pub(crate) fn reserve(&'static self) -> Reservation {
        Reservation {
            pool: self,
            claimed: false,
        }
    }

    /// Whether goroutines may be waiting for the stacks in a worker's cache.
    #[inline]
    pub(crate) fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    #[inline]
    fn claim(&self) -> io::Result<()> {
        self.with_cache(|cache| {
            if cache.claims == 0 {
                cache.claims = self.take_claims(CLAIM_BATCH)?;
            }
            cache.claims -= 1;
            Ok(())
        })
        .unwrap_or_else(|| self.take_claims(1).map(drop))
    }

    /// Takes at least one claim and at most `wanted`.
    fn take_claims(&self, wanted: usize) -> io::Result<usize> {
        let mut free = self.free.lock();
        if free.unclaimed == 0 {
            drop(free);
            let stacks = Stack::map_slab(self.size);
            self.is_short.store(stacks.is_err(), Relaxed);
            let stacks = stacks?;
            self.is_feasible.store(true, Relaxed);
            free = self.free.lock();
            free.unclaimed += stacks.len();
            free.cold.extend(stacks);
            free.has_new_cold = true;
        }
        let taken = wanted.min(free.unclaimed);
        free.unclaimed -= taken;
        Ok(taken)
    }

    fn give_back(&self, claims: usize, stacks: impl ExactSizeIterator<Item = Stack>) {
        let mut free = self.free.lock();
        free.unclaimed += claims + stacks.len();
        free.warm.extend(stacks);
    }

    #[inline(always)]
    fn with_cache<R>(&self, f: impl FnOnce(&mut Cache) -> R) -> Option<R> {
        with_inline!(CACHE, |cache| {
            cache
                .borrow_mut()
                .as_mut()
                .filter(|c| ptr::eq(c.pool, self))
                .map(f)
        })
    }

    /// Makes one batch of stale stacks cold. A sweep that finds none unmaps slabs instead.
    fn trim(&self, new_sweep: bool) -> Trim {
        let always_warm = ALWAYS_WARM_BYTES / self.size;
        let mut free = self.free.lock();
        if new_sweep && free.stale == 0 {
            free.stale = free.untouched.saturating_sub(always_warm);
            free.untouched = free.warm.len();
        }
        let count = free
            .stale
            .min(free.untouched)
            .min(free.unclaimed)
            .min(TRIM_BATCH);
        if count == 0 {
            free.stale = 0;
            let mut slabs = Vec::new();
            if new_sweep {
                // Stacks that stand behind claims cannot be unmapped until a later sweep.
                free.has_new_cold = free.unclaimed < free.warm.len() + free.cold.len();
                slabs = free.take_unused_slabs(always_warm);
            }
            let has_more = free.warm.len() > always_warm || free.has_new_cold;
            drop(free);
            drop(slabs);
            return if has_more { Trim::Later } else { Trim::Done };
        }
        free.stale -= count;
        free.untouched -= count;
        free.unclaimed -= count;
        let mut stacks: Vec<_> = free.warm.drain(..count).collect();
        drop(free);

        stacks.iter_mut().for_each(|stack| stack.discard_pages(0));
        let mut free = self.free.lock();
        free.unclaimed += count;
        free.cold.append(&mut stacks);
        free.has_new_cold = true;
        Trim::Now
    }
}

impl Free {
    /// Removes the slabs whose stacks are all cold, as long as `spare` stacks stay unclaimed.
    /// Dropping them frees their page tables too.
    fn take_unused_slabs(&mut self, spare: usize) -> Vec<Stack> {
        let mut unused = Vec::new();
        // In a burst, a great many cold stacks stand behind claims, and sorting them holds up spawns.
        let per_slab = self.cold.first().map_or(0, Stack::stacks_in_slab);
        if self.unclaimed < per_slab + spare {
            return unused;
        }
        let mut rest = mem::take(&mut self.cold);
        rest.sort_unstable_by_key(Stack::slab_address);
        while let Some(last) = rest.last() {
            let first = rest.partition_point(|stack| stack.slab_address() < last.slab_address());
            let count = rest.len() - first;
            if count == per_slab && count + spare <= self.unclaimed {
                self.unclaimed -= count;
                unused.extend(rest.drain(first..));
            } else {
                self.cold.extend(rest.drain(first..));
            }
        }
        unused
    }
}

/// When [`trim`] has more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trim {
    Done,
    /// At the next sweep.
    Later,
    /// In this sweep.
    Now,
}

/// Gives back some of the memory of stacks that lay unused between the last two sweeps.
pub(crate) fn trim(new_sweep: bool) -> Trim {
    // The list only grows. It is neither locked during a trim, nor copied at every tick.
    let pools = (0..).map_while(|index| POOLS.lock().get(index).copied());
    let trims = pools.map(|pool| pool.trim(new_sweep));
    trims.max().unwrap_or(Trim::Done)
}

/// How many stacks are mapped, in use or not.
pub(crate) fn mapped_count() -> usize {
    Stack::mapped_count()
}

/// A goroutine's need for a stack from one pool.
#[derive(Debug)]
#[must_use = "a claim that is dropped strands its stack"]
pub(crate) struct Reservation {
    pool: &'static Pool,
    claimed: bool,
}

impl Reservation {
    /// Whether waiting could ever bring it a stack.
    #[inline]
    pub(crate) fn is_feasible(&self) -> bool {
        self.pool.is_feasible.load(Relaxed)
    }

    pub(crate) fn size(&self) -> usize {
        self.pool.size
    }

    #[inline]
    pub(crate) fn is_claimed(&self) -> bool {
        self.claimed
    }

    /// The goroutine will run on a thread's stack instead.
    pub(crate) fn cancel(self) {
        if self.claimed {
            self.pool.give_back(1, std::iter::empty());
        }
    }

    /// Makes sure that `redeem` will succeed.
    #[inline]
    pub(crate) fn claim(&mut self) -> io::Result<()> {
        if !self.claimed {
            self.pool.claim()?;
            self.claimed = true;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn redeem(&mut self) -> io::Result<PooledStack> {
        let pool = self.pool;
        let cached = pool.with_cache(|cache| cache.take_stack(self.claimed));
        let stack = match cached.flatten() {
            Some(stack) => stack,
            None => {
                self.claim()?;
                let mut free = pool.free.lock();
                let stack = free.warm.pop().or_else(|| free.cold.pop());
                free.untouched = free.untouched.min(free.warm.len());
                stack.expect("a free stack stands behind every claim")
            }
        };
        self.claimed = false;
        Ok(PooledStack { stack, pool })
    }
}

/// A stack in use, which knows its pool.
#[derive(Debug)]
pub(crate) struct PooledStack {
    pub(super) stack: Stack,
    pool: &'static Pool,
}

impl PooledStack {
    #[inline]
    pub(crate) fn guard(&self) -> Guard {
        Guard::new(self.stack.guard(), self.pool.size)
    }

    #[inline]
    pub(crate) fn is_from(&self, pool: &Pool) -> bool {
        ptr::eq(self.pool, pool)
    }

    #[inline(always)]
    pub(crate) fn release(mut self, may_be_deep: bool) {
        self.stack.discard_pages_if_deep(may_be_deep);
        let Self { stack, pool } = self;
        if pool.with_cache(|cache| cache.stacks.len() < CACHED_STACKS) == Some(true) {
            pool.with_cache(|cache| cache.stacks.push(stack));
        } else {
            pool.give_back(0, std::iter::once(stack));
        }
    }
}

/// A worker's share of the default pool, which it uses without a lock.
struct Cache {
    pool: &'static Pool,
    stacks: Vec<Stack>,
    claims: usize,
}

impl Cache {
    /// A cached stack stands behind no claim, so one that the taker has is left over.
    #[inline]
    fn take_stack(&mut self, has_claim: bool) -> Option<Stack> {
        let stack = self.stacks.pop()?;
        self.claims += usize::from(has_claim);
        if self.claims > 2 * CLAIM_BATCH {
            self.claims -= CLAIM_BATCH;
            self.pool.give_back(CLAIM_BATCH, std::iter::empty());
        }
        Some(stack)
    }
}

thread_local! {
    // Only workers fill it, and they never exit.
    static CACHE: ManuallyDrop<RefCell<Option<Cache>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Gives the calling worker a cache in front of `pool`.
pub(crate) fn enable_cache(pool: &'static Pool) {
    let stacks = Vec::with_capacity(CACHED_STACKS);
    CACHE.with(|cache| {
        cache.replace(Some(Cache {
            pool,
            stacks,
            claims: 0,
        }))
    });
}

/// Empties the calling worker's cache, so that a worker asleep keeps no stack from the others.
pub(crate) fn flush_cache() {
    CACHE.with(|cache| {
        if let Some(cache) = &mut *cache.borrow_mut()
            && cache.claims + cache.stacks.len() > 0
        {
            cache
                .pool
                .give_back(mem::take(&mut cache.claims), cache.stacks.drain(..));
        }
    });
}
