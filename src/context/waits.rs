//! The waits of [`sync`](crate::sync) that a context can end.
//!
//! A context that has ended fails an attempt to take a lock even if the lock is free, so that a loop
//! which never has to wait still stops. A wait for work to finish succeeds if the work has finished.

use super::{Context, Error};
use crate::runtime::{JoinHandle, WaitReason, park};
use crate::select;
use crate::sync::{
    Cond, Mutex, MutexGuard, Permit, RwLock, RwLockReadGuard, RwLockWriteGuard, Semaphore,
    TryRecvError, WaitGroup, WaitLimit,
};

impl WaitLimit for Context {
    type Error = Error;

    fn check(&self) -> Result<(), Error> {
        self.err().map_or(Ok(()), Err)
    }

    fn park(&self, reason: WaitReason) {
        let _unparks = self.unpark_caller_at_end();
        if self.err().is_none() {
            park(reason);
        }
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Like [`lock`](Self::lock), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    pub fn lock_context(&self, ctx: &Context) -> Result<MutexGuard<'_, T>, Error> {
        ctx.check()?;
        self.lock_within(ctx)
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Like [`read`](Self::read), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    pub fn read_context(&self, ctx: &Context) -> Result<RwLockReadGuard<'_, T>, Error> {
        ctx.check()?;
        self.read_within(ctx)
    }

    /// Like [`write`](Self::write), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    pub fn write_context(&self, ctx: &Context) -> Result<RwLockWriteGuard<'_, T>, Error> {
        ctx.check()?;
        self.write_within(ctx)
    }
}

impl Semaphore {
    /// Like [`acquire`](Self::acquire), but gives up when `ctx` ends.
    ///
    /// As in Go, a `weight` above the semaphore's size waits until `ctx` ends, and does not delay
    /// other callers.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    #[doc(alias = "Acquire")]
    pub fn acquire_context(&self, ctx: &Context, weight: usize) -> Result<Permit, Error> {
        ctx.check()?;
        self.acquire_within(weight, ctx)
    }
}

impl Cond {
    /// Like [`wait`](Self::wait), but gives up when `ctx` ends. Either way it locks the mutex
    /// again, which the context does not limit. A waiter that gives up has used no signal.
    pub fn wait_context<'a, T: ?Sized>(
        &self,
        ctx: &Context,
        guard: MutexGuard<'a, T>,
    ) -> (MutexGuard<'a, T>, Result<(), Error>) {
        self.wait_within(guard, ctx)
    }
}

impl WaitGroup {
    /// Like [`wait`](Self::wait), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it ends before the count is zero. The tasks run on.
    pub fn wait_context(&self, ctx: &Context) -> Result<(), Error> {
        let finished = self.finished();
        select! {
            recv(finished) => Ok(()),
            recv(ctx.done()) => match finished.try_recv() {
                Err(TryRecvError::Empty) => ctx.check(),
                _ => Ok(()),
            },
        }
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the goroutine to finish, but gives up when `ctx` ends. After `Ok`,
    /// [`join`](Self::join) returns at once.
    ///
    /// # Errors
    ///
    /// The context's error, if it ends before the goroutine does. The goroutine runs on.
    pub fn wait_context(&mut self, ctx: &Context) -> Result<(), Error> {
        self.wait_within(ctx)
    }
}
