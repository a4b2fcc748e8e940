//! Cancellation, deadlines and request-scoped values that travel down a tree of calls.
//!
//! A [`Context`] ends when it is cancelled, when its deadline passes or when its parent ends. Code
//! learns of that by selecting on [`Context::done`], and [`Context::run`] passes it on to blocked
//! network calls.
//!
//! ```
//! use gonet::context::{Context, Error};
//! use gonet::{select, sync::Chan};
//! use std::time::Duration;
//!
//! fn next_job(ctx: &Context, jobs: &Chan<u32>) -> Result<Option<u32>, Error> {
//!     select! {
//!         recv(jobs) -> job => Ok(job),
//!         recv(ctx.done()) => Err(ctx.err().unwrap()),
//!     }
//! }
//!
//! let (ctx, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
//! assert_eq!(next_job(&ctx, &Chan::new(0)), Err(Error::DeadlineExceeded));
//! ```

mod handle;
mod run;
mod tree;
mod values;
mod waits;

pub use handle::{Cancel, Context, Error};
pub use run::shield;
pub use waits::AfterFunc;
