//! Why a context ended.

use std::io;
use std::sync::Arc;

use crate::runtime::Interrupt;

/// How a context ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Error {
    /// It or one of its ancestors was cancelled.
    #[error("context canceled")]
    Canceled,
    /// Its deadline passed.
    #[error("context deadline exceeded")]
    DeadlineExceeded,
}

impl Error {
    /// Whether it is [`DeadlineExceeded`](Self::DeadlineExceeded).
    #[doc(alias = "Timeout")]
    #[must_use]
    pub fn is_timeout(&self) -> bool {
        *self == Self::DeadlineExceeded
    }
}

/// A deadline is `TimedOut`. A cancellation is `Other`, since std would retry an `Interrupted`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Canceled => Self::other(error),
            Error::DeadlineExceeded => Self::new(io::ErrorKind::TimedOut, error),
        }
    }
}

impl Error {
    pub(crate) fn from_interrupt(interrupt: Interrupt) -> Self {
        match interrupt {
            Interrupt::Canceled => Self::Canceled,
            Interrupt::DeadlineExceeded => Self::DeadlineExceeded,
        }
    }

    pub(super) fn interrupt(self) -> Interrupt {
        match self {
            Self::Canceled => Interrupt::Canceled,
            Self::DeadlineExceeded => Interrupt::DeadlineExceeded,
        }
    }
}

/// The reason that was given for ending a context.
pub(super) type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// All that is known of a context's end. Its descendants get copies.
#[derive(Clone, Debug)]
pub(super) struct Ending {
    pub(super) error: Error,
    pub(super) cause: Option<Cause>,
}
