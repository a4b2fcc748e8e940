//! The conns that a client keeps for later requests.
//!
//! An HTTP/1 conn is in the pool only while it is idle. An HTTP/2 conn stays in it, and requests
//! reserve its streams. While the pool has conns, one task without a stack, the sweeper, removes
//! those that their servers have closed and those that have been idle for too long.
//!
//! No conn is dropped under the lock. The sweeper polls one under it, which never waits, so that a
//! needless wake cannot hide a good conn from a request.

use std::cell::Cell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::origin::Origin;
use super::signal::Signal;
use super::{http1, http2, wait};
use crate::runtime::{self, Builder};
use crate::time;

/// How many of the newest idle conns are searched for one that the caller's worker used last.
const AFFINITY_SEARCH: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) idle: usize,
    pub(super) idle_per_host: usize,
    pub(super) idle_timeout: Option<Duration>,
}

pub(super) struct Pool {
    limits: Limits,
    state: Mutex<State>,
    /// Tells the sweeper that a conn has something to read, or has ended.
    changed: Arc<Signal>,
}

#[derive(Default)]
struct State {
    /// Its order is the same in every run, as a simulation needs. The limits keep it small.
    hosts: HashMap<Origin, Host, BuildHasherDefault<DefaultHasher>>,
    /// The number of conns in `hosts`.
    len: usize,
    has_sweeper: bool,
}

#[derive(Default)]
struct Host {
    /// The oldest comes first.
    idle: Vec<Idle>,
    shared: Vec<Arc<http2::Conn>>,
}

struct Idle {
    conn: Box<http1::Conn>,
    since: Instant,
    worker: Option<usize>,
}

/// The right to send one request.
pub(super) enum Lease {
    Http1(Box<http1::Conn>),
    Http2(http2::Stream),
}

impl Pool {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            state: Mutex::default(),
            changed: Arc::default(),
        })
    }

    /// What a conn that may join the pool wakes when it needs looking at.
    pub(super) fn waker(&self) -> Waker {
        Arc::clone(&self.changed).into()
    }

    /// A stream of an HTTP/2 conn if that is allowed and one is free, or else an idle conn.
    pub(super) fn take(&self, origin: &Origin, http1: bool, http2: bool) -> Option<Lease> {
        let mut state = self.lock();
        let host = state.hosts.get_mut(origin)?;
        if http2 && let Some(stream) = host.shared.iter().find_map(http2::Conn::reserve) {
            return Some(Lease::Http2(stream));
        }
        let newest = host.idle.len().checked_sub(1).filter(|_| http1)?;
        // A socket stays on the poller of the worker that used it last, and moving it takes two
        // system calls.
        let worker = runtime::worker_index();
        let mut recent = (0..=newest).rev().take(AFFINITY_SEARCH);
        let index = recent.find(|&index| host.idle[index].worker == worker);
        let idle = host.idle.remove(index.unwrap_or(newest));
        state.len -= 1;
        Some(Lease::Http1(idle.conn))
    }

    /// Keeps a conn that is ready for another request.
    pub(super) fn put(self: &Arc<Self>, origin: Origin, conn: Box<http1::Conn>) {
        let idle = Idle {
            conn,
            since: time::now(),
            worker: runtime::worker_index(),
        };
        let mut state = self.lock();
        idle.conn.watch();
        let host = state.hosts.entry(origin).or_default();
        host.idle.push(idle);
        let oldest = (host.idle.len() > self.limits.idle_per_host).then(|| host.idle.remove(0));
        state.len += usize::from(oldest.is_none());
        self.trim_and_watch(state);
    }

    /// Adds a new HTTP/2 conn, and reserves a stream. If another request's dial has added a conn
    /// meanwhile, that is used instead.
    pub(super) fn share(self: &Arc<Self>, origin: Origin, conn: Arc<http2::Conn>) -> http2::Stream {
        if self.limits.idle == 0 || self.limits.idle_per_host == 0 {
            return conn.first_stream();
        }
        let mut state = self.lock();
        let host = state.hosts.entry(origin).or_default();
        if let Some(stream) = host.shared.iter().find_map(http2::Conn::reserve) {
            drop(state);
            return stream;
        }
        let stream = conn.first_stream();
        host.shared.push(conn);
        state.len += 1;
        self.trim_and_watch(state);
        // It may have ended before the sweeper could see it.
        self.changed.set();
        stream
    }

    /// Closes the conns that no request is using.
    pub(super) fn close_idle(&self) {
        let removed = self
            .lock()
            .remove(|_| true, |conn| conn.idle_since().is_some());
        drop(removed);
    }

    /// After a conn has been added, keeps the pool within its limit and sees that it has a sweeper.
    fn trim_and_watch(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let evicted = (state.len > self.limits.idle).then(|| state.remove_oldest());
        let had_sweeper = std::mem::replace(&mut state.has_sweeper, true);
        drop(state);
        drop(evicted);
        if !had_sweeper {
            let sweeper = sweeper(Arc::downgrade(self), Arc::clone(&self.changed));
            // If it cannot start, the next conn that is added tries again.
            if Builder::new()
                .name("http pool")
                .spawn_future(sweeper)
                .is_err()
            {
                self.lock().has_sweeper = false;
            }
        }
    }

    /// Removes the conns that are dead or have expired. It returns `None` if the pool is then
    /// empty, and otherwise the time until the next one can expire.
    fn sweep(&self) -> Option<Option<Duration>> {
        let (now, timeout) = (time::now(), self.limits.idle_timeout);
        let age = |since| now.saturating_duration_since(since);
        let has_expired = |since| timeout.is_some_and(|timeout| age(since) >= timeout);
        let mut state = self.lock();
        let removed = state.remove(
            |idle| has_expired(idle.since) || !idle.conn.stays_idle(),
            |conn| conn.has_ended() || conn.idle_since().is_some_and(has_expired),
        );
        let has_conns = state.len > 0;
        state.has_sweeper = has_conns;
        let idle_for = state.oldest().map_or(Duration::ZERO, age);
        drop(state);
        drop(removed);
        has_conns.then(|| timeout.map(|timeout| timeout.saturating_sub(idle_for)))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.changed.set();
    }
}

