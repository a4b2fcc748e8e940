//! Awaiting the end of a context, and ending a future with it.

use std::future;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};

use super::{Context, Error};
use crate::runtime;
use crate::sync::WaitLimit;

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
        let mut waiting = self
            .node()
            .map(|node| (node.clone(), self.done().clone().into_recv_future()));
        future::poll_fn(move |cx| {
            let Some((node, done)) = &mut waiting else {
                return Poll::Pending;
            };
            ready!(Pin::new(done).poll(cx));
            node.ending()
                .map_or(Poll::Pending, |ending| Poll::Ready(ending.error))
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
}
