//! The netpoller: parks a caller until its socket is ready, its deadline passes or it is closed.
//!
//! Sockets reach it through [`Registration`] alone, and timers through [`start_timer`].

#[cfg_attr(all(test, loom), path = "../loom/kernel.rs")]
pub(crate) mod epoll;
mod poll_cache;
mod poll_desc;
mod poller;
mod registration;
mod rounds;
mod timer;
mod wait_slot;

pub(crate) use super::task::wait_queue::{WatchId, Watcher, Watchers};
pub(crate) use poll_desc::{Mode, PollError};
pub(crate) use registration::{Edges, Next, Registration};
pub(crate) use timer::{
    Alarm, Rearm, TimerHandle, park_until, prepare_timers, queue_timer, start_timer,
    try_start_timer,
};

pub(super) use epoll::{Block, Events};
pub(super) use poll_cache::POLL_CACHE;
pub(crate) use poller::Poller;
