//! Running a future from blocking code.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use super::{WaitReason, Waiter, maybe_yield, park};

/// Runs a future to its end, parking the caller between polls.
///
/// This is an executor and no more: a future that needs another runtime's reactor, as Tokio's
/// sockets do, still needs that runtime.
///
/// ```
/// assert_eq!(gonet::block_on(async { 6 * 7 }), 42);
/// ```
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let signal = Arc::new(Signal {
        woken: AtomicBool::new(false),
        waiter: Waiter::current(),
    });
    let waker = Waker::from(Arc::clone(&signal));
    loop {
        maybe_yield();
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !signal.woken.swap(false, SeqCst) {
            park(WaitReason::Future);
        }
    }
}

struct Signal {
    /// Survives a wait inside `poll`, which would use up a bare unpark.
    woken: AtomicBool,
    waiter: Waiter,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.waiter.unpark();
    }
}
