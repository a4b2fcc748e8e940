//! Deadlines for code that is polled.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use crate::runtime::{Alarm, TimerHandle, start_timer};
use crate::time;

/// How many times in one stall timeout a [`StallClock`] looks for progress that wakes nobody.
const CHECKS_PER_TIMEOUT: u32 = 32;

/// An entry in the runtime's timer heap that wakes a task. A deadline that moves later leaves the
/// heap alone: the timer fires early, once, and is set again.
#[derive(Default)]
pub(super) struct Timer(Option<(Arc<TaskAlarm>, TimerHandle)>);

struct TaskAlarm {
    at: Instant,
    task: Waker,
    has_rung: AtomicBool,
}

impl Timer {
    /// Whether `deadline` has been reached. If not, the task is woken when it is, or sooner.
    pub(super) fn has_reached(&mut self, deadline: Option<Instant>, cx: &mut Context<'_>) -> bool {
        let Some(at) = deadline else {
            return false;
        };
        if let Some((alarm, _)) = &self.0
            && alarm.at <= at
            && alarm.task.will_wake(cx.waker())
            && !alarm.has_rung.load(SeqCst)
        {
            return false;
        }
        if has_passed(deadline) {
            return true;
        }
        let alarm = Arc::new(TaskAlarm {
            at,
            task: cx.waker().clone(),
            has_rung: AtomicBool::new(false),
        });
        *self = Self(Some((alarm.clone(), start_timer(at.into(), alarm, 0))));
        false
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some((_, entry)) = self.0.take() {
            entry.cancel();
        }
    }
}

impl Alarm for TaskAlarm {
    fn ring(self: Arc<Self>, _: u64) {
        self.has_rung.store(true, SeqCst);
        self.task.wake_by_ref();
    }
}

/// Tells a peer that has stopped taking what is sent from one that is only slow.
///
/// A full socket wakes its writer only once a third of its buffer is free, which on a slow link can
/// take longer than the timeout. So the clock looks for progress at intervals.
pub(super) struct StallClock<P> {
    timeout: Option<Duration>,
    timer: Timer,
    next_check: Option<Instant>,
    /// The progress at the last check that found a change, and the time of that check.
    last_change: Option<(P, Instant)>,
}

impl<P: PartialEq> StallClock<P> {
    pub(super) fn new(timeout: Option<Duration>) -> Self {
        Self {
            timeout,
            timer: Timer::default(),
            next_check: after(time::now(), timeout.map(|it| it / CHECKS_PER_TIMEOUT)),
            last_change: None,
        }
    }

    /// Whether `progress` has been the same for the whole timeout. If not, the task is woken for the
    /// next check.
    pub(super) fn has_stalled(&mut self, progress: impl Fn() -> P, cx: &mut Context<'_>) -> bool {
        while let Some(timeout) = self.timeout
            && self.timer.has_reached(self.next_check, cx)
        {
            let (now, progress) = (time::now(), progress());
            match &self.last_change {
                Some((last, since)) if *last == progress && now - *since >= timeout => return true,
                Some((last, _)) if *last == progress => {}
                _ => self.last_change = Some((progress, now)),
            }
            let interval = Duration::from_millis(1).max(timeout / CHECKS_PER_TIMEOUT);
            self.next_check = now.checked_add(interval);
        }
        false
    }
}

pub(super) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= time::now())
}

/// The deadline of a timeout that runs from `start`.
pub(super) fn after(start: Instant, timeout: Option<Duration>) -> Option<Instant> {
    start.checked_add(timeout?)
}

/// The earlier of two deadlines, where `None` is never.
pub(super) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// As in Go, a timeout of zero is no timeout.
pub(super) fn unless_zero(timeout: impl Into<Option<Duration>>) -> Option<Duration> {
    timeout.into().filter(|timeout| !timeout.is_zero())
}
