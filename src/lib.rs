//! Go's `net` package, deadlines and all, over Go's kind of runtime. It needs Linux.
//!
//! You write plain blocking code. A call that would block parks its goroutine, and an epoll
//! netpoller wakes it. You need no `async`, and there is no runtime to build or pass around.
//!
//! ```
//! use gonet::{go, net, time};
//! use std::time::Duration;
//!
//! fn echo(c: net::DynConn) -> net::Result<()> {
//!     let mut buf = [0; 1024];
//!     loop {
//!         c.set_deadline(time::from_now(Duration::from_secs(30)))?;
//!         match c.read(&mut buf)? {
//!             0 => return Ok(()), // Go's io.EOF
//!             n => c.write(&buf[..n])?,
//!         };
//!     }
//! }
//!
//! fn serve(l: net::DynListener) -> net::Result<()> {
//!     loop {
//!         let c = l.accept()?;
//!         go(move || echo(c).inspect_err(|e| eprintln!("{e}")));
//!     }
//! }
//! # let l = net::listen("tcp", "127.0.0.1:0")?;
//! # let c = net::dial("tcp", &l.addr().to_string())?;
//! # go(move || serve(l));
//! # c.write(b"hello")?;
//! # c.close_write()?;
//! # assert_eq!(std::io::read_to_string(c)?, "hello");
//! # Ok::<(), net::Error>(())
//! ```
//!
//! # The model
//!
//! - **Goroutines are cheap.** [`go`](fn@go) starts one, on a stack of its own. They share a few
//!   worker threads.
//! - **Every call works from a plain thread too**, on the same objects at the same time.
//! - **Handles are shared by cloning.** That applies to conns, listeners, channels and contexts.
//!   Dropping the last handle of a socket closes it.
//! - **A blocked call can be ended from outside**: by a [deadline](net::Conn#deadlines), by a
//!   [`close`](net::Conn::close), or by a context through [`run`](context::Context::run).
//! - **Goroutines share threads, and nothing is preempted.** Code that blocks its *thread* moves to a
//!   pool by itself, but use the locks of [`sync`] in place of std's. See
//!   [what sharing costs](runtime#sharing-a-thread).
//!
//! Coming from Go, search these pages for the Go name, such as `SetDeadline`. The crate's `docs`
//! folder has a guide, `porting.md`, and a table of all of Go's `net`, `go-api.md`.
//!
//! # Features
//!
//! | feature | adds |
//! | --- | --- |
//! | `http` | the module `http`: an HTTP/1.1 and HTTP/2 server and client, with blocking handlers |
//! | `tls` | the module `tls`: TLS over any conn, with rustls |
//! | `dns` | `net::DnsConfig`, a DNS client like Go's own, and MX, NS, SRV and TXT lookups |
//! | `signal` | the module `signal`: signals on a channel, or as the end of a context |
//! | `sim` | the module `sim`: tests of your code in virtual time, on a simulated network |
//! | `nettest` | the module `nettest`: a conformance suite for conns and listeners of your own |
//! | `tokio` | Tokio's `AsyncRead` and `AsyncWrite` for [`net::AsyncConn`], without its runtime |
//! | `tracing` | spans of the `tracing` crate that stay with their goroutine |
//!
//! Only `tracing` is on by default.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(not(target_os = "linux"))]
compile_error!("gonet needs Linux: its netpoller is built on epoll");

/// Implements `Debug` for a type that has nothing to show but its name.
macro_rules! opaque_debug {
    ($name:ident) => {
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pub mod context;
pub mod errgroup;
#[cfg(feature = "http")]
pub mod http;
pub mod io;
mod macros;
#[cfg(doctest)]
mod manual;
pub mod net;
#[cfg(feature = "nettest")]
pub mod nettest;
pub mod runtime;
#[cfg(feature = "signal")]
pub mod signal;
#[cfg_attr(not(feature = "sim"), path = "sim/library.rs")]
pub mod sim;
pub mod sync;
pub mod time;
#[cfg(feature = "tls")]
pub mod tls;

#[doc(inline)]
pub use runtime::{block_on, blocking, go, gosched, num_goroutine};
/// Go's `defer`, except that it runs at the end of the enclosing block, not of the function.
///
/// The body borrows what it names until then, and its value must be `()`.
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
