//! Why a call on the database failed.

use std::error::Error as _;

use gonet::{context, http, net};
use tokio_postgres::error::SqlState;

/// The result of a call on the database.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call on the database failed. In a handler, `?` converts it to an [`http::Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call's context ended. A statement that had been sent may still have taken effect.
    #[error(transparent)]
    Context(#[from] context::Error),
    /// The server could not be reached, or TLS failed.
    #[error("postgres: {0}")]
    Connect(#[from] net::Error),
    /// The server refused something, a value did not convert, or the connection broke.
    #[error("postgres: {}", with_cause(.0))]
    Driver(#[from] tokio_postgres::Error),
    /// An earlier call lost this connection, and with it any transaction.
    #[error("postgres: the connection was closed after an earlier call")]
    Closed,
}

impl Error {
    /// The server's code for the error, such as [`SqlState::UNIQUE_VIOLATION`].
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Driver(error) => error.code(),
            _ => None,
        }
    }
}

/// The driver's own text for all that a server reports is "db error".
fn with_cause(error: &tokio_postgres::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

impl From<Error> for http::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Context(ended) => ended.into(),
            error => Self::other(error),
        }
    }
}
