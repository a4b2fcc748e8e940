//! A timer for a deadline that keeps moving.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use crate::time::{self, Sleep};

/// Wakes a task at a deadline. A deadline that moves later leaves the timer heap alone: the timer
/// fires early, once, and is set again.
#[derive(Default)]
pub(super) struct Timer(Option<Armed>);

struct Armed {
    at: Instant,
    waker: Waker,
    _sleep: Sleep,
}

impl Timer {
    /// Whether `deadline` has passed. If not, the task is woken no later than that.
    pub(super) fn has_reached(&mut self, deadline: Option<Instant>, cx: &mut Context<'_>) -> bool {
        let Some(deadline) = deadline else {
            return false;
        };
        let now = time::now();
        if deadline <= now {
            return true;
        }
        let will_do =
            |it: &Armed| now < it.at && it.at <= deadline && it.waker.will_wake(cx.waker());
        if self.0.as_ref().is_some_and(will_do) {
            return false;
        }
        let mut sleep = time::sleep_async(deadline - now);
        let has_ended = Pin::new(&mut sleep).poll(cx).is_ready();
        self.0 = Some(Armed {
            at: deadline,
            waker: cx.waker().clone(),
            _sleep: sleep,
        });
        has_ended
    }
}

pub(super) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= time::now())
}

/// The earlier of two deadlines, where `None` is never.
pub(super) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// As in Go, a timeout of zero is no timeout.
pub(super) fn unless_zero(timeout: impl Into<Option<Duration>>) -> Option<Duration> {
    timeout.into().filter(|timeout| !timeout.is_zero())
}
