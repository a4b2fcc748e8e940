//! Channels and `select!`.
//!
//! A channel is a buffer and two lists of waiters under one lock. Whoever finds a waiter does both
//! sides of the exchange and then wakes it, so a woken caller never has to try again. The entries
//! of the lists live on the waiters' stacks, which is why no operation allocates.

mod arm;
mod backlog;
mod error;
mod handle;
mod lock;
#[cfg(all(test, loom))]
mod loom_models;
mod macros;
mod receiver;
mod schedule;
mod state;
mod wait;
mod wait_list;

pub use error::{SendError, TryRecvError, TrySendError};
pub use handle::Chan;
pub use receiver::{IntoIter, Iter, Receiver};

pub(crate) use schedule::Ticks;

/// What `select!` expands to. It is no part of the API.
#[doc(hidden)]
pub mod __select {
    pub use super::arm::{Operation, RecvEnd, SendEnd};
    pub use super::wait::select;
}
