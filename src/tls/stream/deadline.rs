//! A stream's own copy of one deadline.
//!
//! The transport enforces deadlines on the calls that reach it. This copy is for those that do
//! not: a read of buffered data, and a write whose handshake is waiting to read, or the reverse.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use slab::Slab;

use super::shared::is_resumable;
use crate::context::{Cancel, Context};
use crate::net::Result;
use crate::runtime::netpoll::{WatchId, Watcher, Watchers};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{Alarm, Nanos, TimerHandle, start_timer};
use crate::sync::Mutex;

pub(super) struct Deadline {
    at: AtomicU64,
    /// Keeps two callers from leaving the copy with one's deadline and the transport with the
    /// other's.
    setting: Mutex<()>,
    watch: StaticMutex<Watch>,
}

/// The calls to interrupt, the polls to wake, and a timer for as long as there are any.
#[derive(Default)]
struct Watch {
    calls: Slab<Cancel>,
    polls: Watchers,
    timer: Option<TimerHandle>,
}

impl Deadline {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            at: AtomicU64::new(Nanos::NEVER.0),
            setting: Mutex::default(),
            watch: StaticMutex::default(),
        })
    }

    /// Sets this copy, and has `pass_down` set the transport's.
    ///
    /// The copy changes even if that fails: a pipe refuses a deadline once its peer has closed, and
    /// data that was decrypted before then must still be readable.
    pub(super) fn set(
        self: &Arc<Self>,
        t: Option<Instant>,
        pass_down: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _alone = self.setting.lock();
        self.at.store(Nanos::from(t).0, SeqCst);
        self.change_watch(|_| ());
        pass_down()
    }

    /// Runs `call`, which must be brief, with the transport's deadline cleared by `pass_down`.
    pub(super) fn while_cleared<T>(
        &self,
        pass_down: impl Fn(Option<Instant>) -> Result<()>,
        call: impl FnOnce() -> T,
    ) -> T {
        let _alone = self.setting.lock();
        let lifted = self.get().filter(|_| pass_down(None).is_ok());
        let result = call();
        if let Some(at) = lifted {
            // A transport refuses only once it has ended, and then no call waits on it.
            let _ = pass_down(Some(at.into()));
        }
        result
    }

    pub(super) fn has_passed(&self) -> bool {
        self.get().is_some_and(|at| Nanos::now() >= at)
    }

    fn get(&self) -> Option<Nanos> {
        Some(Nanos(self.at.load(SeqCst))).filter(|&at| at != Nanos::NEVER)
    }

    /// Runs `call` under a context that ends when the deadline passes. `None` means that this
    /// or the caller's context made it fail. The caller finds out which, since the error would say
    /// "cancelled" for the deadline, and the deadline may have been renewed since.
    pub(super) fn interrupting(
        self: &Arc<Self>,
        call: impl FnOnce() -> Result<()>,
    ) -> Option<Result<()>> {
        let (ctx, cancel) = Context::current().with_cancel();
        let key = self.change_watch(|watch| watch.calls.insert(cancel));
        scopeguard::defer! {
            self.change_watch(|watch| watch.calls.remove(key));
        }
        let result = ctx.run(call);
        let interrupted = result.as_ref().is_err_and(is_resumable) && ctx.err().is_some();
        (!interrupted).then_some(result)
    }

    /// Has `watcher` woken when the deadline passes.
    pub(super) fn watch(self: &Arc<Self>, watcher: Watcher<'_>) {
        let entry = watcher.to_entry();
        drop(self.change_watch(|watch| watch.polls.insert(entry)));
    }

    pub(super) fn unwatch(self: &Arc<Self>, id: WatchId) {
        drop(self.change_watch(|watch| watch.polls.remove(id)));
    }

    fn change_watch<T>(self: &Arc<Self>, change: impl FnOnce(&mut Watch) -> T) -> T {
        let mut watch = self.watch.lock();
        let changed = change(&mut watch);
        if let Some(timer) = watch.timer.take() {
            timer.cancel();
        }
        let at = self
            .get()
            .filter(|_| !(watch.calls.is_empty() && watch.polls.is_empty()));
        watch.timer = at.map(|at| start_timer(at, Arc::<Self>::clone(self), 0));
        changed
    }
}

impl Alarm for Deadline {
    fn ring(self: Arc<Self>, _seq: u64) {
        let mut watch = self.watch.lock();
        if self.has_passed() {
            let calls = Vec::from_iter(watch.calls.iter().map(|(_, call)| call.clone()));
            let polls = watch.polls.take();
            drop(watch);
            calls.iter().for_each(Cancel::cancel);
            polls.wake();
        }
    }
}
