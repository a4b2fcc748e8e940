//! Where lookups run, and how many at a time.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use crate::runtime::primitives::StaticMutex;
use crate::runtime::{Builder, spawn_blocking};

/// Lookups that hang must not take all of the pool's threads.
const MAX_THREADS: usize = 128;

/// It must not panic.
type Job = Box<dyn FnOnce() + Send>;

/// Names a job that may still be waiting for a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(u64);

/// Carries out the lookups of one source.
pub(super) enum Runner {
    /// A goroutine for each, for a source that waits only through gonet.
    Goroutines,
    /// At most [`MAX_THREADS`] at a time, for a source that may block its thread.
    Threads(Arc<StaticMutex<Queue>>),
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: BTreeMap<JobId, Job>,
    last_id: JobId,
    threads: usize,
}

impl Runner {
    pub(super) fn on_pool() -> Self {
        Self::Threads(Arc::default())
    }

    /// Starts or queues `job` without waiting.
    pub(super) fn submit(&self, job: Job) -> io::Result<JobId> {
        match self {
            Self::Goroutines => goroutine().go(job).map(|_| JobId::default()),
            Self::Threads(shared) => {
                let mut queue = shared.lock();
                if queue.threads < MAX_THREADS {
                    let shared = Arc::clone(shared);
                    match spawn_blocking(move || serve(&shared)) {
                        Ok(()) => queue.threads += 1,
                        Err(error) if queue.threads == 0 => return Err(error),
                        // A thread that is already serving will come to it.
                        Err(_) => {}
                    }
                }
                queue.last_id.0 += 1;
                let id = queue.last_id;
                queue.waiting.insert(id, job);
                Ok(id)
            }
        }
    }

    /// Drops a job unless it has started.
    pub(super) fn withdraw(&self, id: JobId) {
        match self {
            Self::Goroutines => {}
            Self::Threads(queue) => {
                // It is dropped after the lock is released, since it holds a user's source.
                let _job = queue.lock().waiting.remove(&id);
            }
        }
    }
}

pub(super) fn goroutine() -> Builder {
    Builder::new().name("lookup")
}

fn serve(shared: &StaticMutex<Queue>) {
    loop {
        let mut queue = shared.lock();
        let Some((_, job)) = queue.waiting.pop_first() else {
            queue.threads -= 1;
            return;
        };
        drop(queue);
        job();
    }
}
