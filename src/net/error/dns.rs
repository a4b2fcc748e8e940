//! The error of a name lookup.

use std::error::Error as StdError;
use std::fmt;

use super::{Cause, Error};

/// A name lookup that failed. [`Error::downcast_ref`] finds it, as does a match on [`Cause::Dns`].
///
/// ```
/// use gonet::net::{self, DnsError};
///
/// let error = net::lookup_host("").unwrap_err();
/// assert!(error.downcast_ref::<DnsError>().is_some_and(DnsError::is_not_found));
/// ```
#[doc(alias("DNSError", "DNSConfigError"))]
#[derive(Clone, Debug)]
pub struct DnsError {
    name: String,
    server: Option<String>,
    failure: Failure,
    marked_temporary: bool,
}

#[derive(Clone, Debug)]
enum Failure {
    NotFound(&'static str),
    Caused(Error),
}

impl DnsError {
    /// The lookup of `name` was ended by `error`, from which it takes its text, and whether it is a
    /// timeout or temporary.
    pub fn new(name: &str, error: impl Into<Error>) -> Self {
        Self::with_failure(name, Failure::Caused(error.into()))
    }

    /// `name` does not exist, or has no record of the type that was asked for.
    pub fn no_such_host(name: &str) -> Self {
        Self::not_found(name, "no such host")
    }

    pub(crate) fn not_found(name: &str, reason: &'static str) -> Self {
        Self::with_failure(name, Failure::NotFound(reason))
    }

    fn with_failure(name: &str, failure: Failure) -> Self {
        Self {
            name: name.to_owned(),
            server: None,
            failure,
            marked_temporary: false,
        }
    }

    /// Says which server was asked.
    #[must_use]
    pub fn with_server(mut self, server: impl fmt::Display) -> Self {
        self.server = Some(server.to_string());
        self
    }

    /// Makes [`is_temporary`](Self::is_temporary) true.
    #[must_use]
    pub fn temporary(mut self) -> Self {
        self.marked_temporary = true;
        self
    }

    /// The name that was looked up.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The server that was asked, if it is known.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// What went wrong, without the name and the server, such as `"no such host"`.
    #[doc(alias = "Err")]
    pub fn reason(&self) -> String {
        match &self.failure {
            Failure::NotFound(reason) => (*reason).to_owned(),
            Failure::Caused(error) => error.to_string(),
        }
    }

    /// Whether the name does not exist, or has no record of the type that was asked for.
    #[doc(alias = "IsNotFound")]
    pub fn is_not_found(&self) -> bool {
        matches!(self.failure, Failure::NotFound(_))
    }

    /// Whether time ran out, for the caller or for a server.
    #[doc(alias("IsTimeout", "Timeout"))]
    pub fn is_timeout(&self) -> bool {
        self.cause().is_some_and(Cause::is_timeout)
    }

    /// Whether the same lookup may succeed later, as after a timeout, a socket error or SERVFAIL.
    #[doc(alias("IsTemporary", "Temporary"))]
    pub fn is_temporary(&self) -> bool {
        self.marked_temporary || self.cause().is_some_and(Cause::is_temporary)
    }

    /// What ended the lookup, unless it was the answer that there is no such name.
    #[doc(alias("Unwrap", "UnwrapErr"))]
    pub fn cause(&self) -> Option<&Cause> {
        self.caused_by().map(Error::cause)
    }

    pub(super) fn caused_by(&self) -> Option<&Error> {
        match &self.failure {
            Failure::Caused(error) => Some(error),
            Failure::NotFound(_) => None,
        }
    }
}

impl fmt::Display for DnsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lookup {}", self.name)?;
        if let Some(server) = &self.server {
            write!(f, " on {server}")?;
        }
        write!(f, ": {}", self.reason())
    }
}

impl StdError for DnsError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause().map(Cause::payload)
    }
}