async fn sweeper(pool: Weak<Pool>, changed: Arc<Signal>) {
    while let Some(next_expiry) = pool.upgrade().and_then(|pool| pool.sweep()) {
        let mut expiry = next_expiry.map(time::sleep_async);
        poll_fn(|cx| match changed.poll(cx) {
            Poll::Pending => wait::poll_timeout(&mut expiry, cx),
            ready => ready,
        })
        .await;
    }
}

/// Conns that have left the pool, to be dropped once the lock is released.
#[derive(Default)]
struct Removed {
    idle: Vec<Idle>,
    shared: Vec<Arc<http2::Conn>>,
}

impl State {
    /// When the conn that has been idle for longest became so.
    fn oldest(&self) -> Option<Instant> {
        let hosts = self.hosts.values();
        hosts
            .flat_map(|host| {
                let shared = host.shared.iter().filter_map(|conn| conn.idle_since());
                shared.chain(host.idle.first().map(|idle| idle.since))
            })
            .min()
    }

    fn remove_oldest(&mut self) -> Removed {
        // Several can be of the same age, above all in a simulation, and only one must go.
        let oldest = Cell::new(self.oldest());
        let is_oldest = |since| oldest.get() == Some(since) && oldest.take().is_some();
        self.remove(
            |idle| is_oldest(idle.since),
            |conn| conn.idle_since().is_some_and(is_oldest),
        )
    }

    fn remove(
        &mut self,
        idle: impl Fn(&mut Idle) -> bool,
        shared: impl Fn(&http2::Conn) -> bool,
    ) -> Removed {
        let mut removed = Removed::default();
        self.hosts.retain(|_, host| {
            removed.idle.extend(host.idle.extract_if(.., &idle));
            let conns = host.shared.extract_if(.., |conn| shared(conn));
            removed.shared.extend(conns);
            !(host.idle.is_empty() && host.shared.is_empty())
        });
        self.len -= removed.idle.len() + removed.shared.len();
        removed
    }
}
