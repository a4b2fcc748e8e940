//! Channels, and locks that park the goroutine rather than its worker.
//!
//! Everything here works between any mix of goroutines and plain threads. To wait on several
//! channels at once there is [`select!`](crate::select), or [`Select`] for a list of them. Async
//! code on any executor can use a channel too, through [`Chan::send_async`] and
//! [`Chan::recv_async`].
//!
//! Use these in place of std's wherever a goroutine may have to wait. std's block the worker's
//! thread, and with it the goroutine that would have ended the wait.

mod chan;
mod cond;
mod join;
#[cfg(all(test, loom))]
mod loom_models;
mod mutex;
mod once;
mod rwlock;
mod semaphore;
mod wait;
mod wait_group;

#[doc(hidden)]
pub use chan::__select;
pub use chan::{
    Chan, IntoIter, Iter, Receiver, RecvTimeoutError, Select, SendError, Sender, TryRecvError,
    TrySendError, channel,
};
pub use cond::Cond;
pub use join::Finished;
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Permit, Semaphore};
pub use wait::TimedOut;
pub use wait_group::WaitGroup;

pub(crate) use chan::{OwnedRecvFuture, RecvFuture, Ticks};
pub(crate) use wait::WaitLimit;
