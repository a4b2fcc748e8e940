//! `Context`: deriving one, asking it questions, and cancelling it.

use std::any::Any;
use std::error::Error as StdError;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use once_cell::sync::Lazy;

use super::tree::{CancelNode, Cause, Ending};
use super::values::Values;
use crate::runtime::Interrupt;
use crate::runtime::sim::{self, SwitchPoint};
use crate::sync::Receiver;
use crate::time;

/// A signal to give up, with the deadline and the values of the work that it governs.
///
/// Clones are handles to one context. See the [module](super) for an example. A deadline
/// needs a timer, so deriving a context with one [can panic](crate::time#panics).
#[derive(Clone)]
pub struct Context(pub(super) Option<Arc<ContextParts>>);

/// What a context has, unless it is the background, whose handles share no memory to contend for.
pub(super) struct ContextParts {
    /// `None` if the context can never end.
    pub(super) cancellable: Option<Cancellable>,
    pub(super) values: Values,
}

#[derive(Clone)]
pub(super) struct Cancellable {
    pub(super) node: Arc<CancelNode>,
    done: Receiver<()>,
}

impl Context {
    /// The root of all contexts, which never ends and has no values.
    #[doc(alias = "Background", alias = "TODO")]
    #[must_use]
    pub const fn background() -> Self {
        Self(None)
    }

    /// A child that also ends when it is cancelled.
    #[doc(alias = "WithCancel")]
    #[must_use]
    pub fn with_cancel(&self) -> (Self, Cancel) {
        self.child(None, None)
    }

    /// A child that also ends when it is cancelled, or `timeout` from now.
    #[doc(alias = "WithTimeout")]
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> (Self, Cancel) {
        self.child(time::from_now(timeout), None)
    }

    /// A child that also ends when it is cancelled, or at `deadline`, which may be an `Instant` or
    /// an `Option` of one.
    #[doc(alias = "WithDeadline")]
    #[must_use]
    pub fn with_deadline(&self, deadline: impl Into<Option<Instant>>) -> (Self, Cancel) {
        self.child(deadline.into(), None)
    }

    /// Like [`with_timeout`](Self::with_timeout), with the [`cause`](Self::cause) of its expiry.
    #[doc(alias = "WithTimeoutCause")]
    #[must_use]
    pub fn with_timeout_cause(
        &self,
        timeout: Duration,
        cause: impl Into<Box<dyn StdError + Send + Sync>>,
    ) -> (Self, Cancel) {
        self.with_deadline_cause(time::from_now(timeout), cause)
    }

    /// Like [`with_deadline`](Self::with_deadline), with the [`cause`](Self::cause) of its expiry.
    #[doc(alias = "WithDeadlineCause")]
    #[must_use]
    pub fn with_deadline_cause(
        &self,
        deadline: impl Into<Option<Instant>>,
        cause: impl Into<Box<dyn StdError + Send + Sync>>,
    ) -> (Self, Cancel) {
        self.child(deadline.into(), Some(cause.into().into()))
    }

    /// A child that carries `value`. The type is the key, so a private type cannot be clashed with.
    ///
    /// ```
    /// struct RequestId(u64);
    ///
    /// let ctx = gonet::context::Context::background().with_value(RequestId(7));
    /// assert_eq!(ctx.value::<RequestId>().unwrap().0, 7);
    /// ```
    #[doc(alias = "WithValue")]
    #[must_use]
    pub fn with_value<T: Any + Send + Sync>(&self, value: T) -> Self {
        Self::from_parts(self.cancellable().cloned(), self.values().with(value))
    }

    /// A context with the same values, which never ends.
    #[doc(alias = "WithoutCancel")]
    #[must_use]
    pub fn without_cancel(&self) -> Self {
        Self::from_parts(None, self.values())
    }

    /// A channel that is closed when the context ends.
    #[doc(alias = "Done")]
    #[must_use]
    pub fn done(&self) -> &Receiver<()> {
        static NEVER: Lazy<Receiver<()>> = Lazy::new(Receiver::nil);
        match self.cancellable() {
            Some(cancellable) => &cancellable.done,
            None => &NEVER,
        }
    }

    /// How the context ended. It is `Some` exactly when [`done`](Self::done) is closed.
    #[doc(alias = "Err")]
    #[must_use]
    pub fn err(&self) -> Option<Error> {
        Some(self.node()?.ending()?.error)
    }

