//! Carrying out one of several operations, and parking until that is possible.
//!
//! A select holds the locks of all its channels from its first look until it is in all their lists,
//! so it sees them at one instant, and can never be paired with itself.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::sync::Arc;
use std::{array, fmt, ptr};

use super::channel::{Channel, Side, Wakeups, without_unwinding};
use super::lock::{ChannelLock, Key};
use super::wait_list::{NodeOwner, Sleeper, Verdict, WaitNode};
use super::{Chan, Receiver, SendError};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{WaitReason, maybe_yield, poll_failed, poll_succeeded, send_failed};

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
    fn channel(&self) -> Option<&Channel<Self::Item>>;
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

impl<T> SendEnd for Chan<T> {
    type Item = T;

    fn channel(&self) -> Option<&Channel<T>> {
        Some(&self.channel)
    }
}

macro_rules! look_through_wrappers {
    ($end:ident: $($pointer:ty),*) => {
        impl<C: $end> $end for Option<C> {
            type Item = C::Item;

            fn channel(&self) -> Option<&Channel<C::Item>> {
                self.as_ref()?.channel()
            }
        }

        $(impl<C: $end> $end for $pointer {
            type Item = C::Item;

            fn channel(&self) -> Option<&Channel<C::Item>> {
                C::channel(self)
            }
        })*
    };
}

look_through_wrappers!(RecvEnd: &C, &mut C, Box<C>, Rc<C>, Arc<C>);
look_through_wrappers!(SendEnd: &C, &mut C, Box<C>, Rc<C>, Arc<C>);

/// `None` if the operation is disabled, as it is once it has been carried out.
type Target<'a, T> = Option<&'a Channel<T>>;
/// Where the operation that is chosen puts what is then in its slot.
type Outcome<'a, T> = &'a mut Option<Option<T>>;

/// A send or a receive that a select may carry out.
#[expect(missing_debug_implementations, reason = "only `select!` has one")]
pub struct Operation<'a, T> {
    channel: Target<'a, T>,
    side: Side,
    /// Full for a send and empty for a receive, until the operation is carried out.
    slot: &'a mut Option<T>,
    node: WaitNode<T>,
    outcome: Outcome<'a, T>,
}

impl<'a, T> Operation<'a, T> {
    /// A receive, by way of `slot`, which must be empty.
    #[inline]
    pub fn recv(from: Target<'a, T>, slot: &'a mut Option<T>, outcome: Outcome<'a, T>) -> Self {
        Self::new(from, Side::Recv, slot, outcome)
    }

    /// A send of the value in `slot`, which stays there unless the send is chosen.
    #[inline]
    pub fn send(to: Target<'a, T>, slot: &'a mut Option<T>, outcome: Outcome<'a, T>) -> Self {
        Self::new(to, Side::Send, slot, outcome)
    }

    #[inline]
    fn new(
        channel: Target<'a, T>,
        side: Side,
        slot: &'a mut Option<T>,
        outcome: Outcome<'a, T>,
    ) -> Self {
        Self {
            channel: channel.filter(|_| slot.is_some() == (side == Side::Send)),
            side,
            slot,
            node: WaitNode::new(),
            outcome,
        }
    }

    /// `None` if the operation is disabled.
    #[inline]
    pub fn arm(&mut self) -> Option<Arm<'_>> {
        Some(Arm {
            lock: self.channel?.state.lock(),
            case: self,
        })
    }

    #[inline]
    fn channel(&self) -> &'a Channel<T> {
        self.channel.expect("a disabled operation makes no arm")
    }
}

/// The result of a finished send.
///
/// # Errors
///
/// Its value is left, since the channel was closed.
#[inline]
pub fn send_result<T>(left: Option<T>) -> Result<(), SendError<T>> {
    match left {
        Some(value) => Err(SendError(value)),
        None => Ok(()),
    }
}

/// An [`Operation`] without its type. Each `key` is that of its channel.
trait Case {
    fn to_arm(&mut self) -> Option<Arm<'_>>;

    fn side(&self) -> Side;

