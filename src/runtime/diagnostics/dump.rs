//! A listing of the live goroutines.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use super::stacks;
use crate::runtime::netpoll::POLL_CACHE;
use crate::runtime::sched::Workers;
use crate::runtime::task::goroutine::{Goroutine, Identity};
use crate::runtime::task::roster::{self, Place};
use crate::runtime::task::trace::Trace;
use crate::runtime::{Nanos, WaitReason, sim};

/// How many of the goroutines that have the same stack are listed.
const LISTED_PER_STACK: usize = 5;

/// The live goroutines at one time.
///
/// `Display` gives a line to each, in order of spawning:
///
/// ```text
/// goroutine 7 "client" (spawned at src/main.rs:31:9) on worker 1: read on tcp 127.0.0.1:80->127.0.0.1:41172 for 12.503s
/// goroutine 8 (spawned at src/main.rs:40:5) on worker 0: running
/// ```
///
/// With [stacks](dump_with_stacks), it groups the goroutines that have the same one, largest group
/// first, and lists the oldest five of each:
///
/// ```text
/// 2 goroutines:
/// goroutine 7 (spawned at src/main.rs:31:9) on worker 1: channel receive for 12.503s
/// goroutine 9 (spawned at src/main.rs:31:9) on worker 0: channel receive for 3.114s
///     gonet::sync::chan::handles::Chan<T>::recv
///     server::next_job
///         at src/main.rs:52:10
/// ```
///
/// The lines are for people to read, and their form may change.
#[derive(Clone, Debug)]
pub struct Dump(Listing);

#[derive(Clone, Debug)]
enum Listing {
    Lines(Vec<Entry>),
    Groups(Vec<Group>),
}

/// Goroutines with the same stack, or with none and the same spawn site.
#[derive(Clone, Debug)]
struct Group {
    entries: Vec<Entry>,
    /// As it is printed.
    stack: String,
}

#[derive(Clone, Debug)]
struct Entry {
    identity: Identity,
    place: Place,
    status: Status,
}

#[derive(Clone, Debug)]
enum Status {
    Unstarted,
    AwaitingStack,
    Runnable,
    Running,
    Waiting {
        reason: WaitReason,
        socket: Option<String>,
        time: Duration,
    },
}

/// Lists each live goroutine: its name, where it was spawned, its worker, and what it has been
/// waiting for and how long. It needs no help from the workers, so it works while one is stalled.
#[doc(alias = "Stack")]
pub fn dump() -> Dump {
    Dump(Listing::Lines(entries()))
}

/// Like [`dump`], with the stack of each goroutine, and those with equal stacks grouped and counted.
///
/// Each worker records the stacks of its goroutines between their time slices, without waking them.
/// If one goroutine keeps a worker for 200 ms, that worker's goroutines are listed without theirs.
/// So are goroutines that have not started, pending futures, and running goroutines that have a
/// thread to themselves.
///
/// Functions are named if the program has its symbols, and lines if it has debug information.
#[doc(alias = "pprof")]
pub fn dump_with_stacks() -> Dump {
    let entries = entries();
    let waits_on_thread = |entry: &&Entry| {
        matches!(entry.place, Place::OwnThread | Place::Pool)
            && matches!(entry.status, Status::Waiting { .. })
    };
    let on_threads = entries
        .iter()
        .filter(waits_on_thread)
        .map(|entry| entry.identity.id);
    let mut traces = stacks::collect(&Vec::from_iter(on_threads));
    let mut groups = HashMap::<Result<Trace, _>, Vec<_>>::new();
    for entry in entries {
        let trace = traces.remove(&entry.identity.id);
        let key = trace.ok_or(entry.identity.spawned_at);
        groups.entry(key).or_default().push(entry);
    }
    // Finding names reads files, and takes more stack than a goroutine may have.
    let groups = sim::outside(|| {
        let mut groups = Vec::from_iter(groups.into_iter().map(|(trace, entries)| Group {
            entries,
            stack: trace.map(|trace| trace.to_string()).unwrap_or_default(),
        }));
        groups.sort_by_key(|group| (Reverse(group.entries.len()), group.entries[0].identity.id));
        groups
    });
    Dump(Listing::Groups(groups))
}

fn entries() -> Vec<Entry> {
    let now = Nanos::now();
    let started = |record: &Goroutine, place, running: Option<u64>| {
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
            place,
            status,
        })
    };

    if let Some(simulation) = sim::current() {
        let running = Goroutine::current().map(Goroutine::id);
        let mut entries = Vec::new();
        for goroutine in simulation.goroutines() {
            let place = Place::Host(goroutine.host);
            entries.extend(match goroutine.record {
                Some(record) => started(record, place, running),
                None => Some(Entry {
                    identity: goroutine.identity,
                    place,
                    status: Status::Unstarted,
                }),
            });
        }
        entries.sort_by_key(|entry| entry.identity.id);
        return entries;
    }
    let mut entries = Vec::new();
    for worker in Workers::started() {
        let place = || Place::Worker(worker.index);
        let unstarted = worker.unstarted_goroutines();
        let running = worker.running().map(|identity| identity.id);
        for record in worker.records() {
            entries.extend(started(record, place(), running));
        }
        let awaiting = worker.goroutines_awaiting_stacks();
        for (list, status) in [
            (unstarted, Status::Unstarted),
            (awaiting, Status::AwaitingStack),
        ] {
            entries.extend(list.into_iter().map(|identity| Entry {
                identity,
                place: place(),
                status: status.clone(),
            }));
        }
    }
    for (record, place) in roster::records() {
        let running = (place != Place::Anywhere).then(|| record.id());
        entries.extend(started(record, place, running));
    }
    // One that started during the listing is there twice, as is a future that a worker is polling.
    entries.sort_by_key(|entry| entry.identity.id);
    entries.dedup_by_key(|entry| entry.identity.id);
    entries
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Listing::Lines(entries) => entries.iter().try_for_each(|entry| writeln!(f, "{entry}")),
            Listing::Groups(groups) => groups.iter().try_for_each(|group| writeln!(f, "{group}")),
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.entries.len();
        if count > 1 {
            writeln!(f, "{count} goroutines:")?;
        }
        for entry in self.entries.iter().take(LISTED_PER_STACK) {
            writeln!(f, "{entry}")?;
        }
        if count > LISTED_PER_STACK {
            writeln!(f, "and {} more", count - LISTED_PER_STACK)?;
        }
        f.write_str(&self.stack)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (identity, status) = (&self.identity, &self.status);
        match &self.place {
            Place::Worker(index) => write!(f, "{identity} on worker {index}: {status}"),
            Place::OwnThread => write!(f, "{identity} on its own thread: {status}"),
            Place::Pool => write!(f, "{identity} on the pool: {status}"),
            Place::Anywhere => write!(f, "{identity} on any worker: {status}"),
            Place::Host(name) => write!(f, "{identity} on host {name}: {status}"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unstarted => f.write_str("not started"),
            Self::AwaitingStack => f.write_str("not started, for lack of a stack"),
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
