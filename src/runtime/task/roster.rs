//! The records of the goroutines that have no slot on a worker, for dumps and counters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::goroutine::{Goroutine, Identity};
use super::park::Waiter;
use crate::runtime::primitives::StaticMutex;

/// Where a goroutine is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The worker of this number, which keeps the record itself.
    Worker(usize),
    OwnThread,
    Pool,
    /// It is one of gonet's own futures, whose polls run anywhere.
    Anywhere,
    /// The simulated host of this name.
    Host(String),
}

struct Row {
    record: &'static Goroutine,
    place: Place,
    thread: Option<Waiter>,
}

struct Roster {
    rows: Vec<Row>,
    vacant: Vec<usize>,
}

static ROSTER: StaticMutex<Roster> = StaticMutex::new(Roster {
    rows: Vec::new(),
    vacant: Vec::new(),
});
static FINISHED: AtomicU64 = AtomicU64::new(0);

/// A goroutine's place in the roster.
#[derive(Clone, Copy)]
pub(crate) struct Enrolment {
    index: usize,
    pub(crate) record: &'static Goroutine,
}

impl Enrolment {
    pub(crate) fn new(identity: Identity, place: Place) -> Self {
        let mut roster = ROSTER.lock();
        let index = roster.vacant.pop().unwrap_or(roster.rows.len());
        if index == roster.rows.len() {
            roster.rows.push(Row {
                record: Goroutine::vacant(None),
                place: place.clone(),
                thread: None,
            });
        }
        let row = &mut roster.rows[index];
        row.place = place;
        let record = row.record;
        drop(roster);
        record.end_wait();
        record.occupy(identity);
        Self { index, record }
    }

    /// Makes the calling thread that of the goroutine.
    pub(crate) fn bind_to_thread(self) {
        let thread = Waiter::current();
        ROSTER.lock().rows[self.index].thread = Some(thread);
        Goroutine::set_current(Some(self.record));
    }

    /// Counts the goroutine as finished, and frees its record. It must be called once.
    pub(crate) fn finish(self) {
        self.record.vacate();
        let mut roster = ROSTER.lock();
        roster.rows[self.index].thread = None;
        roster.vacant.push(self.index);
        FINISHED.fetch_add(1, SeqCst);
    }
}

/// How many have finished.
pub(crate) fn finished() -> u64 {
    FINISHED.load(SeqCst)
}

/// Their records, among vacant ones.
pub(crate) fn records() -> Vec<(&'static Goroutine, Place)> {
    let roster = ROSTER.lock();
    Vec::from_iter(
        roster
            .rows
            .iter()
            .map(|row| (row.record, row.place.clone())),
    )
}

/// Gives a needless wake to each that has a thread.
pub(crate) fn wake_all() {
    let roster = ROSTER.lock();
    for thread in roster.rows.iter().flat_map(|row| &row.thread) {
        thread.unpark();
    }
}
