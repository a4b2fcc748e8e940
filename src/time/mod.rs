//! Sleeping, timers and tickers, and the arithmetic of deadlines.
//!
//! Times are std's [`Instant`](std::time::Instant) and [`Duration`](std::time::Duration). Nothing
//! here fires early, and any duration is safe: one too long for the clock never ends.

mod deadline;
mod sleep;

pub use deadline::{from_now, until};
pub use sleep::sleep;
