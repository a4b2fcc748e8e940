//! The error of every network call: a cause, and the operations that it ended.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::{fmt, iter};

use super::errno::describe_errno;
use super::{Addr, AddrError, ParseError};
use crate::context;
use crate::runtime::{Interrupt, interrupted};

/// The result of a network call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a network call failed.
///
/// It prints as Go's error does, and has methods for what Go tests with `errors.Is` and
/// `errors.As`. It converts to [`io::Error`] and back with nothing lost, so you can get it back
/// from a `BufReader` or a parser.
///
/// ```
/// use gonet::net::{self, Cause};
///
/// let error = net::dial("tcp", "127.0.0.1").unwrap_err();
/// assert_eq!(error.to_string(), "dial tcp: address 127.0.0.1: missing port in address");
/// assert_eq!(error.op(), Some("dial"));
/// assert!(matches!(error.cause(), Cause::Addr(_)));
/// ```
///
/// A [`Conn`](crate::net::Conn) of your own makes its errors with [`timeout`](Self::timeout),
/// [`closed`](Self::closed), [`other`](Self::other), or from a [`Cause`] or an [`io::Error`].
#[doc(alias = "OpError")]
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<ErrorDetails>);

#[derive(Clone, Debug)]
struct ErrorDetails {
    /// Innermost first.
    ops: Vec<Op>,
    cause: Cause,
    /// Set if `cause` stands for the end of a context, which its variant alone does not tell.
    context: Option<context::Error>,
    transferred: usize,
    unwritten: Unwritten,
    attempts: Vec<Error>,
}

/// Payload, which `Debug` keeps out of logs.
#[derive(Clone, Default)]
struct Unwritten(Vec<u8>);

impl fmt::Debug for Unwritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

#[derive(Clone, Debug)]
struct Op {
    name: &'static str,
    network: String,
    source: Addr,
    addr: Addr,
}

impl Error {
    /// The error of a call whose deadline has passed.
    pub fn timeout() -> Self {
        Cause::DeadlineExceeded.into()
    }

    /// The error of a call on something that this side has closed.
    #[doc(alias = "ErrClosed")]
    pub fn closed() -> Self {
        Cause::Closed.into()
    }

    /// Carries a message or an error of your own, which [`downcast_ref`](Self::downcast_ref)
    /// finds again. To give it a kind, convert from [`io::Error::new`].
    ///
    /// If one of its [sources](StdError::source) is an `Error` or a context's error, the predicates,
    /// [`kind`](Self::kind) and [`raw_os_error`](Self::raw_os_error) answer for that one, as
    /// `errors.Is` does after Go's `%w`.
    pub fn other(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        io::Error::other(error).into()
    }

