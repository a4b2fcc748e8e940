//! `Cause`: what went wrong, and how Go classes it.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::iter;
use std::sync::Arc;

use super::errno::describe_errno;
use super::{AddrError, DnsError, Error, ParseError};
use crate::context;

/// What went wrong in an [`Error`]: Go's sentinel errors and error types as one enum.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// This side had closed the conn or listener.
    #[doc(alias = "ErrClosed")]
    #[error("use of closed network connection")]
    Closed,
    /// One end of an in-memory pipe was closed.
    #[doc(alias = "ErrClosedPipe")]
    #[error("io: read/write on closed pipe")]
    ClosedPipe,
    /// A deadline passed, or the call's context expired.
    #[doc(alias = "ErrDeadlineExceeded")]
    #[error("i/o timeout")]
    DeadlineExceeded,
    /// The call's context was cancelled.
    #[error("operation was canceled")]
    Canceled,
    /// The stream ended in the middle of what was being read.
    #[doc(alias = "ErrUnexpectedEOF")]
    #[error("unexpected EOF")]
    UnexpectedEof,
    /// A line or a peek does not fit in what a [`BufReader`](crate::io::BufReader) may hold.
    #[doc(alias("ErrBufferFull", "ErrTooLong"))]
    #[error("longer than the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLong {
        /// The most that would have fitted.
        limit: usize,
    },
    /// The conn or listener does not have this operation.
    #[doc(alias = "ErrUnsupported")]
    #[error("unsupported operation")]
    Unsupported,
    /// A connected socket was given a destination.
    #[doc(alias = "ErrWriteToConnected")]
    #[error("use of WriteTo with pre-connected connection")]
    WriteToConnected,
    /// The call needs an address and got none.
    #[error("missing address")]
    MissingAddress,
    /// The name is not that of a network.
    #[doc(alias = "UnknownNetworkError")]
    #[error("unknown network {0}")]
    UnknownNetwork(String),
    /// An address is malformed, or does not suit the network.
    #[error(transparent)]
    Addr(#[from] AddrError),
    /// Text could not be parsed.
    #[error(transparent)]
    Parse(#[from] ParseError),
    /// A name lookup failed.
    #[error(transparent)]
    Dns(#[from] DnsError),
    /// A system call failed.
    #[doc(alias("SyscallError", "Errno"))]
    #[error("{}", describe_errno(*syscall, *errno))]
    #[non_exhaustive]
    Os {
        /// The system call, by the name that Go reports.
        syscall: Option<&'static str>,
        /// Its error number.
        errno: i32,
    },
    /// Any other error, such as one of your own.
    #[error(transparent)]
    Other(Arc<io::Error>),
}

impl Cause {
    /// Looks inside a failed lookup, or an error of the user's, for what it began with.
    pub(super) fn innermost(&self) -> &Self {
        match self {
            Self::Dns(error) => error.cause().map_or(self, Self::innermost),
            _ => self.wrapped().map_or(self, Self::innermost),
        }
    }

    /// The cause of the first of gonet's errors among the sources of one of the user's.
    fn wrapped(&self) -> Option<&Self> {
        let Self::Other(_) = self else { return None };
        self.chain().find_map(|error| match error.downcast_ref() {
            Some(context::Error::Canceled) => Some(&Self::Canceled),
            Some(context::Error::DeadlineExceeded) => Some(&Self::DeadlineExceeded),
            None => error.downcast_ref().map(Error::cause),
        })
    }

    /// The payload and its sources. `source` alone would skip what an `Error`, an `io::Error` or
    /// an `Arc` carries, since those print it as their own text.
    pub(super) fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        iter::successors(Some(self.payload()), |&error| {
            if let Some(ours) = error.downcast_ref::<Error>() {
                Some(ours.cause().payload())
            } else if let Some(carrier) = error.downcast_ref::<io::Error>() {
                carrier.get_ref().map(|carried| carried as _)
            } else if let Some(shared) = error.downcast_ref::<Arc<dyn StdError + Send + Sync>>() {
                Some(&**shared)
            } else {
                error.source()
            }
        })
    }

    pub(super) fn is_timeout(&self) -> bool {
        match self {
            Self::DeadlineExceeded => true,
            Self::Dns(error) => error.is_timeout(),
            Self::Os { errno, .. } => matches!(*errno, libc::EAGAIN | libc::ETIMEDOUT),
            Self::Other(error) if error.kind() == ErrorKind::TimedOut => true,
            _ => self.wrapped().is_some_and(Self::is_timeout),
        }
    }

    pub(super) fn is_temporary(&self) -> bool {
        match self {
            Self::Dns(error) => error.is_temporary(),
            Self::Os {
                errno: libc::EINTR | libc::EMFILE | libc::ENFILE,
                ..
            } => true,
            _ => self.is_timeout() || self.wrapped().is_some_and(Self::is_temporary),
        }
    }

    pub(super) fn kind(&self) -> ErrorKind {
        match self {
            Self::Closed => ErrorKind::NotConnected,
            Self::ClosedPipe => ErrorKind::BrokenPipe,
            Self::DeadlineExceeded => ErrorKind::TimedOut,
            Self::UnexpectedEof => ErrorKind::UnexpectedEof,
            Self::TooLong { .. } => ErrorKind::InvalidData,
            Self::Unsupported => ErrorKind::Unsupported,
            Self::WriteToConnected
            | Self::MissingAddress
            | Self::UnknownNetwork(_)
            | Self::Addr(_)
            | Self::Parse(_) => ErrorKind::InvalidInput,
            Self::Dns(error) if error.is_timeout() => ErrorKind::TimedOut,
            Self::Dns(error) if error.is_not_found() => ErrorKind::NotFound,
            Self::Dns(error) if error.cause().map(Self::kind) == Some(ErrorKind::Unsupported) => {
                ErrorKind::Unsupported
            }
            Self::Canceled | Self::Dns(_) => ErrorKind::Other,
            Self::Os { errno, .. } => io::Error::from_raw_os_error(*errno).kind(),
            Self::Other(error) => match (error.kind(), self.wrapped()) {
                (ErrorKind::Other, Some(wrapped)) => wrapped.kind(),
                (chosen, _) => chosen,
            },
        }
    }

    /// The error that a variant wraps, or else the cause itself.
    pub(super) fn payload(&self) -> &(dyn StdError + 'static) {
        match self {
            Self::Addr(error) => error,
            Self::Parse(error) => error,
            Self::Dns(error) => error,
            Self::Other(error) => error.get_ref().map_or(&**error, |inner| inner),
            _ => self,
        }
    }
}
