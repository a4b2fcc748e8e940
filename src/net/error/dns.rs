//! The error of a name lookup.

use std::fmt;

use super::Cause;

/// A name lookup that failed.
#[doc(alias = "DNSError")]
#[derive(Clone, Debug, thiserror::Error)]
pub struct DnsError {
    name: String,
    server: Option<String>,
    failure: Failure,
}

#[derive(Clone, Debug)]
enum Failure {
    NotFound(&'static str),
    Caused(Box<Cause>),
}

impl DnsError {
    /// `name` does not exist. `reason` is `"no such host"` or `"unknown port"`.
    pub(crate) fn not_found(name: &str, reason: &'static str) -> Self {
        Self::with_failure(name, Failure::NotFound(reason))
    }

    /// The lookup of `name` was ended by `cause`.
    pub(crate) fn caused_by(name: &str, cause: Cause) -> Self {
        Self::with_failure(name, Failure::Caused(Box::new(cause)))
    }

    fn with_failure(name: &str, failure: Failure) -> Self {
        Self {
            name: name.to_owned(),
            server: None,
            failure,
        }
    }

    /// The name that was looked up.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The server that was asked, if it is known.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// Whether the name does not exist, or has no record of the type that was asked for.
    pub fn is_not_found(&self) -> bool {
        matches!(self.failure, Failure::NotFound(_))
    }

    /// Whether time ran out.
    pub fn is_timeout(&self) -> bool {
        self.cause().is_some_and(Cause::is_timeout)
    }

    /// Whether the same lookup may succeed later.
    pub fn is_temporary(&self) -> bool {
        self.cause().is_some_and(Cause::is_temporary)
    }

    /// What ended the lookup, if it was not the answer itself.
    #[doc(alias("Unwrap", "UnwrapErr"))]
    pub fn cause(&self) -> Option<&Cause> {
        match &self.failure {
            Failure::Caused(cause) => Some(cause),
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
        match &self.failure {
            Failure::NotFound(reason) => write!(f, ": {reason}"),
            Failure::Caused(cause) => write!(f, ": {cause}"),
        }
    }
}
