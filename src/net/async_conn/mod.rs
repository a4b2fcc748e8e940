//! Waiting for a conn without a stack: from a future, or before a goroutine starts.

mod bridge;
mod conn;
#[cfg(feature = "tokio")]
mod tokio_io;
mod when_readable;

pub use conn::AsyncConn;
pub use when_readable::go_when_readable;
