//! Carrying out one operation, or one of several, and parking until that is possible.
//!
//! These are the only functions that lend nodes to wait lists. Each takes all of them back before
//! it returns, runs no user code in between, and cannot unwind in between. The stack of a parked
//! goroutine is never freed.
#![allow(unsafe_code)]

use std::{array, fmt, process, ptr};

use scopeguard::ScopeGuard;

use super::arm::Operation;
use super::backlog::Patience;
use super::lock::{Key, Lock};
use super::state::{Attempt, Channel, Side};
use super::wait_list::{Node, Sleeper};
use crate::runtime::{WaitReason, Waiter, maybe_yield, poll_failed, poll_succeeded, send_failed};

impl<T> Channel<T> {
    /// Sends from `slot` or receives into it, unless that would block. Returns whether it is done.
    #[inline]
    pub(super) fn try_exchange(&self, side: Side, slot: &mut Option<T>) -> bool {
        let Attempt::Done(partner) = self.0.with(|state| state.attempt(side, slot)) else {
            side.poll_failed();
            return false;
        };
        wake(partner);
        // On a closed channel no value has moved, and a loop that waits for one must still yield.
        if slot.is_some() == (side == Side::Recv) {
            poll_succeeded();
        } else {
            side.poll_failed();
        }
        true
    }

    /// Sends from `slot` or receives into it. A close leaves the slot as it was.
    #[inline(always)]
    pub(super) fn exchange(&self, side: Side, slot: &mut Option<T>) {
        let mut patience = Patience::default();
        loop {
            let mut key = self.0.lock().acquire();
            if let Attempt::Done(partner) = self.0.open(&mut key, |state| state.attempt(side, slot))
            {
                drop(key);
                wake(partner);
                return maybe_yield();
            }
            if side == Side::Recv
                || !self
                    .0
                    .open(&mut key, |state| patience.lasts(&mut state.backlog))
            {
                return self.wait(key, side, slot);
            }
            drop(key);
            Patience::spin();
        }
    }

    #[inline(always)]
    fn wait(&self, mut key: Key<'_>, side: Side, slot: &mut Option<T>) {
        self.0.open(&mut key, |state| state.expect_waiter());
        let (sleeper, mut node) = (Sleeper::new(1), Node::new());
        node.swap_value(slot);
        without_unwinding(
            #[inline(always)]
            || {
                self.0.open(&mut key, |state| {
                    // SAFETY: the node is new, and both are left alone until `wait` has returned.
                    unsafe { state.waiters(side).push(&node, &sleeper, 0) }
                });
                drop(key);
                sleeper.wait(match side {
                    Side::Send => WaitReason::ChanSend,
                    Side::Recv => WaitReason::ChanRecv,
                });
            },
        );
        node.swap_value(slot);
    }
}

impl Side {
    /// Tells the scheduler that an operation which cannot wait moved no value.
    #[inline]
    fn poll_failed(self) {
        match self {
            Self::Send => send_failed(),
            Self::Recv => poll_failed(),
        }
    }
}

#[inline(always)]
fn wake(partner: Option<Waiter>) {
    if let Some(partner) = partner {
        partner.unpark();
    }
}

/// An unwind would free nodes that lists still point to.
#[inline(always)]
fn without_unwinding<R>(f: impl FnOnce() -> R) -> R {
    let abort = scopeguard::guard((), |()| process::abort());
    let result = f();
    ScopeGuard::into_inner(abort);
    result
}

/// An [`Operation`] without its type. Each `key` is that of its channel.
trait Case {
    fn side(&self) -> Side;

    fn attempt(&mut self, key: &mut Key<'_>) -> Attempt;

    fn expect_waiter(&self, key: &mut Key<'_>);

    /// # Safety
    ///
    /// As for [`WaitList::push`](super::wait_list::WaitList::push), with `self` as the node and
    /// `withdraw` as `remove`.
    unsafe fn enlist(&mut self, key: &mut Key<'_>, sleeper: &Sleeper, arm: usize);

    fn withdraw(&self);

    /// Takes back from the node what `enlist` put there, or what has replaced it.
    fn reclaim(&mut self);

    fn report(&mut self);
}

impl<T> Case for Operation<'_, T> {
    fn side(&self) -> Side {
        self.target().1
    }

    fn attempt(&mut self, key: &mut Key<'_>) -> Attempt {
        let (channel, side) = self.target();
        channel.0.open(key, |state| state.attempt(side, self.slot))
    }

    fn expect_waiter(&self, key: &mut Key<'_>) {
        self.target().0.0.open(key, |state| state.expect_waiter());
    }

    unsafe fn enlist(&mut self, key: &mut Key<'_>, sleeper: &Sleeper, arm: usize) {
        let (channel, side) = self.target();
        self.node.swap_value(self.slot);
        channel.0.open(key, |state| {
            // SAFETY: the caller has the same duties.
            unsafe { state.waiters(side).push(&self.node, sleeper, arm) }
        });
    }

    fn withdraw(&self) {
        let (channel, side) = self.target();
        channel.0.with(|state| {
            // SAFETY: `enlist` puts the node in no list but this one.
            unsafe { state.waiters(side).remove(&self.node) };
            state.waiter_left();
        });
    }

    fn reclaim(&mut self) {
        self.node.swap_value(self.slot);
    }

    fn report(&mut self) {
        self.write_outcome();
    }
}

/// An operation that takes part in a [`select`].
pub struct Arm<'a> {
    lock: &'a Lock,
    case: &'a mut dyn Case,
}

impl fmt::Debug for Arm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arm").finish_non_exhaustive()
    }
}

