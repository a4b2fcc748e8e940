//! Channels and `select!`.
//!
//! A channel is a buffer and two lists of waiters under one lock. Whoever finds a waiter does both
//! sides of the exchange and then wakes it, so a woken caller has nothing left to do. The entries
//! of the lists live on the waiters' stacks, which is why no operation allocates. Futures wait in
//! queues of their own, and make the exchange when they are polled.

mod arm;
mod backlog;
mod channel;
mod error;
mod future;
mod handle;
mod lock;
#[cfg(all(test, loom))]
mod loom_models;
mod macros;
mod node;
mod pending;
mod receiver;
mod schedule;
mod select;
mod select_list;
mod sender;
mod state;
mod wait_list;
mod wakeups;

pub use error::{RecvTimeoutError, SendError, TryRecvError, TrySendError};
pub use handle::Chan;
pub use receiver::{IntoIter, Iter, Receiver};
pub use select_list::Select;
pub use sender::{Sender, channel};

pub(super) use arm::RecvEnd;
pub(super) use channel::Channel;
pub(crate) use future::OwnedRecvFuture;
pub(crate) use schedule::Ticks;

/// What `select!` expands to. It is no part of the API.
#[doc(hidden)]
pub mod __select {
    pub use super::arm::{Operation, RecvEnd, SendEnd};
    pub use super::select::select;
}
