//! Locks whose waiters park, so that the other goroutines of a worker keep running.

mod cond;
mod line;
#[cfg(all(test, loom))]
mod loom_models;
mod mutex;
mod once;
mod raw_mutex;
mod raw_rwlock;
mod rwlock;
mod wait_group;

pub use cond::Cond;
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use wait_group::WaitGroup;
