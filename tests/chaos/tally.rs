//! Counting what happened, which shows that a run has tried what it claims to.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

macro_rules! events {
    ($($(#[$attribute:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Event {
            $($(#[$attribute])* $name,)*
        }

        const EVENTS: &[Event] = &[$($(#[$attribute])* Event::$name,)*];
    };
}

events! {
    Rounds,
    TcpLinks,
    UnixLinks,
    PipeLinks,
    BufferedPipeLinks,
    #[cfg(feature = "tls")]
    TlsLinks,
    Calls,
    Bytes,
    DeadlineChanges,
    Timeouts,
    Cancellations,
    PartialWrites,
    HalfCloses,
    OrderlyEndings,
    SuddenCloses,
    Resets,
    Signals,
}

static COUNTS: [AtomicU64; EVENTS.len()] = [const { AtomicU64::new(0) }; EVENTS.len()];

impl Event {
    pub(crate) fn count(self) {
        self.add(1);
    }

    /// Safe in a signal handler.
    pub(crate) fn add(self, amount: usize) {
        COUNTS[self as usize].fetch_add(amount as u64, SeqCst);
    }
}

pub(crate) fn everything_has_happened() -> bool {
    COUNTS.iter().all(|count| count.load(SeqCst) > 0)
}

/// Prints this process's counts for [`Totals::add_report`].
pub(crate) fn report() {
    for count in &COUNTS {
        println!("{}", count.load(SeqCst));
    }
}

/// The counts of several processes.
#[derive(Default)]
pub(crate) struct Totals([u64; EVENTS.len()]);

impl Totals {
    pub(crate) fn of(&self, event: Event) -> u64 {
        self.0[event as usize]
    }

    pub(crate) fn add_report(&mut self, report: &str) {
        for (total, line) in self.0.iter_mut().zip(report.lines()) {
            *total += line.parse::<u64>().expect(line);
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(EVENTS.iter().zip(self.0)).finish()
    }
}
