//! Parking a model's thread as std parks a real one.
//!
//! Loom's own unpark orders memory even if the thread never parks, is forgotten if the thread then
//! waits for a mutex, and is not a point at which threads may change places.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use loom::sync::atomic::AtomicU8;

use crate::runtime::Nanos;
use crate::runtime::loom::kernel::{DISTANT, advance_to};

const AWAKE: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

#[derive(Clone, Debug)]
pub(crate) struct Thread {
    state: Arc<AtomicU8>,
    inner: loom::thread::Thread,
}

loom::thread_local! {
    static CURRENT: Thread = Thread {
        state: Arc::new(AtomicU8::new(AWAKE)),
        inner: loom::thread::current(),
    };
}

pub(crate) fn current() -> Thread {
    CURRENT.with(Thread::clone)
}

pub(crate) fn park() {
    let state = current().state;
    let next = |state| Some(if state == NOTIFIED { AWAKE } else { PARKED });
    // No other thread runs between an operation and the next, so a parked one is truly blocked.
    if state.fetch_update(Acquire, Acquire, next) == Ok(AWAKE) {
        loom::thread::park();
        state.swap(AWAKE, Acquire);
    }
}

/// Time may jump to the end of the wait at any moment, unless that time never comes.
pub(crate) fn park_timeout(timeout: Duration) {
    let until = Nanos::after(timeout);
    if until >= DISTANT {
        park();
    } else if current().state.swap(AWAKE, Acquire) != NOTIFIED {
        advance_to(until);
    }
}

impl Thread {
    pub(crate) fn unpark(&self) {
        // Release pairs with the thread's next change of `state`.
        if self.state.swap(NOTIFIED, Release) == PARKED {
            self.inner.unpark();
        }
    }
}

pub(crate) fn yield_now() {
    loom::thread::yield_now();
}
