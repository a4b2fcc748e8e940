//! Channels that the clock sends on: those of timers and tickers.
//!
//! A tick is never buffered. A receive makes it on finding that its time has come, so a stop or a
//! reset has no stale tick to take back. The channel is in a timer heap only while a receiver
//! waits on it: until then it costs the runtime nothing, and dropping it is all the cleaning up.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Receiver;
use super::channel::{Channel, Wakeups};
use crate::runtime::sim::Origin;
use crate::runtime::{Alarm, Nanos, TimerHandle, queue_timer};

/// When a channel's ticks are due.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticks {
    pub(crate) next: Nanos,
    /// `None` makes `next` the last, and zero keeps it due however often it is taken.
    pub(crate) period: Option<Duration>,
}

impl Ticks {
    /// A single tick, `duration` from now.
    pub(crate) fn once(duration: Duration) -> Self {
        Self {
            next: Nanos::after(duration),
            period: None,
        }
    }

    fn is_due(self) -> bool {
        self.next <= Nanos::now()
    }

    /// What is left when `next` is taken at `now`. Ticks that were missed are skipped.
    fn after(self, now: Nanos) -> Option<Self> {
        let period = self.period?;
        if period.is_zero() {
            return Some(self);
        }
        let into_period = now.since(self.next).as_nanos() % period.as_nanos();
        // It is no more than the difference of two `Nanos`, so it fits.
        let next = Nanos(now.0 - into_period as u64) + period;
        Some(Self { next, ..self })
    }
}

/// While receivers wait and a tick is to come, `timer` is due no later than that tick.
pub(super) struct Schedule<T> {
    ticks: Option<Ticks>,
    value_at: fn(Nanos) -> T,
    channel: Weak<dyn Alarm>,
    timer: Option<TimerHandle>,
}

impl<T> Schedule<T> {
    pub(super) fn take_due(&mut self) -> Option<T> {
        let now = Nanos::now();
        let due = self.ticks.filter(|ticks| ticks.next <= now)?;
        self.ticks = due.after(now);
        Some((self.value_at)(due.next))
    }

    pub(super) fn arm(&mut self, wakeups: &mut Wakeups) {
        if self.timer.is_none()
            && let Some(ticks) = self.ticks
            && let Some(channel) = self.channel.upgrade()
        {
            let (timer, rearm) = queue_timer(ticks.next, channel, 0);
            self.timer = Some(timer);
            wakeups.push_rearm(rearm);
        }
    }

    pub(super) fn disarm(&mut self) {
        if let Some(timer) = self.timer.take() {
            timer.cancel();
        }
    }
}

impl Alarm for Channel<Instant> {
    /// It goes by the schedule alone, so a ring that raced with a reset does no harm.
    fn ring(self: Arc<Self>, _: u64) {
        self.update(|state, wakeups| {
            let Some(schedule) = &mut state.schedule else {
                return;
            };
            if schedule.ticks.is_some_and(Ticks::is_due) {
                let tick = |to: &mut _| *to = schedule.take_due();
                let is_taken = state.receivers.complete_next(wakeups, tick);
                if !is_taken && let Some(pending) = &mut state.pending {
                    pending.wake_all(wakeups);
                }
            }
            let is_awaited = state.has_receivers();
            let Some(schedule) = &mut state.schedule else {
                return;
            };
            match (schedule.ticks, &mut schedule.timer) {
                (Some(ticks), Some(timer)) if is_awaited => {
                    wakeups.push_rearm(timer.restart(ticks.next, self.clone(), 0));
                }
                _ => schedule.disarm(),
            }
        });
    }
}

impl Receiver<Instant> {
    /// A channel that yields the time at which each of `ticks` was due.
    pub(crate) fn scheduled(ticks: Ticks) -> Self {
        let channel = Channel::<Instant>::new(0, Origin::here());
        let schedule = Box::new(Schedule {
            ticks: Some(ticks),
            value_at: Instant::from,
            channel: Arc::<Channel<_>>::downgrade(&channel),
            timer: None,
        });
        channel.state.with(|state| state.schedule = Some(schedule));
        Self::new(channel)
    }

    /// Whether a [`scheduled`](Self::scheduled) channel has a tick to take. It never yields.
    pub(crate) fn is_due(&self) -> bool {
        let state = &self.channel.state;
        let ticks = state.with(|state| state.schedule.as_ref()?.ticks);
        ticks.is_some_and(Ticks::is_due)
    }

    /// Replaces the ticks of a [`scheduled`](Self::scheduled) channel, and returns whether one was
    /// still to be received.
    pub(crate) fn reschedule(&self, ticks: Option<Ticks>) -> bool {
        self.channel.update(|state, wakeups| {
            let is_awaited = state.has_receivers();
            let Some(schedule) = &mut state.schedule else {
                return false;
            };
            let was_pending = schedule.ticks.is_some();
            schedule.ticks = ticks;
            schedule.disarm();
            if is_awaited {
                schedule.arm(wakeups);
            }
            was_pending
        })
    }
}
