//! The error of every network call, and the typed causes inside it.

mod cause;
mod dns;
mod errno;
mod net_error;
mod syntax;

pub use cause::Cause;
pub use dns::DnsError;
pub use net_error::{Error, Result};
pub use syntax::{AddrError, ParseError};

pub(crate) use errno::is_shortage;
