//! Parking for a lock, and the two ways in which that can end without the lock: the caller gives
//! up, or the monitor withdraws a goroutine whose worker is stuck.

use std::convert::Infallible;
use std::io;

use crate::runtime::stuck::Withdrawable;
use crate::runtime::{Nanos, WaitReason, park, park_until, poll_failed, poll_succeeded};

/// A wait was given up because its time had run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("wait timed out")]
#[non_exhaustive]
pub struct TimedOut;

impl From<TimedOut> for io::Error {
    fn from(error: TimedOut) -> Self {
        Self::new(io::ErrorKind::TimedOut, error)
    }
}

/// What makes a caller give up waiting.
pub(crate) trait WaitLimit {
    type Error;

    /// Fails once the limit is reached.
    fn check(&self) -> Result<(), Self::Error>;

    /// Parks, but not beyond the limit.
    fn park(&self, reason: WaitReason) {
        park(reason);
    }
}

/// The limit that is never reached.
pub(super) struct Forever;

impl WaitLimit for Forever {
    type Error = Infallible;

    #[inline]
    fn check(&self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl WaitLimit for Nanos {
    type Error = TimedOut;

    fn check(&self) -> Result<(), TimedOut> {
        if Self::now() >= *self {
            return Err(TimedOut);
        }
        Ok(())
    }

    fn park(&self, reason: WaitReason) {
        park_until(*self, reason);
    }
}

/// A function that returns a reason to give up. Whoever makes it do so must unpark the caller.
impl<E, F: Fn() -> Option<E>> WaitLimit for F {
    type Error = E;

    fn check(&self) -> Result<(), E> {
        match self() {
            Some(reason) => Err(reason),
            None => Ok(()),
        }
    }
}

/// One call's wait for a lock.
pub(super) struct LockWait<'a, L> {
    limit: &'a L,
    reason: WaitReason,
    withdrawable: Withdrawable,
}

impl<'a, L: WaitLimit> LockWait<'a, L> {
    pub(super) fn new(limit: &'a L, reason: WaitReason) -> Self {
        Self {
            limit,
            reason,
            withdrawable: Withdrawable::default(),
        }
    }

    /// Parks once, and returns whether the caller was withdrawn, and so must start over.
    ///
    /// `withdraw` takes the caller out of its queue, or releases the lock if the caller has been
    /// given that. It has also been called if the result is an error.
    pub(super) fn park(&mut self, withdraw: impl Fn() + Sync) -> Result<bool, L::Error> {
        if let Err(error) = self.limit.check() {
            withdraw();
            return Err(error);
        }
        let park = || self.limit.park(self.reason);
        Ok(self.withdrawable.park(park, &withdraw))
    }

    /// Parks until `is_served`, and returns false if the caller was withdrawn first.
    pub(super) fn until(
        &mut self,
        is_served: impl Fn() -> bool,
        withdraw: impl Fn() + Sync,
    ) -> Result<bool, L::Error> {
        while !is_served() {
            if self.park(&withdraw)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Tells the scheduler how an attempt to lock without waiting went, so that a loop of failed
/// attempts lets the holder run.
#[inline]
pub(super) fn polled<G>(guard: Option<G>) -> Option<G> {
    match guard {
        Some(_) => poll_succeeded(),
        None => poll_failed(),
    }
    guard
}
