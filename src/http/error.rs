//! `Error`, which handlers return and the client reports.

use std::any::Any;
use std::error::Error as StdError;
use std::{fmt, io};

use http::StatusCode;

use crate::{context, net, sync};

/// The result of an HTTP call, or of a handler.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an HTTP call or a handler failed.
///
/// `?` converts to it from [`io::Error`], [`net::Error`] and each of gonet's errors that converts to
/// one of those, and from it to those two, with nothing lost. Any other error goes through
/// [`or_status`](OrStatus::or_status) or [`other`](Self::other). A [`StatusCode`] converts too, so a
/// handler can return `Err(StatusCode::FORBIDDEN.into())`.
///
/// ```
/// use gonet::{context, http};
///
/// let error = "seven".parse::<u64>().map_err(http::Error::other).unwrap_err();
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// assert!(http::Error::from(context::Error::DeadlineExceeded).is_timeout());
/// ```
#[derive(Clone)]
pub struct Error(net::Error);

impl Error {
    /// Carries a message or an error of your own, which [`downcast_ref`](Self::downcast_ref) finds
    /// again. If one of gonet's errors is among its sources, the predicates answer for that one.
    pub fn other(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self(net::Error::other(error))
    }

    pub(super) fn new(
        kind: io::ErrorKind,
        error: impl Into<Box<dyn StdError + Send + Sync>>,
    ) -> Self {
        io::Error::new(kind, error).into()
    }

    /// The same error, with `prefix` and a colon in front of its text.
    pub(super) fn prefixed(self, prefix: impl fmt::Display) -> Self {
        let (prefix, source) = (prefix.to_string(), self.0);
        Self::new(source.kind(), Prefixed { prefix, source })
    }

    /// What a [`Read`](io::Read) or a [`Write`](io::Write) returns. The `io::Error` carries `self`,
    /// not the `net::Error` inside, because decoders such as serde_json expose only the source of
    /// what it carries.
    pub(super) fn into_io(self) -> io::Error {
        io::Error::new(self.kind(), self)
    }

    fn from_io(error: io::Error) -> net::Error {
        error.downcast().map_or_else(Into::into, |Self(it)| it)
    }

    /// The status that a server answers with when a handler returns this error.
    pub(super) fn status(&self) -> StatusCode {
        if self.downcast_ref::<MaxBytesError>().is_some() {
            StatusCode::PAYLOAD_TOO_LARGE
        } else if self.downcast_ref::<ReadTimeout>().is_some() {
            StatusCode::REQUEST_TIMEOUT
        } else {
            let chosen = self.chosen_status();
            chosen.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
        }
    }

    /// The same error, which a server answers with `status` if that is an error's.
    pub(super) fn with_status(self, status: StatusCode) -> Self {
        let source = self.0;
        Self::new(source.kind(), WithStatus { status, source })
    }

    fn chosen_status(&self) -> Option<StatusCode> {
        let status = self.downcast_ref::<WithStatus>()?.status;
        (status.is_client_error() || status.is_server_error()).then_some(status)
    }

    /// Whether the error was given a 4xx status, which makes it an answer and not a failure to log.
    pub(super) fn is_refusal(&self) -> bool {
        self.chosen_status().is_some_and(|it| it.is_client_error())
    }

    /// The error of a read of a request's body whose deadline has passed.
    pub(super) fn read_timeout() -> Self {
        Self::other(ReadTimeout(net::Error::timeout()))
    }

    pub(super) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::other(Panic(message.unwrap_or("(no message)").to_owned()))
    }

    /// Whether a handler panicked.
    #[doc(alias("recover", "catch_panic"))]
    pub fn is_panic(&self) -> bool {
        self.downcast_ref::<Panic>().is_some()
    }

    /// Whether time ran out: a timeout, a deadline, a context or a name lookup.
    #[doc(alias = "Timeout")]
    pub fn is_timeout(&self) -> bool {
        self.0.is_timeout()
    }

    /// Whether a deadline or a context expired, as opposed to one of the kernel's own timers.
    #[doc(alias = "ErrDeadlineExceeded")]
    pub fn is_deadline_exceeded(&self) -> bool {
        self.0.is_deadline_exceeded()
    }

    /// Whether this side had closed the conn or listener.
    #[doc(alias = "ErrClosed")]
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Whether the call's context was cancelled.
    pub fn is_canceled(&self) -> bool {
        self.0.is_canceled()
    }

    /// Whether the same call may succeed later, as after a timeout or with no descriptor to spare.
    #[doc(alias = "Temporary")]
    pub fn is_temporary(&self) -> bool {
        self.0.is_temporary()
    }

    /// The nearest of std's kinds. A body that was cut short is `UnexpectedEof`.
    pub fn kind(&self) -> io::ErrorKind {
        self.0.kind()
    }

    /// The `errno`, if a system call failed.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.raw_os_error()
    }

    /// Finds a `T` among the error and its sources, as Go's `errors.As` does.
    #[doc(alias = "As")]
    pub fn downcast_ref<T: StdError + 'static>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// The source is the [`net::Error`] that this one is made of, so that an error which wraps this one
