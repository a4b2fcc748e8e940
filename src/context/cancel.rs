//! The right to end a context.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::error::{Cause, Ending, Error};
use super::tree::Node;

/// Ends the context that it came with, and all that derive from it.
///
/// Dropping it does not cancel. Go's `defer cancel()` is `defer! { cancel.cancel() }`, which is
/// needed only to stop work: a context frees its timer and leaves its parent when its last handle,
/// this one included, is dropped.
#[doc(alias = "CancelFunc", alias = "CancelCauseFunc")]
#[derive(Clone)]
pub struct Cancel(pub(super) Arc<Node>);

impl Cancel {
    /// Ends the context with [`Error::Canceled`], unless it has ended. It neither waits nor yields.
    ///
    /// When it returns, every context that derives from this one has ended too.
    pub fn cancel(&self) {
        self.end(None);
    }

    /// Like [`cancel`](Self::cancel), with a reason for [`Context::cause`](super::Context::cause).
    ///
    /// ```
    /// let (ctx, cancel) = gonet::context::Context::background().with_cancel();
    /// cancel.cancel_with_cause("shutting down");
    /// assert_eq!(ctx.cause().unwrap().to_string(), "shutting down");
    /// ```
    #[doc(alias = "WithCancelCause")]
    pub fn cancel_with_cause(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) {
        self.end(Some(cause.into().into()));
    }

    fn end(&self, cause: Option<Cause>) {
        let error = Error::Canceled;
        Arc::clone(&self.0).end(Ending { error, cause });
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").finish_non_exhaustive()
    }
}

impl UnwindSafe for Cancel {}
impl RefUnwindSafe for Cancel {}
