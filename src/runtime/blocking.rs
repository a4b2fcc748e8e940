//! The pool of threads for calls that block.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, PoisonError};
use std::time::Duration;

use super::primitives::StaticMutex;
use super::standby::spawn_thread;

const MAX_THREADS: usize = 512;
const IDLE_LIFE: Duration = Duration::from_secs(10);

struct Pool {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// Threads that are running a job. The others take one as soon as they see it.
    busy: usize,
}

static POOL: StaticMutex<Pool> = StaticMutex::new(Pool {
    jobs: VecDeque::new(),
    threads: 0,
    busy: 0,
});
static JOB_QUEUED: Condvar = Condvar::new();

thread_local! {
    static ON_POOL: Cell<bool> = const { Cell::new(false) };
}

/// Queues `job` without waiting. Fails only if the pool has no thread and cannot get one.
pub(crate) fn spawn_blocking(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    if let Some(simulation) = super::sim::current() {
        return simulation.spawn_blocking(Box::new(job));
    }
    let mut pool = POOL.lock();
    if pool.busy + pool.jobs.len() >= pool.threads && pool.threads < MAX_THREADS {
        match spawn_thread("gonet-blocking".into(), serve) {
            Ok(()) => pool.threads += 1,
            Err(error) if pool.threads == 0 => return Err(error),
            Err(_) => {}
        }
    }
    pool.jobs.push_back(Box::new(job));
    drop(pool);
    JOB_QUEUED.notify_one();
    Ok(())
}

pub(crate) fn on_pool_thread() -> bool {
    ON_POOL.get()
}

/// How many threads there are, and how many jobs wait for one.
pub(super) fn threads_and_queued() -> (usize, usize) {
    let pool = POOL.lock();
    let idle = pool.threads - pool.busy;
    (pool.threads, pool.jobs.len().saturating_sub(idle))
}

fn serve() {
    ON_POOL.set(true);
    let mut pool = POOL.lock();
    loop {
        (pool, _) = JOB_QUEUED
            .wait_timeout_while(pool, IDLE_LIFE, |pool| pool.jobs.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        let Some(job) = pool.jobs.pop_front() else {
            pool.threads -= 1;
            return;
        };
        pool.busy += 1;
        drop(pool);
        // The panic hook has reported it, and the counts must stay right.
        let _ = panic::catch_unwind(AssertUnwindSafe(job));
        pool = POOL.lock();
        pool.busy -= 1;
    }
}