    /// The failure of the system call `name`.
    pub(crate) fn syscall(name: &'static str, error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(errno) => Cause::Os {
                syscall: Some(name),
                errno,
            }
            .into(),
            None => error.into(),
        }
    }

    /// Refuses an argument.
    pub(crate) fn invalid_input(reason: impl Into<String>) -> Self {
        io::Error::new(ErrorKind::InvalidInput, reason.into()).into()
    }

    /// Says which operation failed, as wrapping in Go's `OpError` does.
    ///
    /// The text becomes `op network source->addr: error`, without any address that is
    /// [`Addr::Nil`].
    #[cold]
    #[must_use]
    pub fn with_op(mut self, op: &'static str, network: &str, source: Addr, addr: Addr) -> Self {
        self.0.ops.push(Op {
            name: op,
            network: network.to_owned(),
            source,
            addr,
        });
        self
    }

    /// Sets what [`bytes_transferred`](Self::bytes_transferred) returns.
    #[must_use]
    pub fn with_bytes_transferred(mut self, count: usize) -> Self {
        self.0.transferred = count;
        self
    }

    pub(crate) fn with_unwritten(mut self, bytes: Vec<u8>) -> Self {
        self.0.unwritten = Unwritten(bytes);
        self
    }

    pub(crate) fn with_attempts(mut self, attempts: Vec<Self>) -> Self {
        self.0.attempts = attempts;
        self
    }

    /// Whether time ran out: a deadline, a lookup, or the kernel's own `ETIMEDOUT` or `EAGAIN`.
    #[doc(alias = "Timeout")]
    pub fn is_timeout(&self) -> bool {
        self.0.cause.is_timeout()
    }

    /// Whether a deadline or a context expired. Unlike after `ETIMEDOUT`, a conn is still usable.
    #[doc(alias = "ErrDeadlineExceeded")]
    pub fn is_deadline_exceeded(&self) -> bool {
        matches!(self.0.cause.innermost(), Cause::DeadlineExceeded)
    }

    /// Whether this side had closed the conn or listener: `errors.Is(err, net.ErrClosed)`.
    pub fn is_closed(&self) -> bool {
        matches!(self.0.cause.innermost(), Cause::Closed)
    }

    /// Whether the call's context was cancelled.
    pub fn is_canceled(&self) -> bool {
        matches!(self.0.cause.innermost(), Cause::Canceled)
    }

    /// Whether the same call may succeed later, as after a timeout or with no descriptor to spare.
    #[doc(alias = "Temporary")]
    pub fn is_temporary(&self) -> bool {
        let lost_one_client = self.op() == Some("accept")
            && matches!(
                self.raw_os_error(),
                Some(libc::ECONNRESET | libc::ECONNABORTED)
            );
        lost_one_client || self.0.cause.is_temporary()
    }

    /// The nearest of std's kinds. A deadline is `TimedOut`, and a closed conn `NotConnected`.
    /// It is never `Interrupted`, which std's loops would retry.
    pub fn kind(&self) -> ErrorKind {
        match self.0.cause.kind() {
            ErrorKind::Interrupted => ErrorKind::Other,
            kind => kind,
        }
    }

    /// The `errno`, if a system call failed.
    pub fn raw_os_error(&self) -> Option<i32> {
        match *self.0.cause.innermost() {
            Cause::Os { errno, .. } => Some(errno),
            _ => None,
        }
    }

    /// How many bytes the call moved before it failed: the `n` that Go returns beside the error.
    pub fn bytes_transferred(&self) -> usize {
        self.0.transferred
    }

    /// What a failed [`copy`](crate::io::copy) had read and not yet written. To resume the copy,
    /// write these bytes first. For any other call it is empty.
    pub fn unwritten(&self) -> &[u8] {
        &self.0.unwritten.0
    }

    /// What went wrong, without the operation and its addresses.
    #[doc(alias("Err", "Unwrap"))]
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// Finds a `T` among the cause and its sources, as Go's `errors.As` does.
    ///
    /// A [`context::Error`] is found if the end of a context caused this error. That tells a
    /// context's deadline from a conn's.
    #[doc(alias = "As")]
    pub fn downcast_ref<T: StdError + 'static>(&self) -> Option<&T> {
        let found = self.0.cause.chain().find_map(|error| error.downcast_ref());
        found.or_else(|| (self.context_error()? as &dyn StdError).downcast_ref())
    }

    /// The end of a context that this error stands for, or that one which it wraps does.
    fn context_error(&self) -> Option<&context::Error> {
        self.0.context.as_ref().or_else(|| {
            let wrapped = self.0.cause.chain().find_map(|error| {
                let behind_lookup = || error.downcast_ref::<DnsError>()?.caused_by();
                error.downcast_ref::<Self>().or_else(behind_lookup)
            });
            wrapped?.context_error()
        })
    }

    /// The error of a call that the caller's context has ended.
    pub(crate) fn interrupted(interrupt: Interrupt) -> Self {
        context::Error::from_interrupt(interrupt).into()
    }

    /// The operation, such as `"read"` or `"dial"`.
    pub fn op(&self) -> Option<&str> {
        self.0.ops.last().map(|op| op.name)
    }

    /// The network of the operation, such as `"tcp4"`.
    #[doc(alias = "Net")]
    pub fn network(&self) -> Option<&str> {
        self.0.ops.last().map(|op| op.network.as_str())
    }

    /// The local address, for an operation that has two.
    #[doc(alias = "Source")]
    pub fn source_addr(&self) -> Option<&Addr> {
        self.0.ops.last()?.source.non_nil()
    }

    /// The remote address, or the local one for an operation such as listen that has no other.
    pub fn addr(&self) -> Option<&Addr> {
        self.0.ops.last()?.addr.non_nil()
    }

    /// For a dial that tried several addresses, the error of each.
    pub fn attempts(&self) -> &[Self] {
        &self.0.attempts
    }
}

impl<C: Into<Cause>> From<C> for Error {
    #[cold]
    fn from(cause: C) -> Self {
        Self(Box::new(ErrorDetails {
            ops: Vec::new(),
            cause: cause.into(),
            context: None,
            transferred: 0,
            unwritten: Unwritten::default(),
            attempts: Vec::new(),
        }))
    }
}

/// The error of a call that ended with its context.
impl From<context::Error> for Error {
    #[cold]
    fn from(ended: context::Error) -> Self {
        let mut error = Self::from(match ended {
            context::Error::Canceled => Cause::Canceled,
            context::Error::DeadlineExceeded => Cause::DeadlineExceeded,
        });
        error.0.context = Some(ended);
        error
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| {
            Self::from(match error.raw_os_error() {
                Some(errno) => Cause::Os {
                    syscall: None,
                    errno,
                },
                None => Cause::Other(Arc::new(error)),
            })
        })
    }
}

