//! Goroutines, and the scheduler and netpoller beneath them.
//!
//! There is no runtime to build: the first [`go`] starts it. [`Config`] or the environment sets it
//! up, [`Builder`] has the options of one goroutine, and [`scope`] starts some that borrow. When a
//! program hangs, [`dump_with_stacks`] says who waits for what. The crate's `docs/scheduling.md`
//! says where goroutines start and lists the calls that can switch.
//!
//! # Sharing a thread
//!
//! Goroutines share a few worker threads. One that has started never changes thread and is never
//! preempted. A spawn site that is seen to block its thread, or to compute for long, starts its later
//! goroutines on a pool of threads instead.
//!
//! Those that have started on one worker still delay each other, can deadlock on a std lock that is
//! held across a wait, and share thread-locals, of which *scoped* ones are **unsound** across a wait.
//! "What sharing a thread costs" in `docs/scheduling.md` has the whole list. [`blocking`] avoids it all
//! for one call, [`Builder::own_thread`] for one goroutine, and [`Scheduler::Threads`] for a program.

mod block_on;
mod clock;
mod config;
mod detached;
mod diagnostics;
#[cfg(all(test, loom))]
pub(crate) mod loom;
pub(crate) mod netpoll;
mod own_thread;
pub(crate) mod primitives;
mod sched;
mod scope;
pub(crate) mod sim;
mod spawn;
mod spin_lock;
mod stack;
mod sys;
mod task;
mod threads;
mod watchdog;

pub use block_on::block_on;
pub use config::{Config, Scheduler};
pub use diagnostics::{Dump, Stats, dump, dump_on_sigquit, dump_with_stacks, num_goroutine, stats};
pub use sched::{Placement, slice::gosched, worker::worker_index};
pub use scope::{Scope, ScopedJoinHandle, blocking, scope};
pub use spawn::{Builder, JoinFuture, JoinHandle, go, spawn_future};
pub use sys::raise_fd_limit;
pub use task::hooks::add_switch_hook;
pub use task::locals::LocalKey;
pub use task::state::no_yield;
pub use watchdog::{Stall, set_stall_handler};

pub(crate) use clock::Nanos;
pub(crate) use detached::{drop_on_goroutine, go_detached};
pub(crate) use netpoll::{
    Alarm, Rearm, TimerHandle, park_until, prepare_timers, queue_timer, start_timer,
    try_start_timer,
};
pub(crate) use sched::slice::{
    maybe_yield, maybe_yield_before_syscall, poll_failed, poll_succeeded, send_failed,
    slice_is_over,
};
pub(crate) use scope::off_worker;
pub(crate) use task::cell::unjoined_panic;
pub(crate) use task::goroutine::WaitReason;
pub(crate) use task::park::{Waiter, park};
pub(crate) use task::slot::TaskSlot;
pub(crate) use task::state::{
    Interrupt, InterruptSource, interrupt_source, interrupted, replace_interrupt_source,
};
pub(crate) use task::stuck;
pub(crate) use task::wait_queue::{Ticket, WaitQueue};
#[cfg(feature = "http")]
pub(crate) use task::{site::Site, spans::carry};
pub(crate) use threads::spawn_blocking;
