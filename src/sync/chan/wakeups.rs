//! What an operation leaves to do once the channel's lock is released.

use std::mem::ManuallyDrop;

use crate::runtime::Waiter;

/// The waiters to wake. There is usually at most one, which needs no allocation.
///
/// It is passed by reference only. Copying it just after it was written stalls the processor for a
/// good part of what an exchange costs.
#[derive(Default)]
pub(super) struct Wakeups {
    first: Option<Waiter>,
    /// It is freed by hand, so that the usual drop is small enough to be inlined.
    others: ManuallyDrop<Vec<Waiter>>,
    /// Whether the channel must turn on its watch for stuck workers.
    pub(super) must_watch: bool,
}

impl Wakeups {
    #[inline(always)]
    pub(super) fn push(&mut self, waiter: Waiter) {
        match self.first {
            None => self.first = Some(waiter),
            Some(_) => self.push_another(waiter),
        }
    }

    #[cold]
    fn push_another(&mut self, waiter: Waiter) {
        self.others.push(waiter);
    }

    #[inline(always)]
    pub(super) fn wake(&self) {
        if let Some(first) = &self.first {
            first.unpark();
            if !self.others.is_empty() {
                wake_all(&self.others);
            }
        }
    }
}

impl Drop for Wakeups {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn free(waiters: &mut Vec<Waiter>) {
            *waiters = Vec::new();
        }

        if !self.others.is_empty() {
            free(&mut self.others);
        }
    }
}

#[cold]
fn wake_all(waiters: &[Waiter]) {
    waiters.iter().for_each(Waiter::unpark);
}

impl Extend<Waiter> for Wakeups {
    fn extend<I: IntoIterator<Item = Waiter>>(&mut self, waiters: I) {
        waiters.into_iter().for_each(|waiter| self.push(waiter));
    }
}
