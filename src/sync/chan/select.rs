//! Carrying out one of several operations, and parking until that is possible.
//!
//! A select holds the locks of all its channels from its first look until it is in all their lists,
//! so it sees them at one instant, and can never be paired with itself.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::sync::Arc;
use std::{array, fmt, mem, ptr};

use super::channel::{Channel, Side, Wakeups, without_unwinding};
use super::lock::{Key, Lock};
use super::wait_list::{Node, Sleeper, Verdict};
use super::{Chan, Receiver, SendError};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{WaitReason, maybe_yield, poll_succeeded};

/// What a `recv` arm accepts.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot receive from `{Self}`",
    label = "expected a `Chan` or a `Receiver`, or a reference to or an `Option` of one",
    note = "the channel of a timer is `timer.chan()`, that of a context `ctx.done()`, and that of a `WaitGroup` or a `JoinHandle` `finished()`"
)]
pub trait RecvEnd {
    /// The type of the channel's values.
    type Item;

    /// `None` disables the arm.
    fn channel(&self) -> Option<&Channel<Self::Item>>;
}

/// What a `send` arm accepts.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot send on `{Self}`",
    label = "expected a `Chan` or a `Sender`, or a reference to or an `Option` of one"
)]
pub trait SendEnd {
    /// The type of the channel's values.
    type Item;

    /// `None` disables the arm.
    fn chan(&self) -> Option<&Chan<Self::Item>>;
}

impl<T> RecvEnd for Receiver<T> {
    type Item = T;

    fn channel(&self) -> Option<&Channel<T>> {
        (!self.is_nil).then_some(&self.channel)
    }
}

impl<T> RecvEnd for Chan<T> {
    type Item = T;

    fn channel(&self) -> Option<&Channel<T>> {
        Some(&self.channel)
    }
}

impl<T> RecvEnd for Channel<T> {
    type Item = T;

    fn channel(&self) -> Option<&Self> {
        Some(self)
    }
}

impl<T> SendEnd for Chan<T> {
    type Item = T;

    fn chan(&self) -> Option<&Self> {
        Some(self)
    }
}

macro_rules! look_through_wrappers {
    ($end:ident::$method:ident -> $found:ident) => {
        look_through_wrappers!($end::$method -> $found: &C, &mut C, Box<C>, Rc<C>, Arc<C>);

        impl<C: $end> $end for Option<C> {
            type Item = C::Item;

            fn $method(&self) -> Option<&$found<C::Item>> {
                self.as_ref()?.$method()
            }
        }
    };
    ($end:ident::$method:ident -> $found:ident: $($pointer:ty),*) => {$(
        impl<C: $end> $end for $pointer {
            type Item = C::Item;

            fn $method(&self) -> Option<&$found<C::Item>> {
                C::$method(self)
            }
        }
    )*};
}

look_through_wrappers!(RecvEnd::channel -> Channel);
look_through_wrappers!(SendEnd::chan -> Chan);

/// Where an operation writes its result if it is the one chosen.
enum Outcome<'a, T> {
    Received(&'a mut Option<Option<T>>),
    Sent(&'a mut Option<Result<(), SendError<T>>>),
}

/// A send or a receive that a select may carry out.
pub struct Operation<'a, T> {
    /// `None` if the operation is disabled, as it is once it has been carried out.
    channel: Option<&'a Channel<T>>,
    /// Full for a send and empty for a receive, until the operation is carried out.
    slot: &'a mut Option<T>,
    node: Node<T>,
    outcome: Outcome<'a, T>,
}

impl<'a, T> Operation<'a, T> {
    /// A receive, by way of `slot`, which must be empty.
    #[inline]
    pub fn recv(
        channel: Option<&'a Channel<T>>,
        slot: &'a mut Option<T>,
        outcome: &'a mut Option<Option<T>>,
    ) -> Self {
        Self {
            channel: channel.filter(|_| slot.is_none()),
            slot,
            node: Node::new(),
            outcome: Outcome::Received(outcome),
        }
    }

    /// A send of the value in `slot`, which stays there unless the send is chosen.
    #[inline]
    pub fn send(
        chan: Option<&'a Chan<T>>,
        slot: &'a mut Option<T>,
        outcome: &'a mut Option<Result<(), SendError<T>>>,
    ) -> Self {
        Self {
            channel: chan.filter(|_| slot.is_some()).map(|chan| &*chan.channel),
            slot,
            node: Node::new(),
            outcome: Outcome::Sent(outcome),
        }
    }

