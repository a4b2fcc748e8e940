//! Sleeping, timers and tickers, and the arithmetic of deadlines.
//!
//! Times are std's [`Instant`](std::time::Instant) and [`Duration`](std::time::Duration). Nothing
//! here fires early, and any duration is safe: one too long for the clock never ends. The clock
//! stands still while the machine is suspended, so that time counts towards no timer.

mod after_func;
mod after_func_once;
mod callback;
mod clock;
mod deadline;
mod sleep;
mod ticker;
mod timer;

pub use after_func::{FuncTimer, after_func};
pub use after_func_once::{OnceTimer, after_func_once};
pub use clock::{now, since};
pub use deadline::{from_now, until};
pub use sleep::{Sleep, sleep, sleep_async};
pub use ticker::Ticker;
pub use timer::{Timer, after};

pub(crate) use callback::Callback;
