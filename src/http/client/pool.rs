//! A client's conns, the dials that make them, and the requests that wait for one.
//!
//! An HTTP/1 conn is in the pool only while it is idle. An HTTP/2 conn stays in it, and requests
//! reserve its streams. A request that finds neither joins a queue, and has a goroutine dial for it
//! if the limit allows. It takes whichever conn comes first, and the dial goes on for the pool.
//!
//! While the pool has conns, one task without a stack, the sweeper, removes those that their servers
//! have closed and those that have been idle for too long. It polls a conn under the lock, which
//! never waits, so that a needless wake cannot hide a good conn from a request.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::conn::Options;
use super::connect::{NewConn, PoolKey, connect};
use super::failure::Failure;
use super::http1::Http1Conn;
use super::http2::{Http2Conn, StreamLease};
use super::wait::{self, Signal};
use crate::context::{Cancel, Context};
use crate::http::timer::{self, Timer};
use crate::http::{Error, Result};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{self, Builder, Placement};
use crate::sync::Chan;
use crate::time;

/// How many of the newest idle conns are searched for one that the caller's worker used last.
const AFFINITY_SEARCH: usize = 16;
/// How long a request relies on a dial that was started for another. That one may have lost a
/// packet, or share its thread with a goroutine that blocks.
const SPARE_DIAL_PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Pool {
    pub(super) options: Arc<Options>,
    conns: StaticMutex<Conns>,
    /// Tells the sweeper that a conn has something to read, has a stream free, or has ended.
    changed: Arc<Signal>,
}

#[derive(Default)]
struct Conns {
    /// Its order is the same in every run, as a simulation needs. The limits keep it small.
    hosts: HashMap<PoolKey, HostConns, BuildHasherDefault<DefaultHasher>>,
    /// The number of idle and shared conns in `hosts`.
    len: usize,
    has_sweeper: bool,
    last_id: u64,
}

#[derive(Default)]
struct HostConns {
    /// The oldest comes first.
    idle: Vec<Idle>,
    shared: Vec<Shared>,
    /// In order of arrival, so their ids rise and those that have a dial come first.
    waiters: VecDeque<Waiter>,
    /// The dials whose waiters have left, oldest first.
    spare_dials: VecDeque<Dial>,
    /// How many [`Slot`]s there are.
    slots: usize,
}

struct Idle {
    conn: Box<Http1Conn>,
    slot: Slot,
    since: Instant,
    worker: Option<usize>,
}

struct Shared {
    conn: Arc<Http2Conn>,
    #[expect(dead_code, reason = "its drop frees the place")]
    slot: Slot,
}

struct Waiter {
    id: u64,
    ctx: Context,
    dial: Option<Dial>,
    /// It has room for all that a waiter can be sent: one dial, and then the outcome.
    grants: Chan<Grant>,
}

enum Grant {
    /// The waiter starts the dial itself, so that the goroutine inherits from the request's.
    Dial(Slot, Context),
    Outcome(Result<Lease>),
}

/// A dial in progress. Dropping this cancels it.
struct Dial {
    /// That of its slot.
    id: u64,
    cancel: Cancel,
    /// Whether a request has given up on it. It may be stuck, so no other relies on it.
    is_abandoned: bool,
}

/// A place under the limit on the conns to one server, from the start of a dial until its conn is
/// closed. Dropping it takes the pool's lock.
pub(super) struct Slot {
    pool: Weak<Pool>,
    key: PoolKey,
    id: u64,
}

/// The right to send one request.
pub(super) enum Lease {
    Http1(Box<Http1Conn>, Slot),
    Http2(StreamLease),
}

/// What has left the pool under its lock, to be dropped once that is released.
#[derive(Default)]
struct Removed {
    idle: Vec<Idle>,
    shared: Vec<Shared>,
    dials: Vec<Dial>,
}

impl Pool {
    pub(super) fn new(options: Options) -> Arc<Self> {
        Arc::new(Self {
            options: Arc::new(options),
            conns: StaticMutex::default(),
            changed: Arc::default(),
        })
    }