    #[inline]
    fn target(&self) -> (&'a Channel<T>, Side) {
        let side = match self.outcome {
            Outcome::Received(_) => Side::Recv,
            Outcome::Sent(_) => Side::Send,
        };
        let channel = self.channel.expect("a disabled operation makes no arm");
        (channel, side)
    }

    #[inline]
    fn write_outcome(&mut self) {
        self.channel = None;
        let value = self.slot.take();
        match &mut self.outcome {
            Outcome::Received(outcome) => **outcome = Some(value),
            Outcome::Sent(outcome) => **outcome = Some(SendError::if_left(value)),
        }
    }
}

impl<T> fmt::Debug for Operation<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").finish_non_exhaustive()
    }
}

/// An [`Operation`] without its type. Each `key` is that of its channel.
trait Case {
    fn side(&self) -> Side;

    fn attempt(&mut self, key: &mut Key<'_>, wakeups: &mut Wakeups) -> bool;

    fn wake(&self, wakeups: &mut Wakeups);

    fn expect_waiter(&self, key: &mut Key<'_>, wakeups: &mut Wakeups);

    /// # Safety
    ///
    /// As for [`WaitList::push`](super::wait_list::WaitList::push), with `self` as the node. It is
    /// back after `leave`.
    unsafe fn enlist(&mut self, key: &mut Key<'_>, wait: &mut Wait<'_>, arm: usize);

    /// Takes back the node and its value, and returns whether the operation is complete.
    ///
    /// # Safety
    ///
    /// It must follow `enlist` and the sleeper's wait. `verdict` is the one that the wait returned
    /// if that was for this arm, and otherwise `None`.
    unsafe fn leave(&mut self, verdict: Option<Verdict>) -> bool;

    fn report(&mut self);
}

/// What the arms of a select share as they join their lists.
struct Wait<'a> {
    sleeper: &'a Sleeper,
    is_retry: bool,
    wakeups: &'a mut Wakeups,
}

impl<T> Case for Operation<'_, T> {
    fn side(&self) -> Side {
        self.target().1
    }

    fn attempt(&mut self, key: &mut Key<'_>, wakeups: &mut Wakeups) -> bool {
        let (channel, side) = self.target();
        channel.state.open(
            key,
            #[inline(always)]
            |state| state.attempt(side, self.slot, wakeups),
        )
    }

    fn wake(&self, wakeups: &mut Wakeups) {
        self.target().0.wake(wakeups);
    }

    fn expect_waiter(&self, key: &mut Key<'_>, wakeups: &mut Wakeups) {
        self.target()
            .0
            .state
            .open(key, |state| state.expect_waiter(wakeups));
    }

    unsafe fn enlist(&mut self, key: &mut Key<'_>, wait: &mut Wait<'_>, arm: usize) {
        let (channel, side) = self.target();
        self.node.swap_value(self.slot);
        channel.state.open(key, |state| {
            let list = state.waiters(side);
            // SAFETY: the caller has the same duties.
            unsafe { list.push(&self.node, wait.sleeper, arm, wait.is_retry) };
            if side == Side::Send {
                state.wake_pending_receiver(wait.wakeups);
            }
        });
    }

    unsafe fn leave(&mut self, verdict: Option<Verdict>) -> bool {
        let (channel, side) = self.target();
        let is_done = match verdict {
            // SAFETY: `enlist` pushed the node on this side, and the verdict is for it.
            Some(verdict) => unsafe { channel.settle(side, &self.node, verdict) },
            None => channel.state.with(|state| {
                // SAFETY: `enlist` pushed the node on this side, and the verdict was for another.
                unsafe { state.waiters(side).remove(&self.node) };
                state.waiter_left();
                false
            }),
        };
        self.node.swap_value(self.slot);
        is_done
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
            lock: self.channel?.state.lock(),
            case: self,
        })
    }
}

