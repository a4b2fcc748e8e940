//! Reaching the descriptor under a socket, and making a socket from a descriptor.

mod conversion_error;
mod conversions;
mod file;
mod import;
mod raw_conn;

pub use conversion_error::ConversionError;
pub use file::{file_conn, file_listener, file_packet_conn};
pub use raw_conn::RawConn;
