//! Waiting for the end of a context, and the waits that its end cuts short.
//!
//! A context that has ended fails an attempt to take a lock even if the lock is free, so that a loop
//! which never has to wait still stops. A wait for work to finish succeeds if the work has finished.

use std::future;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Poll, ready};

use super::tree::{CancelNode, EndListener};
use super::{Context, Error};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{self, JoinHandle, WaitReason, park, primitives};
use crate::select;
use crate::sync::{
    Cond, Mutex, MutexGuard, Permit, RecvFuture, RwLock, RwLockReadGuard, RwLockWriteGuard,
    Semaphore, TryRecvError, WaitGroup, WaitLimit,
};
use crate::time::Callback;

impl Context {
    /// A future that is ready when the context ends, on any executor. It borrows nothing.
    ///
    /// ```
    /// use gonet::context::{Context, Error};
    ///
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// gonet::go(move || cancel.cancel());
    /// assert_eq!(gonet::block_on(ctx.done_async()), Error::Canceled);
    /// ```
    #[doc(alias = "cancelled")]
    pub fn done_async(&self) -> impl Future<Output = Error> + Send + Sync + Unpin + use<> {
        // A context that cannot end shares one channel with all others, which they would contend for.
        let node = self.node().cloned();
        let mut done = RecvFuture::new(node.as_ref().map(CancelNode::done));
        future::poll_fn(move |cx| {
            ready!(Pin::new(&mut done).poll(cx));
            match node.as_deref().and_then(CancelNode::ending) {
                Some(ending) => Poll::Ready(ending.error),
                None => Poll::Pending,
            }
        })
    }

    /// Like [`block_on`](crate::block_on), but it drops the future and fails when the context ends.
    ///
    /// If the context has ended already, the future is not polled at all.
    ///
    /// ```
    /// use gonet::context::{Context, Error};
    /// use std::time::Duration;
    ///
    /// let (ctx, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
    /// assert_eq!(ctx.block_on(std::future::pending::<()>()), Err(Error::DeadlineExceeded));
    /// ```
    ///
    /// # Errors
    ///
    /// The context's error, if it ends before the future is ready.
    pub fn block_on<F: IntoFuture>(&self, future: F) -> Result<F::Output, Error> {
        self.check()?;
        let (mut future, mut done) = (pin!(future.into_future()), self.done_async());
        runtime::block_on(future::poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => Pin::new(&mut done).poll(cx).map(Err),
        }))
    }

    /// Runs `f` on a goroutine of its own when the context ends, or now if it has ended.
    ///
    /// Dropping the handle, or the context, does not prevent that. `f` is kept until the context
    /// ends or [`AfterFunc::stop`] is called, so make sure of one or the other.
    ///
    /// ```
    /// use gonet::{context::Context, sync::Chan};
    ///
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// let jobs = Chan::<u32>::new(0);
    /// let closing = jobs.clone();
    /// ctx.after_func(move || closing.close());
    /// cancel.cancel();
    /// assert_eq!(jobs.recv(), None);
    /// ```
    #[doc(alias = "AfterFunc")]
    #[track_caller]
    pub fn after_func<R>(&self, f: impl FnOnce() -> R + Send + 'static) -> AfterFunc {
        let Some(node) = self.node() else {
            return AfterFunc::new(Some(ListenerKey::Never));
        };
        self.check_origin();
        let callback = Callback::once(f);
        let listener = EndListener::Callback {
            callback: Arc::clone(&callback),
            _node: Arc::clone(node),
        };
        let Ok(key) = node.listen(listener) else {
            callback.launch();
            return AfterFunc::new(None);
        };
        AfterFunc::new(Some(ListenerKey::With(Arc::downgrade(node), key)))
    }
}

/// Stops a [`Context::after_func`]. Clones are handles to the same one.
#[derive(Clone)]
pub struct AfterFunc(Arc<primitives::Mutex<Option<ListenerKey>>>);

enum ListenerKey {
    /// The context cannot end.
    Never,
    With(Weak<CancelNode>, usize),
}

impl AfterFunc {
    fn new(registration: Option<ListenerKey>) -> Self {
        Self(Arc::new(primitives::Mutex::new(registration)))
    }

    /// Keeps the function from running. Returns `false` if it has been started or was stopped
    /// already. It does not wait for the function to finish.
    pub fn stop(&self) -> bool {
        sim::switch_point(SwitchPoint::Try);
        let registration = self.0.lock().take();
        match registration {
            None => false,
            Some(ListenerKey::Never) => true,
            Some(ListenerKey::With(node, key)) => {
                node.upgrade().and_then(|node| node.forget(key)).is_some()
            }
        }
    }
}

opaque_debug!(AfterFunc);

impl WaitLimit for Context {
    type Error = Error;

    fn check(&self) -> Result<(), Error> {
        match self.err() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    fn park(&self, reason: WaitReason) {
        let _unparks = self.unpark_caller_at_end();
        if self.err().is_none() {
            park(reason);
        }
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Like [`lock`](Self::lock), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    pub fn lock_context(&self, ctx: &Context) -> Result<MutexGuard<'_, T>, Error> {
        ctx.check()?;
        self.lock_within(ctx)
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Like [`read`](Self::read), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    pub fn read_context(&self, ctx: &Context) -> Result<RwLockReadGuard<'_, T>, Error> {
        ctx.check()?;
        self.read_within(ctx)
    }

    /// Like [`write`](Self::write), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    pub fn write_context(&self, ctx: &Context) -> Result<RwLockWriteGuard<'_, T>, Error> {
        ctx.check()?;
        self.write_within(ctx)
    }
}

impl Semaphore {
    /// Like [`acquire`](Self::acquire), but gives up when `ctx` ends.
    ///
    /// As in Go, a `weight` above the semaphore's size waits until `ctx` ends, and does not delay
    /// other callers.
    ///
    /// # Errors
    ///
    /// The context's error, if it has ended already or ends during the wait.
    #[doc(alias = "Acquire")]
    pub fn acquire_context(&self, ctx: &Context, weight: usize) -> Result<Permit, Error> {
        ctx.check()?;
        self.acquire_within(weight, ctx)
    }
}

impl Cond {
    /// Like [`wait`](Self::wait), but gives up when `ctx` ends. Either way it locks the mutex
    /// again, which the context does not limit. A waiter that gives up has used no cancellable.
    pub fn wait_context<'a, T: ?Sized>(
        &self,
        ctx: &Context,
        guard: MutexGuard<'a, T>,
    ) -> (MutexGuard<'a, T>, Result<(), Error>) {
        self.wait_within(guard, ctx)
    }
}

impl WaitGroup {
    /// Like [`wait`](Self::wait), but gives up when `ctx` ends.
    ///
    /// # Errors
    ///
    /// The context's error, if it ends before the count is zero. The tasks run on.
    pub fn wait_context(&self, ctx: &Context) -> Result<(), Error> {
        let finished = self.finished();
        select! {
            recv(finished) => Ok(()),
            recv(ctx.done()) => match finished.try_recv() {
                Err(TryRecvError::Empty) => ctx.check(),
                _ => Ok(()),
            },
        }
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the goroutine to finish, but gives up when `ctx` ends. After `Ok`,
    /// [`join`](Self::join) returns at once.
    ///
    /// # Errors
    ///
    /// The context's error, if it ends before the goroutine does. The goroutine runs on.
    pub fn wait_context(&mut self, ctx: &Context) -> Result<(), Error> {
        self.wait_within(ctx)
    }
}