    /// Waits for a conn or a stream. What killed one idle conn may have killed the others, so a
    /// retry takes one only if the limit allows no dial.
    pub(super) fn acquire(
        self: &Arc<Self>,
        ctx: &Context,
        key: &PoolKey,
        is_retry: bool,
    ) -> Result<Lease> {
        let found = self.update(key, |host, last_id, _| {
            let takes_idle = !is_retry || host.slots >= self.options.max_conns_per_host;
            if host.waiters.is_empty()
                && let Some(lease) = host.reserve_stream(&self.options)
            {
                return Ok(lease);
            }
            if takes_idle && let Some(lease) = host.take_idle() {
                return Ok(lease);
            }
            *last_id += 1;
            let grants = Chan::new(2);
            host.waiters.push_back(Waiter {
                id: *last_id,
                ctx: ctx.clone(),
                dial: None,
                grants: grants.clone(),
            });
            Err((*last_id, grants))
        });
        found.or_else(|(id, grants)| {
            let lease = self.await_lease(ctx, key, id, &grants);
            if lease.is_err() {
                self.withdraw(key, id, &grants);
            }
            lease
        })
    }

    /// Closes the conns that no request is using, and ends the dials that none is waiting for.
    pub(super) fn close_idle(&self) {
        self.lock(|conns, removed| {
            conns.remove(removed, |_| true, |conn| conn.idle_since().is_some());
            for host in conns.hosts.values_mut() {
                removed.dials.extend(host.spare_dials.drain(..));
            }
        });
    }

    fn await_lease(
        self: &Arc<Self>,
        ctx: &Context,
        key: &PoolKey,
        id: u64,
        grants: &Chan<Grant>,
    ) -> Result<Lease> {
        let mut patience = Some(SPARE_DIAL_PATIENCE);
        loop {
            match wait::within(ctx, patience.take(), grants.recv_async())? {
                Some(Some(Grant::Outcome(outcome))) => return outcome,
                Some(Some(Grant::Dial(slot, ctx))) => self.start_dial(slot, ctx)?,
                _ => self.replace_spare_dial(key, id),
            }
        }
    }

    /// The dial runs where its request does, so that it waits behind no goroutine that the request
    /// would not.
    fn start_dial(&self, slot: Slot, ctx: Context) -> Result<()> {
        let options = Arc::clone(&self.options);
        let watcher = Waker::from(Arc::clone(&self.changed));
        let builder = Builder::new().name("http dial").stack_now();
        let builder = match runtime::worker_index() {
            Some(_) => builder.placement(Placement::Near),
            None => builder.own_thread(),
        };
        builder.go(move || {
            let dialled = connect(&ctx, &options, &slot.key, watcher);
            if let Some(pool) = slot.pool.upgrade() {
                pool.add(slot, dialled);
            }
        })?;
        Ok(())
    }

    /// Gives a waiter that has taken over a spare dial one of its own, if the limit allows.
    fn replace_spare_dial(self: &Arc<Self>, key: &PoolKey, id: u64) {
        self.update(key, |host, last_id, _| {
            if host.slots < self.options.max_conns_per_host
                && let Ok(index) = host.waiters.binary_search_by_key(&id, |waiter| waiter.id)
                // A waiter's own dial is younger than it is.
                && let Some(spare) = host.waiters[index].dial.take_if(|dial| dial.id < id)
            {
                host.abandon(spare);
                host.slots += 1;
                self.grant_dial(key, &mut host.waiters[index], last_id);
            }
        });
    }

    /// Takes a request out of the queue, and passes on whatever it was granted at the last moment.
    fn withdraw(self: &Arc<Self>, key: &PoolKey, id: u64, grants: &Chan<Grant>) {
        self.update(key, |host, _, _| {
            let index = host.waiters.binary_search_by_key(&id, |waiter| waiter.id);
            let waiter = index.ok().and_then(|index| host.waiters.remove(index));
            if let Some(dial) = waiter.and_then(|waiter| waiter.dial) {
                host.abandon(dial);
            }
        });
        while let Ok(grant) = grants.try_recv() {
            if let Grant::Outcome(Ok(Lease::Http1(conn, slot))) = grant {
                slot.release(conn);
            }
        }
    }

