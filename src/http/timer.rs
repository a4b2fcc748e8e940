//! A timer for a deadline that keeps moving.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use crate::time::{self, Sleep};

/// Wakes a task at a deadline. A deadline that moves later leaves the timer heap alone: the timer
/// fires early, once, and is set again.
#[derive(Default)]
pub(super) struct Timer(Option<Armed>);

struct Armed {
    at: Instant,
    sleep: Sleep,
    relay: Arc<Relay>,
}

/// Passes a wake of the sleep on to the task, and records that the sleep must be polled again. A
/// wake does not prove that the time has come: the sleep may only have yielded.
struct Relay {
    is_woken: AtomicBool,
    task: Waker,
}

impl Timer {
    /// Whether `deadline` has been reached. If not, the task is woken when it is, or sooner.
    pub(super) fn has_reached(&mut self, deadline: Option<Instant>, cx: &mut Context<'_>) -> bool {
        let Some(deadline) = deadline else {
            return false;
        };
        self.0
            .take_if(|it| deadline < it.at || !it.relay.task.will_wake(cx.waker()));
        loop {
            let armed = self.0.get_or_insert_with(|| Armed::new(deadline, cx));
            if !armed.has_ended() {
                return false;
            }
            if self.0.take().is_some_and(|armed| armed.at == deadline) {
                return true;
            }
        }
    }
}

impl Armed {
    fn new(at: Instant, cx: &Context<'_>) -> Self {
        let relay = Arc::new(Relay {
            is_woken: AtomicBool::new(true),
            task: cx.waker().clone(),
        });
        let sleep = time::sleep_async(at.saturating_duration_since(time::now()));
        Self { at, sleep, relay }
    }

    fn has_ended(&mut self) -> bool {
        if !self.relay.is_woken.swap(false, SeqCst) {
            return false;
        }
        let waker = Waker::from(Arc::clone(&self.relay));
        let polled = Pin::new(&mut self.sleep).poll(&mut Context::from_waker(&waker));
        polled.is_ready() || has_passed(Some(self.at))
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.task.wake_by_ref();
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
