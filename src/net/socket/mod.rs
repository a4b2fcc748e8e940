//! What the socket types share: how one is made, its options, and its methods.

mod keep_alive;
pub(super) mod methods;
mod new_socket;
mod options;
mod raw_conn;

pub use keep_alive::KeepAliveConfig;
pub use raw_conn::RawConn;

pub(crate) use new_socket::NewSocket;
pub(crate) use options::{Control, Options, tcp_option_methods};
