//! Unix conns and listeners, of all three kinds.

mod conn;
mod listener;
mod socket_file;

pub use conn::UnixConn;
pub use listener::UnixListener;
