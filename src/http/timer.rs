//! A timer for a deadline that keeps moving.

use std::task::Context;
use std::time::Instant;

use crate::time::{self, FuncTimer};

/// Wakes a task at a deadline. A deadline that moves later leaves the timer heap alone: the timer
/// fires early, once, and is set again.
#[derive(Default)]
pub(super) struct Timer(Option<(Instant, FuncTimer)>);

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
        if !matches!(self.0, Some((set, _)) if now < set && set <= deadline) {
            let waker = cx.waker().clone();
            let timer = time::after_func(deadline - now, move || waker.wake_by_ref());
            *self = Self(Some((deadline, timer)));
        }
        false
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some((_, timer)) = &self.0 {
            timer.stop();
        }
    }
}

pub(super) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= time::now())
}

/// The earlier of two deadlines, where `None` is never.
pub(super) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}
