//! Putting the caller's network calls under a context.

use std::any::Any;
use std::sync::Arc;

use super::Context;
use super::handle::ContextParts;
use super::tree::{CancelNode, EndListener};
use crate::runtime::{
    Interrupt, InterruptSource, Waiter, interrupt_source, replace_interrupt_source,
};

impl InterruptSource for ContextParts {
    fn interrupt(&self) -> Option<Interrupt> {
        Some(self.cancellable.as_ref()?.node.ending()?.error.interrupt())
    }

    fn deadline(&self) -> Option<std::time::Instant> {
        self.cancellable.as_ref()?.node.deadline
    }
}

/// Runs `f` so that no enclosing [`Context::run`] can end its calls.
///
/// A library that writes frames to a shared conn needs this, since a caller's context could
/// otherwise end a write in the middle of a frame. So does a final message that is sent after the
/// context has ended. Inside, [`Context::current`] keeps its values but never ends. Deadlines still
/// apply, and so does a `run` that `f` itself starts.
///
/// ```
/// use gonet::context::{self, Context};
/// use gonet::net;
///
/// let (conn, _peer) = net::buffered_pipe(64);
/// let (ctx, cancel) = Context::background().with_cancel();
/// cancel.cancel();
/// ctx.run(|| {
///     assert!(conn.write(b"request").unwrap_err().is_canceled());
///     assert!(context::shield(|| conn.write(b"goodbye")).is_ok());
/// });
/// ```
pub fn shield<T>(f: impl FnOnce() -> T) -> T {
    let current = Context::current();
    if current.node().is_none() {
        return f();
    }
    current.without_cancel().run_alone(f)
}

impl Context {
    /// Runs `f`, and makes the socket, pipe, dial and lookup calls in it fail once the context ends.
    ///
    /// That holds for a call that is blocked, and through any wrapper. No deadline is touched, other
    /// users of a connection notice nothing, and the connection stays usable. The error answers
    /// `is_canceled` or `is_timeout`, as the context ended.
    ///
    /// With the feature `http`, it also ends a client's calls, reads of the body of a request or a
    /// response, and a handler's writes. A write that it ends aborts the response.
    ///
    /// Channels, locks, sleeps and a `close` are not interrupted. Goroutines that `f` spawns are not
    /// covered, nor is what it hands to [`blocking`](crate::blocking). Within another `run`, the
    /// calls end with whichever context ends first. Calls that must not be cut short belong inside
    /// [`shield`].
    ///
    /// ```
    /// use gonet::{context::Context, net};
    /// use std::time::Duration;
    ///
    /// let listener = net::listen("tcp", "127.0.0.1:0")?;
    /// let (ctx, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
    /// assert!(ctx.run(|| listener.accept()).unwrap_err().is_timeout());
    /// # Ok::<(), net::Error>(())
    /// ```
    pub fn run<T>(&self, f: impl FnOnce() -> T) -> T {
        self.within(&Self::current()).run_alone(f)
    }

    /// Like [`run`](Self::run), but a run that the caller is in has no effect on `f`.
    pub(crate) fn run_alone<T>(&self, f: impl FnOnce() -> T) -> T {
        let _unparks = self.unpark_caller_at_end();
        let outer = replace_interrupt_source(self.0.clone().map(|parts| parts as _));
        scopeguard::defer! { replace_interrupt_source(outer); }
        f()
    }

    /// Makes the end of the context unpark the caller, until the result is dropped.
    pub(super) fn unpark_caller_at_end(&self) -> Option<impl Drop> {
        let node = self.node()?;
        self.check_origin();
        let key = node.listen(EndListener::Waiter(Waiter::current())).ok()?;
        Some(scopeguard::guard(key, |key| drop(node.forget(key))))
    }

    /// The context that the caller is [`run`](Self::run)ning under, or else the background.
    ///
    /// Under several, it has the values of the innermost and ends with the first to end. A conn that
    /// is built on channels honours `run` by selecting on its [`done`](Self::done).
    #[must_use]
    pub fn current() -> Self {
        Self(interrupt_source().and_then(|source| {
            let source: Arc<dyn Any + Send + Sync> = source;
            source.downcast().ok()
        }))
    }

    /// This context, made to end no later than `outer`.
    fn within(&self, outer: &Self) -> Self {
        match (self.node(), outer.node()) {
            (_, None) => self.clone(),
            (Some(own), Some(outer)) if Arc::ptr_eq(own, outer) || own.will_end_with(outer) => {
                self.clone()
            }
            (Some(own), Some(outer)) => self.ending_with(CancelNode::new(&[own, outer], None)),
            (None, Some(outer)) => self.ending_with(Arc::clone(outer)),
        }
    }
}
