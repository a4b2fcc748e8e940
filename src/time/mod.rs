//! Sleeping, timers and tickers, and the arithmetic of deadlines.
//!
//! Times are std's [`Instant`](std::time::Instant) and [`Duration`](std::time::Duration). Nothing
//! here fires early, and any duration is safe: one too long for the clock never ends. The clock
//! stands still while the machine is suspended, so that time counts towards no timer.
//!
//! # Panics
//!
//! The first timer outside a goroutine starts the runtime's poller. Whatever sets that timer, or waits
//! for it, panics if the system refuses the thread or the descriptors for that.

mod after_func;
mod clock;
mod timer;

pub use after_func::{FuncTimer, OnceTimer, after_func, after_func_once};
pub use clock::{from_now, now, since, until};
pub use timer::{Sleep, Ticker, Timer, after, sleep, sleep_async};

pub(crate) use after_func::Callback;
