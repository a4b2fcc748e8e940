//! A stream's own copy of one deadline.
//!
//! The transport enforces deadlines on the calls that reach it. This copy is for those that do
//! not: a read of buffered data, and a write whose handshake is waiting to read, or the reverse.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Wake, Waker};
use std::time::Instant;

use super::is_resumable;
use crate::context::{Cancel, Context};
use crate::net::{self, Result};
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::runtime::primitives::StaticMutex;
use crate::sync::{Mutex, OwnedRecvFuture};

/// A wait for the deadline, which lasts until it is dropped.
type Wait = OwnedRecvFuture<Instant>;

#[derive(Default)]
pub(super) struct Deadline {
    copy: net::Deadline,
    /// Held while the transport's deadline changes, so that it ends up the same as the copy.
    time: Mutex<Option<Instant>>,
    polls: StaticMutex<Vec<(WatchId, Wait)>>,
}

impl Deadline {
    /// Sets this copy, and has `pass_down` set the transport's.
    ///
    /// The copy changes even if that fails: a pipe refuses a deadline once its peer has closed, and
    /// data that was decrypted before then must still be readable.
    pub(super) fn set(
        &self,
        t: Option<Instant>,
        pass_down: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut time = self.time.lock();
        *time = t;
        self.copy.set(t);
        pass_down()
    }

    /// Runs `call`, which must be brief, with the transport's deadline cleared by `pass_down`.
    pub(super) fn while_cleared<T>(
        &self,
        pass_down: impl Fn(Option<Instant>) -> Result<()>,
        call: impl FnOnce() -> T,
    ) -> T {
        let time = self.time.lock();
        let is_cleared = time.is_some() && pass_down(None).is_ok();
        let result = call();
        if is_cleared {
            // A transport refuses only once it has ended, and then no call waits on it.
            let _ = pass_down(*time);
        }
        result
    }

    pub(super) fn has_passed(&self) -> bool {
        self.copy.check().is_err()
    }

    /// Runs `call` under a context that ends when the deadline passes. `None` means that this
    /// or the caller's context made it fail. The caller finds out which, since the error would say
    /// "cancelled" for the deadline, and the deadline may have been renewed since.
    pub(super) fn interrupting(&self, call: impl FnOnce() -> Result<()>) -> Option<Result<()>> {
        let (ctx, cancel) = Context::current().with_cancel();
        let _wait = self.wake_when_passed(&Arc::new(CancelOnWake(cancel)).into());
        let result = ctx.run(call);
        let interrupted = result.as_ref().is_err_and(is_resumable) && ctx.err().is_some();
        (!interrupted).then_some(result)
    }

    /// Has `watcher` woken when the deadline passes.
    pub(super) fn watch(&self, watcher: Watcher<'_>) {
        self.unwatch(watcher.id);
        let wait = self.wake_when_passed(watcher.waker);
        self.polls.lock().push((watcher.id, wait));
    }

    pub(super) fn unwatch(&self, id: WatchId) {
        let mut polls = self.polls.lock();
        let found = polls.iter().position(|(other, _)| *other == id);
        let _wait = found.map(|at| polls.swap_remove(at));
        // Dropping the wait drops a waker, which runs foreign code.
        drop(polls);
    }

    fn wake_when_passed(&self, waker: &Waker) -> Wait {
        let mut wait = self.copy.chan().clone().into_recv_future().without_yield();
        let cx = &mut task::Context::from_waker(waker);
        if Pin::new(&mut wait).poll(cx).is_ready() {
            waker.wake_by_ref();
        }
        wait
    }
}

struct CancelOnWake(Cancel);

impl Wake for CancelOnWake {
    fn wake(self: Arc<Self>) {
        self.0.cancel();
    }
}
