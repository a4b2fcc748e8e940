//! The `sync` module.

mod locks;

pub use locks::{
    Cond, Mutex, MutexGuard, Once, RwLock, RwLockReadGuard, RwLockWriteGuard, WaitGroup,
};
