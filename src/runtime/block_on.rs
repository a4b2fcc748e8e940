//! Running a future from blocking code.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::task::future::Signal;
use super::{WaitReason, maybe_yield, park};

/// Runs a future to its end, parking the caller between polls.
///
/// This is an executor and no more: a future that needs another runtime's reactor, as Tokio's
/// sockets do, still needs that runtime. Nothing else ends the wait, unless it is made through
/// [`Context::block_on`](crate::context::Context::block_on).
///
/// ```
/// assert_eq!(gonet::block_on(async { 6 * 7 }), 42);
/// ```
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let signal = Signal::new();
    let waker = Waker::from(Arc::clone(&signal));
    loop {
        maybe_yield();
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !signal.take() {
            park(WaitReason::Future);
        }
    }
}
