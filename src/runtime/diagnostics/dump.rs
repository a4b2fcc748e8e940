//! A listing of the live goroutines.

use std::fmt;
use std::time::Duration;

use crate::runtime::goroutine::{Goroutine, Identity};
use crate::runtime::netpoll::POLL_CACHE;
use crate::runtime::sched::{self, Workers};
use crate::runtime::{Nanos, WaitReason};

/// The live goroutines at one time.
///
/// `Display` gives a line to each, in order of spawning:
///
/// ```text
/// goroutine 7 "client" (spawned at src/main.rs:31:9) on worker 1: read on tcp 127.0.0.1:80->127.0.0.1:41172 for 12.503s
/// goroutine 8 (spawned at src/main.rs:40:5) on worker 0: running
/// ```
///
/// The lines are for people to read, and their form may change.
#[derive(Clone, Debug)]
pub struct Dump(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    identity: Identity,
    worker: Option<usize>,
    status: Status,
}

#[derive(Clone, Debug)]
enum Status {
    Unstarted,
    Runnable,
    Running,
    Waiting {
        reason: WaitReason,
        socket: Option<String>,
        time: Duration,
    },
}

/// Lists each live goroutine: its name, where it was spawned, its worker, and what it has been
/// waiting for and how long. It needs no help from the workers, so it works while one is stuck.
#[doc(alias = "Stack")]
pub fn dump() -> Dump {
    let now = Nanos::now();
    let started = |record: &Goroutine, worker, running: Option<u64>| {
        let identity = record.identity()?;
        let status = match record.wait() {
            Some(wait) => Status::Waiting {
                reason: wait.reason,
                socket: (wait.poll_desc)
                    .and_then(|slot| POLL_CACHE.label(slot))
                    .map(|label| label.to_string()),
                time: now.since(wait.since),
            },
            None if running == Some(identity.id) => Status::Running,
            None => Status::Runnable,
        };
        Some(Entry {
            identity,
            worker,
            status,
        })
    };

    let mut entries = Vec::new();
    for worker in Workers::started() {
        let index = Some(worker.index);
        let unstarted = worker.unstarted_goroutines();
        let running = worker.running().map(|identity| identity.id);
        for record in worker.records() {
            entries.extend(started(record, index, running));
        }
        let entry = |identity| Entry {
            identity,
            worker: index,
            status: Status::Unstarted,
        };
        entries.extend(unstarted.into_iter().map(entry));
    }
    for record in sched::records_on_threads() {
        entries.extend(started(record, None, Some(record.id())));
    }
    // One that started during the listing is there twice.
    entries.sort_by_key(|entry| entry.identity.id);
    entries.dedup_by_key(|entry| entry.identity.id);
    Dump(entries)
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|entry| writeln!(f, "{entry}"))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (identity, status) = (&self.identity, &self.status);
        match self.worker {
            Some(index) => write!(f, "{identity} on worker {index}: {status}"),
            None => write!(f, "{identity} on its own thread: {status}"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unstarted => f.write_str("not started"),
            Self::Runnable => f.write_str("runnable"),
            Self::Running => f.write_str("running"),
            Self::Waiting {
                reason,
                socket,
                time,
            } => {
                f.write_str(reason.as_str())?;
                if let Some(socket) = socket {
                    write!(f, " on {socket}")?;
                }
                write!(f, " for {:.3}s", time.as_secs_f64())
            }
        }
    }
}
