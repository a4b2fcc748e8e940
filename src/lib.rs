//! Go's `net` package over Go's kind of runtime.

#[cfg(not(target_os = "linux"))]
compile_error!("gonet needs Linux: its netpoller is built on epoll");

pub mod context;
pub mod io;
mod macros;
pub mod net;
#[cfg(feature = "nettest")]
pub mod nettest;
pub mod runtime;
pub mod sync;
pub mod time;
#[cfg(feature = "tls")]
pub mod tls;

pub use runtime::{block_on, blocking, go, gosched, num_goroutine};
/// Go's `defer`, except that it runs at the end of the enclosing block, not of the function.
///
/// ```
/// let (ctx, cancel) = gonet::context::Context::background().with_cancel();
/// {
///     gonet::defer! { cancel.cancel() }
///     assert!(ctx.err().is_none());
/// }
/// assert!(ctx.err().is_some());
/// ```
#[doc(inline)]
pub use scopeguard::defer;
