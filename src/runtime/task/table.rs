//! The goroutines that have started on one thread, and running them. A worker and a simulation each
//! have such a table, and differ in which slot they resume next.

use std::mem;

use corosensei::CoroutineResult;

use super::coroutine::{Coroutine, Pause};
use super::future::Stackless;
use super::goroutine::{Body, Goroutine, Identity, WaitReason};
use super::locals;
use super::slot::{SlotIndex, TaskSlot};
use super::trace::Trace;
use crate::runtime::stack::{Pool, PooledStack, Reservation};

/// How a time slice ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Parked,
    Yielded,
    /// It is a future, and found no stack to be polled on. It is parked until somebody wakes it.
    LackedStack,
    /// Its slot must now be [vacated](SlotTable::vacate).
    Ended,
}

enum Occupant {
    None,
    /// It returns a future that is pending, or nothing if the goroutine has ended.
    OnStack(Coroutine<Option<Box<Stackless>>>),
    Future(Box<Stackless>),
}

struct Slot<T> {
    record: &'static Goroutine,
    parking: &'static TaskSlot,
    occupant: Occupant,
    data: T,
}

impl<T> Slot<T> {
    /// Returns the stack of the coroutine, which has returned.
    #[inline(always)]
    fn replace_coroutine(&mut self, next: Occupant) -> PooledStack {
        match mem::replace(&mut self.occupant, next) {
            Occupant::OnStack(coroutine) => coroutine.into_stack(),
            _ => unreachable!("it has just run"),
        }
    }
}

/// `T` is what the scheduler keeps for each goroutine.
pub(crate) struct SlotTable<T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<SlotIndex>,
    /// Of the default size.
    stacks: &'static Pool,
    /// The stack for the next poll of a future, so that futures go on when stacks have run out.
    poll_stack: Option<PooledStack>,
    /// Whether a future has ever been polled here, so that `poll_stack` is worth keeping.
    polls_futures: bool,
    /// The last that a goroutine does before its result can be seen.
    finish: fn(),
}

