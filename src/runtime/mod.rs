//! Goroutines, and the scheduler and netpoller beneath them.
//!
//! There is no runtime to build: the first [`go`] starts it. [`Config`] or the environment sets it
//! up, [`Builder`] has the options of one goroutine, and [`scope`] starts some that borrow. When a
//! program hangs, [`dump_with_stacks`] says who waits for what. The crate's `docs/scheduling.md`
//! says where goroutines start and lists the calls that can switch.
//!
//! # Sharing a thread
//!
//! Goroutines have stacks of their own and share a few worker threads. One that has started never
//! changes thread and is never preempted. The compiler warns of none of what follows from that.
//!
//! | hazard | way out |
//! | --- | --- |
//! | A call that blocks the *thread*, such as file I/O, std's `sleep` or a long computation, holds up every goroutine of that worker. | [`blocking`], [`time::sleep`](crate::time::sleep), [`gosched`] |
//! | A std lock that is held across a call that can wait, even one that need not, deadlocks the worker if another goroutine there wants it. | the locks in [`sync`](crate::sync), `try_send`, [`no_yield`] |
//! | A worker's goroutines share its thread-locals. A thread-local `RefCell` that is borrowed across a switch panics in the next borrower. | [`goroutine_local!`](crate::goroutine_local), [`add_switch_hook`], [`Builder::own_thread`] |
//! | *Scoped* thread-locals assume that scopes end in the reverse order of their start, so they are **unsound** across a switch. | [`Builder::own_thread`] |
//! | While a destructor waits in the middle of a panic, the worker's other goroutines seem to be panicking too, and can poison a std lock that they release. | the locks in [`sync`](crate::sync) |
//! | A panic hook that waits or yields lets other goroutines run, and std aborts the process if one of them panics meanwhile. | in a hook, use std's I/O and channels, not gonet's |
//! | `process::exit` destroys the calling worker's thread-locals. If one of their destructors waits or yields, other goroutines resume, which is **unsound** if they have borrowed one. | exit from `main`, or inside [`blocking`] |
//! | A stack is 256 KiB by default and does not grow. An overflow aborts the process. | [`Builder::stack_size`], [`Config::stack_size`] |
//!
//! With [`Scheduler::Threads`] every goroutine is a thread, which leaves only the last.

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

pub use block_on::block_on;
pub use config::{Config, Scheduler};
pub use diagnostics::{
    Dump, Stall, Stats, dump, dump_on_sigquit, dump_with_stacks, num_goroutine, set_stall_handler,
    stats,
};
pub use sched::{Placement, gosched, worker_index};
pub use scope::{Scope, ScopedJoinHandle, blocking, scope};
pub use spawn::{Builder, JoinFuture, JoinHandle, go, spawn_future};
pub use sys::raise_fd_limit;
pub use task::hooks::add_switch_hook;
pub use task::locals::LocalKey;
pub use task::state::no_yield;

pub(crate) use clock::Nanos;
pub(crate) use detached::{drop_on_goroutine, go_detached};
pub(crate) use netpoll::{
    Alarm, TimerHandle, park_until, prepare_timers, start_timer, try_start_timer,
};
pub(crate) use sched::{
    maybe_yield, maybe_yield_before_syscall, poll_failed, poll_succeeded, send_failed,
    slice_is_over,
};
pub(crate) use scope::off_worker;
pub(crate) use task::cell::unjoined_panic;
pub(crate) use task::goroutine::WaitReason;
pub(crate) use task::park::{Waiter, park};
pub(crate) use task::state::{
    Interrupt, InterruptSource, interrupt_source, interrupted, replace_interrupt_source,
};
pub(crate) use task::stuck;
pub(crate) use task::wait_queue::{Ticket, WaitQueue};
#[cfg(feature = "http")]
pub(crate) use task::{site::Site, spans::carry};
pub(crate) use threads::spawn_blocking;
