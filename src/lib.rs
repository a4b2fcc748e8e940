//! Go's `net` package over Go's kind of runtime.

#[cfg(not(target_os = "linux"))]
compile_error!("gonet needs Linux: its netpoller is built on epoll");

pub mod context;
pub mod io;
pub mod net;
pub mod runtime;
pub mod sync;
pub mod time;

pub use runtime::{block_on, blocking, go, gosched, num_goroutine};