    /// The reason that was given for the end of the context, or else its [`err`](Self::err).
    /// `downcast_ref` recovers its type.
    #[doc(alias = "Cause")]
    #[must_use]
    pub fn cause(&self) -> Option<Arc<dyn StdError + Send + Sync>> {
        let ending = self.node()?.ending()?;
        let given = ending.cause.clone();
        Some(given.unwrap_or_else(|| Arc::new(ending.error)))
    }

    /// The earliest deadline of the context and its ancestors.
    #[doc(alias = "Deadline")]
    #[must_use]
    pub fn deadline(&self) -> Option<Instant> {
        self.node()?.deadline
    }

    /// The value of type `T` that was added last by [`with_value`](Self::with_value).
    #[doc(alias = "Value")]
    #[must_use]
    pub fn value<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.values.get()
    }

    fn child(&self, deadline: Option<Instant>, cause: Option<Cause>) -> (Self, Cancel) {
        self.check_origin();
        if let Some(deadline) = deadline {
            sim::check_deadline(deadline);
        }
        let expiry = deadline.map(|deadline| (deadline, cause));
        let node = CancelNode::new(self.node().as_slice(), expiry);
        (self.ending_with(Arc::clone(&node)), Cancel(node))
    }

    /// A context with the values of this one.
    pub(super) fn ending_with(&self, node: Arc<CancelNode>) -> Self {
        let done = node.done();
        Self::from_parts(Some(Cancellable { node, done }), self.values())
    }

    fn from_parts(cancellable: Option<Cancellable>, values: Values) -> Self {
        Self(Some(Arc::new(ContextParts {
            cancellable,
            values,
        })))
    }

    pub(super) fn node(&self) -> Option<&Arc<CancelNode>> {
        self.cancellable().map(|cancellable| &cancellable.node)
    }

    /// Panics if the context can end, and has crossed into or out of a simulation.
    pub(super) fn check_origin(&self) {
        if let Some(cancellable) = self.cancellable() {
            cancellable.done.check_origin();
        }
    }

    fn cancellable(&self) -> Option<&Cancellable> {
        self.0.as_ref()?.cancellable.as_ref()
    }

    fn values(&self) -> Values {
        match &self.0 {
            Some(parts) => parts.values.clone(),
            None => Values::default(),
        }
    }
}

/// The [`background`](Self::background).
impl Default for Context {
    fn default() -> Self {
        Self::background()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("deadline", &self.deadline())
            .field("err", &self.err())
            .finish_non_exhaustive()
    }
}

impl UnwindSafe for Context {}
impl RefUnwindSafe for Context {}

/// Ends the context that it came with, and all that derive from it.
///
/// Dropping it does not cancel. Go's `defer cancel()` is `defer! { cancel.cancel() }`, which is
/// needed only to stop work: a context frees its timer and leaves its parent when its last handle,
/// this one included, is dropped.
#[doc(alias = "CancelFunc", alias = "CancelCauseFunc")]
#[derive(Clone)]
pub struct Cancel(Arc<CancelNode>);

impl Cancel {
    /// Ends the context with [`Error::Canceled`], unless it has ended. It neither waits nor yields.
    ///
    /// When it returns, every context that derives from this one has ended too.
    pub fn cancel(&self) {
        self.end(None);
    }

    /// Like [`cancel`](Self::cancel), with a reason for [`Context::cause`].
    ///
    /// ```
    /// let (ctx, cancel) = gonet::context::Context::background().with_cancel();
    /// cancel.cancel_with_cause("shutting down");
    /// assert_eq!(ctx.cause().unwrap().to_string(), "shutting down");
    /// ```
    #[doc(alias = "WithCancelCause")]
    pub fn cancel_with_cause(&self, cause: impl Into<Box<dyn StdError + Send + Sync>>) {
        self.end(Some(cause.into().into()));
    }

    fn end(&self, cause: Option<Cause>) {
        let error = Error::Canceled;
        sim::switch_point(SwitchPoint::Close);
        Arc::clone(&self.0).end(Ending { error, cause });
        sim::switch_point(SwitchPoint::Close);
    }
}

opaque_debug!(Cancel);

impl UnwindSafe for Cancel {}
impl RefUnwindSafe for Cancel {}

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

/// A deadline is `TimedOut`. A cancellation is `Other`, since std would retry an `Interrupted`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Canceled => Self::other(error),
            Error::DeadlineExceeded => Self::new(io::ErrorKind::TimedOut, error),
        }
    }
}
