//! The server.
//!
//! Each conn is served by one task, a future that holds no stack while it waits. It starts a
//! goroutine for each request's handler, and the two meet in an
//! [`Exchange`](super::exchange::Exchange).

// From the bottom up.
mod config;
mod lifecycle;
mod routes;

mod dispatch;

mod http1;
mod http2;

mod conn;

mod accept;
#[expect(clippy::module_inception, reason = "it is named for its type")]
mod server;

#[cfg(feature = "tls")]
pub use server::listen_and_serve_tls;
pub use server::{Server, listen_and_serve};