/// Carries out one of `arms`, which writes its outcome. Unless `may_park`, that may be none.
pub fn select<const N: usize>(mut arms: [Option<Arm<'_>>; N], may_park: bool) {
    let mut keys = [const { None }; N];
    let mut order: [usize; N] = array::from_fn(|at| at);
    run(&mut arms, Keys(&mut keys), &mut order, may_park);
}

/// Like [`select`], for a number of arms that is not known at compile time.
pub(super) fn select_among(mut arms: Vec<Option<Arm<'_>>>, may_park: bool) {
    let mut keys = Vec::from_iter(arms.iter().map(|_| None));
    let mut order = Vec::from_iter(0..arms.len());
    run(&mut arms, Keys(&mut keys), &mut order, may_park);
}

/// `keys` has an empty place for each arm, and `order` has the index of each.
#[inline(always)]
fn run<'a>(
    arms: &mut [Option<Arm<'a>>],
    mut keys: Keys<'_, 'a>,
    order: &mut [usize],
    may_park: bool,
) {
    (arms.iter().flatten()).for_each(|arm| arm.lock.check_origin());
    sim::switch_point(if may_park {
        SwitchPoint::Channel
    } else {
        SwitchPoint::Try
    });
    arms.sort_unstable_by_key(|arm| arm.as_ref().map(|arm| arm.lock.rank()));
    let mut is_retry = false;
    loop {
        keys.acquire(arms);
        let mut wakeups = Wakeups::default();
        for left in (1..=order.len()).rev() {
            order.swap(fastrand::usize(..left), left - 1);
            let at = order[left - 1];
            if let Some(arm) = &mut arms[at]
                && arm.case.attempt(keys.of(at), &mut wakeups)
            {
                keys.release();
                arm.case.wake(&mut wakeups);
                if may_park {
                    maybe_yield()
                } else {
                    poll_succeeded()
                }
                return arm.case.report();
            }
        }
        if !may_park {
            keys.release();
            wakeups.wake();
            let sends = enabled(arms).any(|(_, arm)| arm.case.side() == Side::Send);
            return if sends { Side::Send } else { Side::Recv }.poll_failed();
        }
        if wait_for_any(arms, &mut keys, &mut wakeups, is_retry) {
            return;
        }
        is_retry = true;
    }
}

/// Returns false if the caller must start over.
#[inline(always)]
fn wait_for_any<'a>(
    arms: &mut [Option<Arm<'a>>],
    keys: &mut Keys<'_, 'a>,
    wakeups: &mut Wakeups,
    is_retry: bool,
) -> bool {
    for (at, arm) in enabled(arms) {
        arm.case.expect_waiter(keys.of(at), wakeups);
    }
    let sleeper = &Sleeper::new(arms.len());
    let mut wait = Wait {
        sleeper,
        is_retry,
        wakeups,
    };
    without_unwinding(
        #[inline(always)]
        || {
            for (at, arm) in enabled(arms) {
                // SAFETY: each arm borrows an operation of its own, whose node is in no list between
                // waits. The loop below takes them all back.
                unsafe { arm.case.enlist(keys.of(at), &mut wait, at) };
            }
            keys.release();
            wait.wakeups.wake();
            let (verdict, chosen) = sleeper.wait(WaitReason::Select);
            let mut is_done = false;
            for (at, arm) in enabled(arms) {
                // SAFETY: the arm was enlisted above, and only the chosen one gets the verdict.
                if unsafe { arm.case.leave((at == chosen).then_some(verdict)) } {
                    arm.case.report();
                    is_done = true;
                }
            }
            is_done
        },
    )
}

fn enabled<'s, 'a>(
    arms: &'s mut [Option<Arm<'a>>],
) -> impl Iterator<Item = (usize, &'s mut Arm<'a>)> {
    let numbered = arms.iter_mut().enumerate();
    numbered.filter_map(|(at, arm)| Some((at, arm.as_mut()?)))
}

/// The keys of sorted arms. Of arms that share a channel, the first holds its key.
struct Keys<'k, 'a>(&'k mut [Option<Key<'a>>]);

impl<'a> Keys<'_, 'a> {
    #[inline(always)]
    fn acquire(&mut self, arms: &[Option<Arm<'a>>]) {
        let mut held = ptr::null();
        for (key, arm) in self.0.iter_mut().zip(arms) {
            if let Some(Arm { lock, .. }) = *arm
                && !ptr::eq(mem::replace(&mut held, lock), lock)
            {
                *key = Some(lock.acquire());
            }
        }
    }

    #[inline(always)]
    fn release(&mut self) {
        self.0.fill_with(|| None);
    }

    #[inline]
    fn of(&mut self, arm: usize) -> &mut Key<'a> {
        let nearest = self.0[..=arm].iter_mut().rev().flatten().next();
        nearest.expect("an enabled arm's channel is locked")
    }
}
