//! TCP conns and listeners.

mod conn;
mod keep_alive;
mod listener;

pub use conn::TcpConn;
pub use keep_alive::KeepAliveConfig;
pub use listener::TcpListener;
