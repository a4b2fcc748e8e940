//! Goroutines that work on one task, and fail together: Go's `golang.org/x/sync/errgroup`.
//!
//! ```
//! use gonet::context::Context;
//! use gonet::errgroup::Group;
//! use gonet::net;
//!
//! let (group, ctx) = Group::with_context(&Context::background());
//! group.set_limit(8);
//!
//! let listener = net::listen("tcp", "127.0.0.1:0")?;
//! group.go(move || ctx.run(|| listener.accept()).map(drop));
//! group.go(|| Err(net::Error::other("no backend")));
//!
//! // The failure cancels the context, which ends the accept.
//! assert_eq!(group.wait().unwrap_err().to_string(), "no backend");
//! # Ok::<(), net::Error>(())
//! ```

use std::any::Any;
use std::fmt::{self, Display};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crate::context::{Cancel, Context};
use crate::runtime::primitives::StaticMutex;
use crate::sync::{Permit, Semaphore, WaitGroup};

/// Runs functions on goroutines, waits for them all, and reports the first failure.
///
/// Clones are handles to one group, so a function can add others to it. Dropping a group neither
/// waits for its goroutines nor cancels them. See the [module](self) for an example.
#[doc(alias = "errgroup")]
pub struct Group<E>(Arc<GroupState<E>>);

struct GroupState<E> {
    running: WaitGroup,
    cancel: Option<Cancel>,
    limit: StaticMutex<Option<Semaphore>>,
    error: StaticMutex<Option<E>>,
    panic: StaticMutex<Option<Box<dyn Any + Send>>>,
}

impl<E: Display + Send + 'static> Group<E> {
    /// A group with no limit, in which a failure cancels nothing.
    #[must_use]
    pub fn new() -> Self {
        Self::cancelling(None)
    }

    /// A group, and a child of `parent` for its functions to work under.
    ///
    /// The child is cancelled when a function fails or panics, and when [`wait`](Self::wait)
    /// returns. After a failure its [`cause`](Context::cause) has the text of the error.
    #[doc(alias = "WithContext")]
    #[must_use]
    pub fn with_context(parent: &Context) -> (Self, Context) {
        let (ctx, cancel) = parent.with_cancel();
        (Self::cancelling(Some(cancel)), ctx)
    }

    fn cancelling(cancel: Option<Cancel>) -> Self {
        Self(Arc::new(GroupState {
            running: WaitGroup::new(),
            cancel,
            limit: StaticMutex::default(),
            error: StaticMutex::default(),
            panic: StaticMutex::default(),
        }))
    }

    /// Lets at most `limit` functions run at once, or any number with `None`. Those that have been
    /// started already do not count towards it.
    ///
    /// # Panics
    ///
    /// If `limit` is zero, since nothing could run.
    #[doc(alias = "SetLimit")]
    #[track_caller]
    pub fn set_limit(&self, limit: impl Into<Option<usize>>) {
        let limit = limit.into();
        assert!(
            limit != Some(0),
            "the limit of an errgroup must not be zero"
        );
        *self.0.limit.lock() = limit.map(Semaphore::new);
    }

    /// Runs `f` on a new goroutine, after waiting until the limit allows one.
    ///
    /// # Panics
    ///
    /// Where [`go`](fn@crate::go) does.
    #[doc(alias = "Go")]
    #[track_caller]
    pub fn go(&self, f: impl FnOnce() -> Result<(), E> + Send + 'static) {
        self.start(self.limit().map(|limit| limit.acquire(1)), f);
    }

    /// Like [`go`](Self::go), but if the limit is reached it drops `f` and returns `false`.
    ///
    /// # Panics
    ///
    /// Where [`go`](fn@crate::go) does.
    #[doc(alias = "TryGo")]
    #[must_use]
    #[track_caller]
    pub fn try_go(&self, f: impl FnOnce() -> Result<(), E> + Send + 'static) -> bool {
        match self.limit().map(|limit| limit.try_acquire(1)) {
            Some(None) => return false,
            permit => self.start(permit.flatten(), f),
        }
        true
    }

    /// Waits until every function has returned.
    ///
    /// # Errors
    ///
    /// The first error that a function returned. It is moved out, so only one call gets it.
    ///
    /// # Panics
    ///
    /// With the payload of the first function that panicked, whatever errors there were.
    #[doc(alias = "Wait")]
    pub fn wait(&self) -> Result<(), E> {
        self.0.running.wait();
        if let Some(cancel) = &self.0.cancel {
            cancel.cancel();
        }
        let error = self.0.error.lock().take();
        let payload = self.0.panic.lock().take();
        match (payload, error) {
            (Some(payload), _) => panic::resume_unwind(payload),
            (None, Some(error)) => Err(error),
            (None, None) => Ok(()),
        }
    }

    fn limit(&self) -> Option<Semaphore> {
        self.0.limit.lock().clone()
    }

    #[track_caller]
    fn start(&self, permit: Option<Permit>, f: impl FnOnce() -> Result<(), E> + Send + 'static) {
        let group = Arc::clone(&self.0);
        self.0.running.go(move || {
            let run = || f().map_err(|error| (error.to_string(), error));
            match panic::catch_unwind(AssertUnwindSafe(run)) {
                Ok(Ok(())) => {}
                Ok(Err((text, error))) => group.fail(&group.error, error, &text),
                Err(payload) => group.fail(&group.panic, payload, "a goroutine panicked"),
            }
            // Last, so that the function which starts next finds the context cancelled.
            drop(permit);
        });
    }
}

impl<E> GroupState<E> {
    /// Keeps `failure` if it is the first of its kind. It is recorded before the context ends, so
    /// that the errors which that causes come second.
    fn fail<F>(&self, first: &StaticMutex<Option<F>>, failure: F, cause: &str) {
        let mut first = first.lock();
        if first.is_some() {
            return;
        }
        *first = Some(failure);
        drop(first);
        if let Some(cancel) = &self.cancel {
            cancel.cancel_with_cause(cause);
        }
    }
}

impl<E: Display + Send + 'static> Default for Group<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> Clone for Group<E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<E> fmt::Debug for Group<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group").field(&self.0.running).finish()
    }
}
