//! Channels and `select!`.
//!
//! A channel is a buffer and two lists of waiters under one lock. Whoever finds a waiter does both
//! sides of the exchange and then wakes it, so a woken caller has nothing left to do. The entries
//! of the lists live on the waiters' stacks, which is why no operation allocates. Futures wait in
//! queues of their own, and make the exchange when they are polled.

mod backlog;
mod channel;
mod future;
mod handles;
mod lock;
#[cfg(all(test, loom))]
mod loom_models;
mod macros;
mod schedule;
mod select;
mod wait_list;

pub use handles::{
    Chan, IntoIter, Iter, Receiver, RecvTimeoutError, SendError, Sender, TryRecvError,
    TrySendError, channel,
};
pub use select::Select;

pub(super) use channel::Channel;
pub(crate) use future::{OwnedRecvFuture, RecvFuture};
pub(crate) use schedule::Ticks;
pub(super) use select::RecvEnd;

/// What `select!` expands to. It is no part of the API.
#[doc(hidden)]
pub mod __select {
    pub use super::select::{Operation, RecvEnd, SendEnd, select, send_result};
}
