//! TCP conns and listeners.

mod conn;
mod listener;

pub use conn::TcpConn;
pub use listener::TcpListener;