impl From<Error> for io::Error {
    fn from(mut error: Error) -> Self {
        let kind = error.kind();
        let made_progress = error.0.transferred > 0 || !error.unwritten().is_empty();
        let is_bare = error.0.ops.is_empty() && !made_progress;
        // An error that came from an `io::Error`, and has gained nothing since, goes back as that.
        match error.0.cause {
            Cause::Os {
                syscall: None,
                errno,
            } if is_bare && kind == error.0.cause.kind() => return Self::from_raw_os_error(errno),
            Cause::Other(shared) if is_bare && kind == shared.kind() => {
                match Arc::try_unwrap(shared) {
                    Ok(original) => return original,
                    Err(shared) => error.0.cause = Cause::Other(shared),
                }
            }
            _ => {}
        }
        Self::new(kind, error)
    }
}

/// Go's text again, since this is what `unwrap` and a failed `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return self.0.fmt(f);
        }
        f.debug_tuple("Error").field(&self.to_string()).finish()
    }
}

impl fmt::Display for ErrorDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for op in self.ops.iter().rev() {
            write!(f, "{op}: ")?;
        }
        write!(f, "{}", self.cause)
    }
}

impl StdError for ErrorDetails {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.source()
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        if !self.network.is_empty() {
            write!(f, " {}", self.network)?;
        }
        match (self.source.non_nil(), self.addr.non_nil()) {
            (Some(source), Some(addr)) => write!(f, " {source}->{addr}"),
            (Some(only), None) | (None, Some(only)) => write!(f, " {only}"),
            (None, None) => Ok(()),
        }
    }
}

/// For `map_err`: names the system call that has failed.
pub(crate) fn failed<E: Into<io::Error>>(syscall: &'static str) -> impl Fn(E) -> Error {
    move |error| Error::syscall(syscall, error.into())
}

/// Fails if the caller's context has ended.
pub(crate) fn check_context() -> Result<()> {
    match interrupted() {
        Some(interrupt) => Err(Error::interrupted(interrupt)),
        None => Ok(()),
    }
}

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
    fn innermost(&self) -> &Self {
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
    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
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

    fn is_timeout(&self) -> bool {
        match self {
            Self::DeadlineExceeded => true,
            Self::Dns(error) => error.is_timeout(),
            Self::Os { errno, .. } => matches!(*errno, libc::EAGAIN | libc::ETIMEDOUT),
            Self::Other(error) if error.kind() == ErrorKind::TimedOut => true,
            _ => self.wrapped().is_some_and(Self::is_timeout),
        }
    }

    fn is_temporary(&self) -> bool {
        match self {
            Self::Dns(error) => error.is_temporary(),
            Self::Os {
                errno: libc::EINTR | libc::EMFILE | libc::ENFILE,
                ..
            } => true,
            _ => self.is_timeout() || self.wrapped().is_some_and(Self::is_temporary),
        }
    }

    fn kind(&self) -> ErrorKind {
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
    fn payload(&self) -> &(dyn StdError + 'static) {
        match self {
            Self::Addr(error) => error,
            Self::Parse(error) => error,
            Self::Dns(error) => error,
            Self::Other(error) => error.get_ref().map_or(&**error, |inner| inner),
            _ => self,
        }
    }
}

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
    failure: LookupFailure,
    marked_temporary: bool,
}

#[derive(Clone, Debug)]
enum LookupFailure {
    NotFound(&'static str),
    Caused(Error),
}

impl DnsError {
    /// The lookup of `name` was ended by `error`, from which it takes its text, and whether it is a
    /// timeout or temporary.
    pub fn new(name: &str, error: impl Into<Error>) -> Self {
        Self::with_failure(name, LookupFailure::Caused(error.into()))
    }

    /// `name` does not exist, or has no record of the type that was asked for.
    pub fn no_such_host(name: &str) -> Self {
        Self::not_found(name, "no such host")
    }

    pub(crate) fn not_found(name: &str, reason: &'static str) -> Self {
        Self::with_failure(name, LookupFailure::NotFound(reason))
    }

    fn with_failure(name: &str, failure: LookupFailure) -> Self {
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
            LookupFailure::NotFound(reason) => (*reason).to_owned(),
            LookupFailure::Caused(error) => error.to_string(),
        }
    }

    /// Whether the name does not exist, or has no record of the type that was asked for.
    #[doc(alias = "IsNotFound")]
    pub fn is_not_found(&self) -> bool {
        matches!(self.failure, LookupFailure::NotFound(_))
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

    fn caused_by(&self) -> Option<&Error> {
        match &self.failure {
            LookupFailure::Caused(error) => Some(error),
            LookupFailure::NotFound(_) => None,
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
