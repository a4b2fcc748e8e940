//! The server.
//!
//! Each conn is served by one task, a future that holds no stack while it waits. It starts a
//! goroutine for each request's handler, and the two meet in an
//! [`Exchange`](super::exchange::Exchange).

// From the bottom up.
mod routes;

mod config;
mod lifecycle;

mod dispatch;

mod http1;
mod http2;

mod conn;

mod accept;
mod handle;

#[cfg(feature = "tls")]
pub use handle::listen_and_serve_tls;
pub use handle::{Server, listen_and_serve};