/// still answers the predicates.
impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}

macro_rules! convert_from {
    ($($source:ty => $convert:expr,)+) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self($convert(error))
            }
        }
    )+};
}

convert_from! {
    net::Error => std::convert::identity,
    net::Cause => net::Error::from,
    net::AddrError => net::Error::from,
    net::DnsError => net::Error::from,
    net::ParseError => net::Error::from,
    io::Error => Error::from_io,
    sync::TimedOut => |error| io::Error::from(error).into(),
    // As in Go, the text is the context's own, which `net::Error` would replace.
    context::Error => |error| io::Error::from(error).into(),
    http::Error => net::Error::other,
    http::header::InvalidHeaderName => net::Error::other,
    http::header::InvalidHeaderValue => net::Error::other,
    http::header::ToStrError => net::Error::other,
    http::uri::InvalidUri => net::Error::other,
}

impl<T> From<net::ConversionError<T>> for Error {
    fn from(refusal: net::ConversionError<T>) -> Self {
        Self(refusal.into())
    }
}

/// An error that a server answers with `status`, as [`or_status`](OrStatus::or_status) makes.
impl From<StatusCode> for Error {
    fn from(status: StatusCode) -> Self {
        Self::other(status.to_string()).with_status(status)
    }
}

impl From<Error> for net::Error {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        error.0.into()
    }
}

/// Lets a handler return any error, or a missing value, with `?`.
///
/// ```
/// use gonet::http::{self, OrStatus, Request, ResponseWriter};
/// use std::io::Write;
///
/// fn show(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
///     let index: usize = r.path_value("index").parse().or_status(400)?;
///     let name = ["ant", "bee"].get(index).or_status(404)?;
///     Ok(writeln!(w, "{name}")?)
/// }
/// ```
pub trait OrStatus<T> {
    /// The value, or an [`Error`] that a server answers with `status`, which is a number or a
    /// [`StatusCode`]. One that is not 4xx or 5xx counts as 500.
    ///
    /// The client gets the status and its name, and never the error's text. A 5xx is logged, and a
    /// 4xx is not. If the cause is a request's body that was too long or too slow, the status is
    /// still 413 or 408.
    ///
    /// # Errors
    ///
    /// `self` is an `Err` or `None`.
    fn or_status(self, status: impl TryInto<StatusCode>) -> Result<T>;
}

impl<T, E: Into<Box<dyn StdError + Send + Sync>>> OrStatus<T> for std::result::Result<T, E> {
    fn or_status(self, status: impl TryInto<StatusCode>) -> Result<T> {
        self.map_err(|error| Error::other(error).with_status(status_or_500(status)))
    }
}

impl<T> OrStatus<T> for Option<T> {
    fn or_status(self, status: impl TryInto<StatusCode>) -> Result<T> {
        self.ok_or_else(|| status_or_500(status).into())
    }
}

fn status_or_500(status: impl TryInto<StatusCode>) -> StatusCode {
    let status = status.try_into();
    status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

/// A request's body is longer than its [limit](super::Request::limit_body).
///
/// [`Error::downcast_ref`] finds it. If a handler returns it, the client gets a 413, not a 500.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("http: request body too large")]
#[non_exhaustive]
pub struct MaxBytesError {
    /// The most bytes that the body may have.
    pub limit: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("panic: {0}")]
struct Panic(String);

/// Tells a client that sends too slowly from a handler's other timeouts.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct ReadTimeout(#[source] net::Error);

#[derive(Debug, thiserror::Error)]
#[error("{source}")]
struct WithStatus {
    status: StatusCode,
    source: net::Error,
}

#[derive(Debug, thiserror::Error)]
#[error("{prefix}: {source}")]
struct Prefixed {
    prefix: String,
    source: net::Error,
}