    fn attempt(&mut self, key: &mut Key<'_>, wakeups: &mut Wakeups) -> bool;

    fn wake(&self, wakeups: &mut Wakeups);

    fn expect_waiter(&self, key: &mut Key<'_>, wakeups: &mut Wakeups);

    /// # Safety
    ///
    /// As for [`WaitList::push`](super::wait_list::WaitList::push), with `self` as the node. It is
    /// back after `leave`.
    unsafe fn enlist(&mut self, key: &mut Key<'_>, owner: NodeOwner<'_>, wakeups: &mut Wakeups);

    /// Takes back the node and its value, and returns whether the operation is complete.
    ///
    /// # Safety
    ///
    /// It must follow `enlist` and the sleeper's wait. `verdict` is the one that the wait returned
    /// if that was for this arm, and otherwise `None`.
    unsafe fn leave(&mut self, verdict: Option<Verdict>) -> bool;

    fn write_outcome(&mut self);
}

impl<T> Case for Operation<'_, T> {
    fn to_arm(&mut self) -> Option<Arm<'_>> {
        self.arm()
    }

    fn side(&self) -> Side {
        self.side
    }

    fn attempt(&mut self, key: &mut Key<'_>, wakeups: &mut Wakeups) -> bool {
        self.channel().state.open(
            key,
            #[inline(always)]
            |state| state.attempt(self.side, self.slot, wakeups),
        )
    }

    fn wake(&self, wakeups: &mut Wakeups) {
        self.channel().wake(wakeups);
    }

    fn expect_waiter(&self, key: &mut Key<'_>, wakeups: &mut Wakeups) {
        let state = &self.channel().state;
        state.open(key, |state| state.expect_waiter(wakeups));
    }

    unsafe fn enlist(&mut self, key: &mut Key<'_>, owner: NodeOwner<'_>, wakeups: &mut Wakeups) {
        let channel = self.channel();
        self.node.swap_value(self.slot);
        // SAFETY: the caller has the same duties.
        unsafe { channel.enlist(key, self.side, &self.node, owner, wakeups) };
    }

    unsafe fn leave(&mut self, verdict: Option<Verdict>) -> bool {
        let is_done = match verdict {
            // SAFETY: `enlist` pushed the node on this side, and the verdict is for it.
            Some(verdict) => unsafe { self.channel().settle(self.side, &self.node, verdict) },
            None => self.channel().state.with(|state| {
                // SAFETY: `enlist` pushed the node on this side, and the verdict was for another.
                unsafe { state.waiters(self.side).remove(&self.node) };
                state.waiter_left();
                false
            }),
        };
        self.node.swap_value(self.slot);
        is_done
    }

    fn write_outcome(&mut self) {
        self.channel = None;
        *self.outcome = Some(self.slot.take());
    }
}

/// An operation that takes part in a [`select`].
#[expect(missing_debug_implementations, reason = "only `select!` has one")]
pub struct Arm<'a> {
    lock: &'a ChannelLock,
    case: &'a mut dyn Case,
}