    /// Gives the result of a dial to the request that waits for it, or else to the pool.
    fn add(self: &Arc<Self>, slot: Slot, dialled: Result<NewConn>) {
        let key = slot.key.clone();
        let conn = match dialled {
            Ok(conn) => conn,
            Err(error) => {
                return self.update(&key, |host, _, removed| {
                    host.fail_dial(slot.id, removed, || error);
                });
            }
        };
        self.update(&key, |host, _, removed| {
            match (conn, host.end_dial(slot.id, removed)) {
                (NewConn::Http1(conn), Some(waiter)) => waiter.finish(Ok(Lease::Http1(conn, slot))),
                (NewConn::Http1(conn), None) => host.put(conn, slot),
                (NewConn::Http2(conn), Some(waiter)) => {
                    waiter.finish(Ok(Lease::Http2(conn.stream(false))));
                    host.shared.push(Shared { conn, slot });
                }
                // A burst of first requests dials many conns, and the first has served them all.
                (NewConn::Http2(conn), None) if host.waiters.is_empty() && host.can_share() => {
                    removed.shared.push(Shared { conn, slot });
                }
                (NewConn::Http2(conn), None) => host.shared.push(Shared { conn, slot }),
            }
        });
        // An HTTP/2 conn may have ended before the sweeper could see it.
        self.changed.set();
    }

    /// Runs `change` on the conns of one server. Then it serves the waiters, keeps the pool within
    /// its limits, and sees that it has a sweeper.
    fn update<T>(
        self: &Arc<Self>,
        key: &PoolKey,
        change: impl FnOnce(&mut HostConns, &mut u64, &mut Removed) -> T,
    ) -> T {
        let (result, needs_sweeper) = self.lock(|conns, removed| {
            let host = conns.hosts.entry(key.clone()).or_default();
            conns.len -= host.len();
            let result = change(host, &mut conns.last_id, removed);
            host.serve_waiters(&self.options);
            self.grant_dials(key, host, &mut conns.last_id);
            if host.idle.len() > self.options.max_idle_per_host {
                removed.idle.push(host.idle.remove(0));
            }
            while host.spare_dials.len() > self.options.idle_room() {
                removed.dials.extend(host.spare_dials.pop_front());
            }
            conns.len += host.len();
            if host.slots == 0 {
                conns.hosts.remove(key);
            }
            if conns.len > self.options.max_idle {
                conns.remove_oldest(removed);
            }
            let needs_sweeper = conns.len > 0 && !conns.has_sweeper;
            conns.has_sweeper |= needs_sweeper;
            (result, needs_sweeper)
        });
        if needs_sweeper {
            let sweeper = sweeper(Arc::downgrade(self), Arc::clone(&self.changed));
            let started = Builder::new().name("http pool").spawn_unpinned(sweeper);
            // If it cannot start, the next change tries again.
            if started.is_err() {
                self.lock(|conns, _| conns.has_sweeper = false);
            }
        }
        result
    }

    /// Gives each waiter a dial, as far as the limit allows. A spare one will do, so a burst makes
    /// no more conns than it has requests at a time.
    fn grant_dials(self: &Arc<Self>, key: &PoolKey, host: &mut HostConns, last_id: &mut u64) {
        let first = host.waiters.partition_point(|waiter| waiter.dial.is_some());
        for waiter in host.waiters.range_mut(first..) {
            if let Some(index) = host.spare_dials.iter().position(|dial| !dial.is_abandoned) {
                waiter.dial = host.spare_dials.remove(index);
                continue;
            }
            if host.slots >= self.options.max_conns_per_host {
                return;
            }
            host.slots += 1;
            self.grant_dial(key, waiter, last_id);
        }
    }

