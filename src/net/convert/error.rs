//! `ConversionError`: a refusal that gives the socket back.

use std::io;

use crate::net::Error;

/// Why a `T` could not become another type of socket. It holds that `T`, still open if it was.
///
/// `?` turns it into a [`net::Error`](Error) or an [`io::Error`], which drops the `T`.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct ConversionError<T> {
    pub(super) error: Error,
    pub(super) input: T,
}

impl<T> ConversionError<T> {
    pub(crate) fn new(error: Error, input: T) -> Self {
        Self { error, input }
    }

    /// What was wrong.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// What was to be converted.
    pub fn into_inner(self) -> T {
        self.input
    }
}

impl<T> From<ConversionError<T>> for Error {
    fn from(refusal: ConversionError<T>) -> Self {
        refusal.error
    }
}

impl<T> From<ConversionError<T>> for io::Error {
    fn from(refusal: ConversionError<T>) -> Self {
        refusal.error.into()
    }
}
