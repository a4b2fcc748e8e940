//! A pipe, a terminal or a device as a conn.

mod conn;
mod inspect;
mod joined;

pub use conn::FdConn;