    fn grant_dial(self: &Arc<Self>, key: &PoolKey, waiter: &mut Waiter, last_id: &mut u64) {
        *last_id += 1;
        let (ctx, cancel) = waiter.ctx.without_cancel().with_cancel();
        waiter.dial = Some(Dial {
            id: *last_id,
            cancel,
            is_abandoned: false,
        });
        let slot = Slot {
            pool: Arc::downgrade(self),
            key: key.clone(),
            id: *last_id,
        };
        waiter.grant(Grant::Dial(slot, ctx));
    }

    /// Removes the conns that are dead or have expired, and gives free streams to waiters. It
    /// returns `None` if the pool is then empty, and otherwise when the next conn can expire.
    fn sweep(&self) -> Option<Option<Instant>> {
        let (now, timeout) = (time::now(), self.options.idle_timeout);
        let has_expired = |since| {
            self.options.idle_room() == 0
                || timer::after(since, timeout).is_some_and(|at| at <= now)
        };
        self.lock(|conns, removed| {
            for host in conns.hosts.values_mut() {
                host.serve_waiters(&self.options);
            }
            conns.remove(
                removed,
                |idle| has_expired(idle.since) || !idle.conn.stays_idle(),
                |conn| conn.has_ended() || conn.idle_since().is_some_and(has_expired),
            );
            conns.has_sweeper = conns.len > 0;
            let next_expiry = timer::after(conns.oldest().unwrap_or(now), timeout);
            conns.has_sweeper.then_some(next_expiry)
        })
    }

    fn lock<T>(&self, change: impl FnOnce(&mut Conns, &mut Removed) -> T) -> T {
        let mut removed = Removed::default();
        let mut conns = self.conns.lock();
        // Sending a grant could otherwise yield, with the thread's lock held.
        let result = runtime::no_yield(|| change(&mut conns, &mut removed));
        drop(conns);
        drop(removed);
        result
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.changed.set();
    }
}

async fn sweeper(pool: Weak<Pool>, changed: Arc<Signal>) {
    let mut timer = Timer::default();
    while let Some(next_expiry) = pool.upgrade().and_then(|pool| pool.sweep()) {
        poll_fn(|cx| match changed.poll(cx) {
            Poll::Pending if timer.has_reached(next_expiry, cx) => Poll::Ready(()),
            polled => polled,
        })
        .await;
    }
}

impl Conns {
    /// When the conn that has been idle for longest became so.
    fn oldest(&self) -> Option<Instant> {
        let hosts = self.hosts.values();
        hosts
            .flat_map(|host| {
                let shared = host.shared.iter().filter_map(|it| it.conn.idle_since());
                shared.chain(host.idle.first().map(|idle| idle.since))
            })
            .min()
    }

    fn remove_oldest(&mut self, removed: &mut Removed) {
        // Several can be of the same age, above all in a simulation, and only one must go.
        let oldest = Cell::new(self.oldest());
        let is_oldest = |since| oldest.get() == Some(since) && oldest.take().is_some();
        self.remove(
            removed,
            |idle| is_oldest(idle.since),
            |conn| conn.idle_since().is_some_and(is_oldest),
        );
    }

    fn remove(
        &mut self,
        removed: &mut Removed,
        idle: impl Fn(&mut Idle) -> bool,
        shared: impl Fn(&Http2Conn) -> bool,
    ) {
        for host in self.hosts.values_mut() {
            self.len -= host.len();
            removed.idle.extend(host.idle.extract_if(.., &idle));
            let conns = host.shared.extract_if(.., |it| shared(&it.conn));
            removed.shared.extend(conns);
            self.len += host.len();
        }
    }
}

impl HostConns {
    fn len(&self) -> usize {
        self.idle.len() + self.shared.len()
    }

    fn can_share(&self) -> bool {
        self.shared.iter().any(|it| it.conn.reserve().is_some())
    }