impl<T> SlotTable<T> {
    /// Each goroutine calls `finish` at its end, which must drop its locals and count it.
    pub(crate) fn new(stacks: &'static Pool, finish: fn()) -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
            stacks,
            poll_stack: None,
            polls_futures: false,
            finish,
        }
    }

    /// A stack for one poll of a future: the one that `reservation` has claimed, or else the spare.
    #[inline]
    pub(crate) fn stack_for_poll(&mut self, reservation: &mut Reservation) -> Option<PooledStack> {
        self.polls_futures = true;
        if !reservation.is_claimed() && self.poll_stack.is_some() {
            return self.poll_stack.take();
        }
        reservation.redeem().ok()
    }

    /// Gives a goroutine a slot, for a first [`resume`](Self::resume). If the table must grow,
    /// `new_record` makes the record of the new slot.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        identity: Identity,
        body: Body,
        stack: PooledStack,
        data: T,
        new_record: impl FnOnce(SlotIndex) -> &'static Goroutine,
    ) -> SlotIndex {
        let finish = self.finish;
        let occupant = Occupant::OnStack(Coroutine::new(stack, move || {
            match body {
                Body::Closure(task) => task.run(&finish),
                Body::Future(future) => return poll(Stackless::new(future), finish),
                Body::Poll(future) => future.poll(),
            }
            // Dropping a result that nobody joins may have set a goroutine-local again.
            locals::drop_all();
            None
        }));
        if let Some(index) = self.vacant.pop() {
            let slot = &mut self.slots[index as usize];
            slot.record.occupy(identity);
            (slot.occupant, slot.data) = (occupant, data);
            return index;
        }
        let index = SlotIndex::try_from(self.slots.len());
        let index = index.expect("memory runs out before slot indices do");
        let record = new_record(index);
        record.occupy(identity);
        self.slots.push(Slot {
            record,
            parking: record.slot.as_ref().expect("it was made for a slot"),
            occupant,
            data,
        });
        index
    }

    #[inline(always)]
    pub(crate) fn data(&mut self, index: SlotIndex) -> &mut T {
        &mut self.slots[index as usize].data
    }

    pub(crate) fn parking(&self, index: SlotIndex) -> &'static TaskSlot {
        self.slots[index as usize].parking
    }

    /// Runs one time slice of a goroutine that is ready.
    #[inline(always)]
    pub(crate) fn resume(&mut self, index: SlotIndex) -> Outcome {
        if matches!(self.slots[index as usize].occupant, Occupant::Future(_)) {
            self.lend_stack(index);
        }
        let slot = &mut self.slots[index as usize];
        let Occupant::OnStack(coroutine) = &mut slot.occupant else {
            debug_assert!(matches!(slot.occupant, Occupant::Future(_)));
            return Outcome::LackedStack;
        };
        Goroutine::set_current(Some(slot.record));
        let result = coroutine.resume();
        Goroutine::set_current(None);
        match result {
            CoroutineResult::Yield(Pause::Parked) => Outcome::Parked,
            CoroutineResult::Yield(Pause::Yielded) => Outcome::Yielded,
            CoroutineResult::Return(Some(pending)) => self.suspend_future(index, pending),
            CoroutineResult::Return(None) => Outcome::Ended,
        }
    }

    /// Readies a future for a poll, or parks it again if there is no stack for that.
    fn lend_stack(&mut self, index: SlotIndex) {
        let stack = self.stack_for_poll(&mut self.stacks.reserve());
        let (slot, finish) = (&mut self.slots[index as usize], self.finish);
        slot.parking.end_park();
        let Some(stack) = stack else {
            slot.parking.begin_park();
            return;
        };
        slot.record.end_wait();
        if let Occupant::Future(future) = mem::replace(&mut slot.occupant, Occupant::None) {
            slot.occupant = Occupant::OnStack(Coroutine::new(stack, move || poll(future, finish)));
        }
    }

    /// Takes the stack back from a future whose poll has returned `Pending`.
    fn suspend_future(&mut self, index: SlotIndex, pending: Box<Stackless>) -> Outcome {
        let slot = &mut self.slots[index as usize];
        let stack = slot.replace_coroutine(Occupant::Future(pending));
        slot.record.begin_wait(WaitReason::Future, None);
        // A future that was woken during its poll has asked to yield.
        let must_wait = slot.parking.begin_park();
        self.polls_futures = true;
        self.release_stack(stack, false);
        if must_wait {
            Outcome::Parked
        } else {
            Outcome::Yielded
        }
    }

    /// Frees the slot and the stack of a goroutine that has ended.
    #[inline]
    pub(crate) fn vacate(&mut self, index: SlotIndex, may_be_deep: bool) {
        let slot = &mut self.slots[index as usize];
        slot.record.vacate();
        let stack = slot.replace_coroutine(Occupant::None);
        self.vacant.push(index);
        self.release_stack(stack, may_be_deep);
    }

    /// Refills `poll_stack` before the pool. Goroutines could otherwise take every stack, and then
    /// wait for futures that have none to be polled on.
    #[inline]
    fn release_stack(&mut self, stack: PooledStack, may_be_deep: bool) {
        if self.polls_futures && self.poll_stack.is_none() && stack.is_from(self.stacks) {
            self.poll_stack = Some(stack);
        } else {
            stack.release(may_be_deep);
        }
    }

    /// Ends the table. The goroutines that are left are leaked, since their destructors are the
    /// user's code and their stacks may have been borrowed from.
    #[cfg_attr(not(feature = "sim"), allow(dead_code))]
    pub(crate) fn abandon(self) {
        for slot in self.slots {
            match slot.occupant {
                Occupant::OnStack(coroutine) => coroutine.abandon(),
                other => mem::forget(other),
            }
        }
        if let Some(stack) = self.poll_stack {
            stack.release(false);
        }
    }

    /// How many slots there are, vacant or not.
    pub(crate) fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// The number and the stack trace of the goroutine in a slot, if it is suspended on a stack.
    pub(crate) fn trace(&mut self, index: usize) -> Option<(u64, Trace)> {
        let slot = self.slots.get_mut(index)?;
        let Occupant::OnStack(coroutine) = &mut slot.occupant else {
            return None;
        };
        Some((slot.record.id(), coroutine.trace()?))
    }
}

#[inline]
fn poll(future: Box<Stackless>, finish: fn()) -> Option<Box<Stackless>> {
    let pending = future.poll(&finish);
    if pending.is_none() {
        locals::drop_all();
    }
    pending
}