impl<T> Operation<'_, T> {
    /// `None` if the operation is disabled.
    #[inline]
    pub fn arm(&mut self) -> Option<Arm<'_>> {
        Some(Arm {
            lock: self.channel?.0.lock(),
            case: self,
        })
    }
}

/// Carries out one of `arms`, which writes its outcome. Unless `may_park`, that may be none.
///
/// It holds the locks of all their channels from its first look until it is in all their lists, so
/// it sees them at one instant, and can never be paired with itself.
pub fn select<const N: usize>(mut arms: [Option<Arm<'_>>; N], may_park: bool) {
    // Every select locks in order of address, so that no two can deadlock.
    arms.sort_unstable_by_key(|arm| arm.as_ref().map(|arm| ptr::from_ref(arm.lock)));
    let mut keys = Keys::acquire(&arms);

    let mut untried: [usize; N] = array::from_fn(|at| at);
    for left in (1..=N).rev() {
        let pick = fastrand::usize(..left);
        let at = untried[pick];
        untried[pick] = untried[left - 1];
        if let Some(arm) = &mut arms[at]
            && let Attempt::Done(partner) = arm.case.attempt(keys.of(at))
        {
            drop(keys);
            wake(partner);
            if may_park {
                maybe_yield();
            } else {
                poll_succeeded();
            }
            return arm.case.report();
        }
    }
    if may_park {
        wait_for_any(&mut arms, keys);
    } else {
        drop(keys);
        let sends = enabled(&mut arms).any(|(_, arm)| arm.case.side() == Side::Send);
        if sends { Side::Send } else { Side::Recv }.poll_failed();
    }
}

fn wait_for_any<const N: usize>(arms: &mut [Option<Arm<'_>>; N], mut keys: Keys<'_, N>) {
    for (at, arm) in enabled(arms) {
        arm.case.expect_waiter(keys.of(at));
    }
    let sleeper = Sleeper::new(N);
    let chosen = without_unwinding(|| {
        for (at, arm) in enabled(arms) {
            // SAFETY: each arm borrows an operation of its own, whose node is in no list between
            // selects. The loop below withdraws all but the one that `wait` returns.
            unsafe { arm.case.enlist(keys.of(at), &sleeper, at) };
        }
        drop(keys);
        let chosen = sleeper.wait(WaitReason::Select);
        for (at, arm) in enabled(arms) {
            if at != chosen {
                arm.case.withdraw();
            }
            arm.case.reclaim();
        }
        chosen
    });
    if let Some(arm) = &mut arms[chosen] {
        arm.case.report();
    }
}

fn enabled<'s, 'a>(
    arms: &'s mut [Option<Arm<'a>>],
) -> impl Iterator<Item = (usize, &'s mut Arm<'a>)> {
    let numbered = arms.iter_mut().enumerate();
    numbered.filter_map(|(at, arm)| Some((at, arm.as_mut()?)))
}

/// The keys of sorted arms. Of arms that share a channel, the first holds its key.
struct Keys<'a, const N: usize>([Option<Key<'a>>; N]);

impl<'a, const N: usize> Keys<'a, N> {
    #[inline]
    fn acquire(arms: &[Option<Arm<'a>>; N]) -> Self {
        let mut held = ptr::null();
        Self(array::from_fn(|at| {
            let lock = arms[at].as_ref()?.lock;
            let is_new = !ptr::eq(std::mem::replace(&mut held, lock), lock);
            is_new.then(|| lock.acquire())
        }))
    }

    #[inline]
    fn of(&mut self, arm: usize) -> &mut Key<'a> {
        let nearest = self.0[..=arm].iter_mut().rev().flatten().next();
        nearest.expect("an enabled arm's channel is locked")
    }
}
