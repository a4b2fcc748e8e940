//! The slots of a simulation's goroutines, and resuming one.

use std::mem;

use corosensei::CoroutineResult;

use super::scheduler::Core;
use crate::runtime::WaitReason;
use crate::runtime::sim::parts::coroutine::{Coroutine, Pause};
use crate::runtime::sim::parts::future::Stackless;
use crate::runtime::sim::parts::{
    Body, Goroutine, Identity, Pool, PooledStack, SlotIndex, TaskSlot, Trace, locals,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Parked,
    Yielded,
    Ended,
}

enum Occupant {
    None,
    /// It returns a future that is pending, or nothing if the goroutine has ended.
    OnStack(Coroutine<Option<Box<Stackless>>>),
    Future(Box<Stackless>),
}

pub(super) struct Slots {
    core: &'static Core,
    stacks: &'static Pool,
    entries: Vec<(&'static Goroutine, Occupant)>,
    vacant: Vec<SlotIndex>,
}

impl Slots {
    pub(super) fn new(core: &'static Core, stacks: &'static Pool) -> Self {
        Self {
            core,
            stacks,
            entries: Vec::new(),
            vacant: Vec::new(),
        }
    }

    pub(super) fn record(&self, index: SlotIndex) -> &'static Goroutine {
        self.entries[index as usize].0
    }

    pub(super) fn insert(
        &mut self,
        identity: Identity,
        body: Body,
        stack: PooledStack,
    ) -> SlotIndex {
        let index = self.vacant.pop().unwrap_or_else(|| {
            let index = self.entries.len();
            let mut records = self.core.records.lock();
            if records.len() == index {
                records.push(Goroutine::vacant(Some(TaskSlot::new(
                    self.core,
                    index as SlotIndex,
                ))));
            }
            self.entries.push((records[index], Occupant::None));
            index as SlotIndex
        });
        let (record, occupant) = &mut self.entries[index as usize];
        // A wake that its last occupant left must not reach into this run.
        record.slot.as_ref().expect("it has one").end_park();
        record.occupy(identity);
        *occupant = Occupant::OnStack(Coroutine::new(stack, move || match body {
            Body::Closure(task) => {
                task.run(&locals::drop_all);
                locals::drop_all();
                None
            }
            Body::Poll(_) => unreachable!("only the workers unpin a future"),
            Body::Future(future) => poll(Stackless::new(future)),
        }));
        index
    }

    pub(super) fn resume(&mut self, index: SlotIndex) -> Outcome {
        let (record, occupant) = &mut self.entries[index as usize];
        let slot = record.slot.as_ref().expect("it has one");
        let mut coroutine = match mem::replace(occupant, Occupant::None) {
            Occupant::OnStack(coroutine) => coroutine,
            Occupant::Future(future) => {
                slot.end_park();
                record.end_wait();
                let stack = self
                    .stacks
                    .reserve()
                    .redeem()
                    .expect("no stack for a future");
                Coroutine::new(stack, move || poll(future))
            }
            Occupant::None => unreachable!("only a goroutine that is suspended can be ready"),
        };
        Goroutine::set_current(Some(record));
        let result = coroutine.resume();
        Goroutine::set_current(None);
        match result {
            CoroutineResult::Yield(pause) => {
                *occupant = Occupant::OnStack(coroutine);
                if pause == Pause::Yielded {
                    Outcome::Yielded
                } else {
                    Outcome::Parked
                }
            }
            CoroutineResult::Return(pending) => {
                coroutine.into_stack().release(false);
                let Some(future) = pending else {
                    record.vacate();
                    self.vacant.push(index);
                    return Outcome::Ended;
                };
                record.begin_wait(WaitReason::Future, None);
                *occupant = Occupant::Future(future);
                // A future that was woken during its poll has asked to yield.
                if slot.begin_park() {
                    Outcome::Parked
                } else {
                    Outcome::Yielded
                }
            }
        }
    }

    pub(super) fn traces(&mut self) -> Vec<(u64, Trace)> {
        let mut traces = Vec::new();
        for (record, occupant) in &mut self.entries {
            if let Occupant::OnStack(coroutine) = occupant {
                traces.extend(coroutine.trace().map(|trace| (record.id(), trace)));
            }
        }
        traces
    }
}

/// What is left is leaked, since its destructors are the user's code.
impl Drop for Slots {
    fn drop(&mut self) {
        self.entries.drain(..).for_each(mem::forget);
    }
}

fn poll(future: Box<Stackless>) -> Option<Box<Stackless>> {
    let pending = future.poll(&locals::drop_all);
    if pending.is_none() {
        locals::drop_all();
    }
    pending
}