/// Carries out one of `arms`, which writes its outcome. Unless `may_park`, that may be none.
pub fn select<const N: usize>(mut arms: [Option<Arm<'_>>; N], may_park: bool) {
    let mut keys = [const { None }; N];
    let mut order: [usize; N] = array::from_fn(|at| at);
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
    for arm in arms.iter().flatten() {
        arm.lock.check_origin();
    }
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
                return arm.case.write_outcome();
            }
        }
        if !may_park {
            keys.release();
            wakeups.wake();
            if enabled(arms).any(|(_, arm)| arm.case.side() == Side::Send) {
                return send_failed();
            }
            return poll_failed();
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
    let sleeper = Sleeper::new(arms.len(), is_retry);
    without_unwinding(
        #[inline(always)]
        || {
            for (at, arm) in enabled(arms) {
                // SAFETY: each arm borrows an operation of its own, whose node is in no list between
                // waits. The loop below takes them all back.
                unsafe { arm.case.enlist(keys.of(at), (&sleeper, at), wakeups) };
            }
            keys.release();
            wakeups.wake();
            let (verdict, chosen) = sleeper.wait(WaitReason::Select);
            let mut is_done = false;
            for (at, arm) in enabled(arms) {
                // SAFETY: the arm was enlisted above, and only the chosen one gets the verdict.
                if unsafe { arm.case.leave((at == chosen).then_some(verdict)) } {
                    arm.case.write_outcome();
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
                && !ptr::eq(held, lock)
            {
                held = lock;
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

/// A [`select!`](crate::select) over a list of channels that is known only at run time.
///
/// Each arm has a function that turns its result into the select's, and only the chosen arm's is
/// called. An arm takes whatever an arm of `select!` does, so the channels may differ in type. Of
/// the arms that are ready, one is chosen at random. Unlike `select!`, it allocates for each arm.
///
/// ```
/// use gonet::sync::{Chan, Select};
/// use gonet::time;
/// use std::time::Duration;
///
/// let replicas = Vec::from_iter((0..5).map(|_| Chan::new(1)));
/// replicas[3].send("pong").unwrap();
///
/// let timeout = time::after(Duration::from_secs(30));
/// let mut select = Select::new();
/// for (index, replica) in replicas.iter().enumerate() {
///     select.recv(replica, move |reply| Ok((index, reply)));
/// }
/// select.recv(&timeout, |_| Err("timed out"));
/// assert_eq!(select.wait(), Ok((3, Some("pong"))));
/// ```
#[doc(alias = "SelectCase", alias = "reflect")]
#[must_use = "nothing is sent or received until `wait` or `try_wait`"]
pub struct Select<'a, R>(Vec<Box<dyn ListedArm<R> + 'a>>);

impl<'a, R> Select<'a, R> {
    /// A select with no arms.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds an arm that receives from `chan`. `then` gets `None` if it is closed and drained.
    ///
    /// `chan` is a `Chan`, a `Receiver`, or anything else that a `recv` arm of `select!` takes.
    pub fn recv<C: RecvEnd>(
        &mut self,
        chan: &'a C,
        then: impl FnOnce(Option<C::Item>) -> R + 'a,
    ) -> &mut Self {
        self.add(chan.channel(), Side::Recv, None, then)
    }

    /// Adds an arm that sends `value` on `chan`. The value is dropped unless the arm is chosen.
    ///
    /// `chan` is a `Chan`, a `Sender`, or anything else that a `send` arm of `select!` takes.
    pub fn send<C: SendEnd>(
        &mut self,
        chan: &'a C,
        value: C::Item,
        then: impl FnOnce(Result<(), SendError<C::Item>>) -> R + 'a,
    ) -> &mut Self {
        let then = |left| then(send_result(left));
        self.add(chan.channel(), Side::Send, Some(value), then)
    }

    fn add<T>(
        &mut self,
        channel: Target<'a, T>,
        side: Side,
        slot: Option<T>,
        then: impl FnOnce(Option<T>) -> R + 'a,
    ) -> &mut Self {
        self.0.push(Box::new(ArmParts {
            channel,
            side,
            slot,
            outcome: None,
            then,
        }));
        self
    }

    /// Waits until an arm is ready and carries it out. With no arms, it waits for ever.
    #[expect(clippy::missing_panics_doc, reason = "it cannot panic")]
    pub fn wait(self) -> R {
        self.run(true).expect("a select that waits chooses an arm")
    }

    /// Carries out an arm if one is ready, as a `select!` with `default` does.
    pub fn try_wait(self) -> Option<R> {
        self.run(false)
    }

    fn run(mut self, may_park: bool) -> Option<R> {
        let mut operations = Vec::from_iter(self.0.iter_mut().map(|listed| listed.operation()));
        let mut arms = Vec::from_iter(operations.iter_mut().map(|operation| operation.to_arm()));
        let mut keys = Vec::from_iter(arms.iter().map(|_| None));
        let mut order = Vec::from_iter(0..arms.len());
        run(&mut arms, Keys(&mut keys), &mut order, may_park);
        drop(keys);
        drop(operations);
        self.0.into_iter().find_map(ListedArm::finish)
    }
}

impl<R> Default for Select<'_, R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<R> fmt::Debug for Select<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select")
            .field("arms", &self.0.len())
            .finish()
    }
}

/// An [`ArmParts`] without the type of its channel.
trait ListedArm<R> {
    fn operation(&mut self) -> Box<dyn Case + '_>;

    /// Calls the arm's function if the arm was chosen.
    fn finish(self: Box<Self>) -> Option<R>;
}

/// One arm of a [`Select`], with the places that its operation borrows.
struct ArmParts<'a, T, F> {
    channel: Target<'a, T>,
    side: Side,
    slot: Option<T>,
    outcome: Option<Option<T>>,
    then: F,
}

impl<T, R, F: FnOnce(Option<T>) -> R> ListedArm<R> for ArmParts<'_, T, F> {
    fn operation(&mut self) -> Box<dyn Case + '_> {
        let operation = Operation::new(self.channel, self.side, &mut self.slot, &mut self.outcome);
        Box::new(operation)
    }

    fn finish(self: Box<Self>) -> Option<R> {
        self.outcome.map(self.then)
    }
}
