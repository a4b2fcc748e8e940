//! Conversions among the socket types, their handles, descriptors and std's sockets.

mod error;
mod file;
mod handles;
mod import;
mod try_from;

pub use error::ConversionError;
pub use file::{file_conn, file_listener, file_packet_conn};

pub(crate) use handles::{to_conn, to_packet_conn};