    fn reserve_stream(&self, options: &Options) -> Option<Lease> {
        if options.idle_room() == 0 {
            return None;
        }
        let mut shared = self.shared.iter();
        shared.find_map(|it| it.conn.reserve().map(Lease::Http2))
    }

    fn take_idle(&mut self) -> Option<Lease> {
        let newest = self.idle.len().checked_sub(1)?;
        // A socket stays on the poller of the worker that used it last, and moving it takes two
        // system calls.
        let worker = runtime::worker_index();
        let mut recent = (0..=newest).rev().take(AFFINITY_SEARCH);
        let index = recent.find(|&index| self.idle[index].worker == worker);
        let idle = self.idle.remove(index.unwrap_or(newest));
        Some(Lease::Http1(idle.conn, idle.slot))
    }

    /// Gives a conn that is ready for a request to the first waiter, or else keeps it.
    fn put(&mut self, mut conn: Box<Http1Conn>, slot: Slot) {
        conn.is_reused = true;
        if !self.waiters.is_empty() {
            return self.serve_first(Lease::Http1(conn, slot));
        }
        conn.watch();
        self.idle.push(Idle {
            conn,
            slot,
            since: time::now(),
            worker: runtime::worker_index(),
        });
    }

    /// Gives the free streams to waiters, and has the sweeper woken when there are more.
    fn serve_waiters(&mut self, options: &Options) {
        // A conn that may not be kept is closed as soon as its stream has ended.
        if !self.waiters.is_empty() || options.idle_room() == 0 {
            for shared in &self.shared {
                shared.conn.watch();
            }
        }
        while !self.waiters.is_empty()
            && let Some(lease) = self.reserve_stream(options)
        {
            self.serve_first(lease);
        }
    }

    fn serve_first(&mut self, lease: Lease) {
        let mut waiter = self.waiters.pop_front().expect("the caller has checked");
        self.spare_dials.extend(waiter.dial.take());
        waiter.finish(Ok(lease));
    }

    fn abandon(&mut self, mut dial: Dial) {
        dial.is_abandoned = true;
        self.spare_dials.push_back(dial);
    }

    /// Forgets the dial of a slot, and takes the request that waits for it out of the queue.
    fn end_dial(&mut self, id: u64, removed: &mut Removed) -> Option<Waiter> {
        if let Some(index) = self.spare_dials.iter().position(|dial| dial.id == id) {
            removed.dials.extend(self.spare_dials.remove(index));
        }
        let mut dials = self.waiters.iter().map_while(|waiter| waiter.dial.as_ref());
        let index = dials.position(|dial| dial.id == id)?;
        let mut waiter = self.waiters.remove(index)?;
        removed.dials.extend(waiter.dial.take());
        Some(waiter)
    }

    fn fail_dial(&mut self, id: u64, removed: &mut Removed, error: impl FnOnce() -> Error) {
        if let Some(waiter) = self.end_dial(id, removed) {
            waiter.finish(Err(error()));
        }
    }
}

impl Waiter {
    fn grant(&self, grant: Grant) {
        // A grant that came back could not be dropped here, under the lock.
        let is_sent = self.grants.try_send(grant).map_err(mem::forget).is_ok();
        debug_assert!(is_sent);
    }

    fn finish(self, outcome: Result<Lease>) {
        self.grant(Grant::Outcome(outcome));
    }
}

impl Drop for Dial {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl Slot {
    /// Returns the slot's conn, which is ready for another request.
    pub(super) fn release(self, conn: Box<Http1Conn>) {
        if let Some(pool) = self.pool.upgrade() {
            pool.update(&self.key.clone(), |host, _, _| host.put(conn, self));
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else {
            return;
        };
        pool.update(&self.key, |host, _, removed| {
            // A dial that is still on record has panicked, or never started.
            host.fail_dial(self.id, removed, || Failure::DialAborted.into());
            host.slots -= 1;
        });
        // The sweeper ends with the last conn.
        if pool.lock(|conns, _| conns.len == 0) {
            pool.changed.set();
        }
    }
}
