//! Receiving signals on a channel, or as the end of a context: Go's `os/signal`.
//!
//! ```
//! use gonet::context::Context;
//! use gonet::signal::{self, Signal};
//! use gonet::net;
//!
//! let signals = [Signal::INTERRUPT, Signal::TERMINATE];
//! let (ctx, stop) = signal::notify_context(&Context::background(), &signals)?;
//! let listener = net::listen("tcp", "127.0.0.1:0")?;
//! # stop.stop();
//! while let Ok(conn) = ctx.run(|| listener.accept()) {
//!     gonet::go(move || conn.write(b"hello\n"));
//! }
//! // From here on, a second Ctrl-C ends the process at once.
//! stop.stop();
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The handlers are those of the `signal-hook` crate, so one that was installed before is still
//! called. When a signal's last channel is dropped and its last context is stopped, it has its
//! default action again, provided that it had that before its first subscription. That is so even
//! if other code has added a handler since.

mod dispatch;
mod notify;
mod number;

pub use notify::{Stop, notify, notify_context};
pub use number::Signal;
