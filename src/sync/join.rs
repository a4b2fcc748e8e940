//! Waiting for a goroutine in a select, or with a limit.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use super::chan::{Channel, RecvEnd};
use super::{Chan, TimedOut, WaitLimit};
use crate::runtime::{JoinHandle, Nanos, WaitReason, Waiter, maybe_yield};

impl<T> JoinHandle<T> {
    /// Lets a `select!` wait for the goroutine: a `recv` arm on the result is ready once it has
    /// finished. After that, [`join`](Self::join) returns at once.
    ///
    /// ```
    /// use gonet::{select, sync::Chan};
    ///
    /// let (mut worker, quit) = (gonet::go(|| 6 * 7), Chan::<()>::new(0));
    /// let answer = select! {
    ///     recv(worker.finished()) => worker.join().ok(),
    ///     recv(quit) => None,
    /// };
    /// assert_eq!(answer, Some(42));
    /// ```
    pub fn finished(&mut self) -> Finished<'_> {
        let chan = Chan::new(0);
        let closes = Waker::from(Arc::new(CloseOnWake(chan.clone())));
        if !self.wake_at_end(closes.into()) {
            chan.close();
        }
        Finished {
            chan,
            handle: PhantomData,
        }
    }

    /// Waits for the goroutine to finish, but no longer than `timeout`. After `Ok`,
    /// [`join`](Self::join) returns at once.
    ///
    /// # Errors
    ///
    /// If the time runs out first. The goroutine runs on.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<(), TimedOut> {
        self.wait_within(&Nanos::after(timeout))
    }

    pub(crate) fn wait_within<L: WaitLimit>(&mut self, limit: &L) -> Result<(), L::Error> {
        maybe_yield();
        if self.wake_at_end(Waiter::current()) {
            while !self.is_finished() {
                limit.check()?;
                limit.park(WaitReason::Join);
            }
        }
        Ok(())
    }
}

/// The end of a goroutine, which a select sees as a channel that is closed.
///
/// It comes from [`JoinHandle::finished`].
#[derive(Debug)]
#[must_use = "it does nothing outside a select"]
pub struct Finished<'a> {
    chan: Chan<()>,
    /// A goroutine wakes only its latest waiter, so the handle must not be used meanwhile.
    handle: PhantomData<&'a mut ()>,
}

impl RecvEnd for Finished<'_> {
    type Item = ();

    fn channel(&self) -> Option<&Channel<()>> {
        self.chan.channel()
    }
}

struct CloseOnWake(Chan<()>);

impl Wake for CloseOnWake {
    fn wake(self: Arc<Self>) {
        self.0.close();
    }
}
