//! Goroutines, and the scheduler and netpoller beneath them.
//!
//! There is no runtime to build: the first [`go`] starts it. Goroutines have stacks of their own
//! and share a few worker threads. One that has started never changes thread and is never
//! preempted, so a call that blocks the *thread* (a std lock held across a wait, file I/O, a long
//! computation) holds up every goroutine on that worker. The ways out are [`blocking`], the locks
//! in [`sync`](crate::sync), [`Builder::own_thread`] and [`Scheduler::Threads`].
//!
//! The goroutines of a worker share its thread-locals. A thread-local `RefCell` borrowed across a
//! wait panics in the next borrower, and *scoped* thread-locals, which assume that scopes end in
//! the reverse order of their start, are unsound across one.

mod block_on;
mod blocking;
mod borrow;
mod brief_mutex;
mod clock;
mod config;
mod diagnostics;
mod goroutine;
mod interrupt;
#[cfg(all(test, loom))]
pub(crate) mod model;
pub(crate) mod netpoll;
mod os;
mod packet;
mod park;
pub(crate) mod primitives;
mod sched;
mod spawn;
mod stack;
mod standby;
mod wait_queue;

pub use block_on::block_on;
pub use borrow::{Scope, ScopedJoinHandle, blocking, scope};
pub use config::{Config, Scheduler};
pub use diagnostics::{Dump, Stats, dump, dump_on_sigquit, stats};
pub use os::raise_fd_limit;
pub use sched::{gosched, num_goroutine, worker_index};
pub use spawn::{Builder, JoinHandle, go};

pub(crate) use blocking::spawn_blocking;
pub(crate) use borrow::off_worker;
pub(crate) use clock::Nanos;
pub(crate) use goroutine::WaitReason;
pub(crate) use interrupt::{
    Interrupt, InterruptSource, interrupt_source, interrupted, replace_interrupt_source,
};
pub(crate) use netpoll::{Alarm, TimerHandle, start_timer, try_start_timer};
pub(crate) use park::{Waiter, park, park_until};
pub(crate) use sched::{spend_budget, spread_children};
pub(crate) use wait_queue::{Ticket, WaitQueue};
