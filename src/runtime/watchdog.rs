//! Reporting a goroutine that keeps others from their worker.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fmt, mem, thread};

use super::primitives::StaticMutex;
use super::sys::{RawStderr, ThreadId};
use super::task::goroutine::Identity;
use super::task::site::{Site, TICK};

/// Reports that may be in progress at once. More are dropped, since standard error or the handler
/// must be stuck.
const MAX_REPORTS: usize = 16;

type Handler = Arc<dyn Fn(&Stall) + Send + Sync>;

static HANDLER: StaticMutex<Option<Handler>> = StaticMutex::new(None);
/// The spawn sites whose short holds have been reported.
static REPORTED_SITES: StaticMutex<BTreeSet<&Location<'_>>> = StaticMutex::new(BTreeSet::new());

/// The watchdog's report of a goroutine that has held its worker for too long, while other
/// goroutines waited for that worker. Many short holds that add up to as much are reported too, once
/// for each spawn site.
///
/// `Display` gives the whole report, with the ways out. It is for people to read, and its form may
/// change.
#[derive(Clone, Debug)]
pub struct Stall {
    hold: Hold,
    /// Whether the hold's duration is the sum of many short ones, of which it was the latest.
    is_one_of_many: bool,
}

impl Stall {
    /// The name that the goroutine was given with [`Builder::name`](crate::runtime::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.hold.goroutine.name.as_deref()
    }

    /// Where the goroutine was spawned.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.hold.goroutine.spawned_at
    }

    /// The number of the worker.
    pub fn worker(&self) -> usize {
        self.hold.worker
    }

    /// How long it had held the worker when it was noticed, or the sum of the short holds.
    pub fn duration(&self) -> Duration {
        self.hold.duration
    }

    /// Whether it was asleep in the kernel, as in a blocking call or on a std lock, rather than
    /// computing. It is `None` if `/proc` could not tell.
    pub fn is_blocked(&self) -> Option<bool> {
        self.hold.is_blocked
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (goroutine, worker) = (&self.hold.goroutine, self.worker());
        if self.is_one_of_many {
            return write!(
                f,
                "{goroutine} and its like keep holding worker {worker}, a little at a time, while \
                 other goroutines wait\n\
                 they started before they were seen to do so, and cannot move: spawn them with \
                 Builder::own_thread, or run those calls in gonet::blocking \
                 (GONET_WATCHDOG=off silences this)",
            );
        }
        write!(f, "{goroutine} has held worker {worker} for ")?;
        match self.duration().as_secs() {
            1 => f.write_str("over a second")?,
            _ => write!(f, "{:.0?}", self.duration())?,
        }
        f.write_str(" while other goroutines wait")?;
        f.write_str(match self.is_blocked() {
            Some(true) => ", and is asleep in the kernel\n",
            Some(false) => ", and is computing\n",
            None => "\n",
        })?;
        let ThreadId(thread) = self.hold.thread;
        writeln!(f, "for its stack: gdb -batch -ex bt -p {thread}")?;
        f.write_str(
            "run calls that block or compute in gonet::blocking, use the locks of gonet::sync, \
             spawn it with Builder::own_thread, or set GONET_SCHED=threads \
             (GONET_WATCHDOG=off silences this)",
        )
    }
}

/// Sends the watchdog's reports to `handler`, in place of standard error or an earlier handler.
///
/// It is called on a thread of its own, at most once for each goroutine in a row on one worker.
/// [`Config::watchdog_threshold`](crate::runtime::Config::watchdog_threshold) sets how long a
/// goroutine may hold a worker.
///
/// ```
/// gonet::runtime::set_stall_handler(|stall| eprintln!("WARN {stall}"));
/// ```
pub fn set_stall_handler(handler: impl Fn(&Stall) + Send + Sync + 'static) {
    let _earlier = HANDLER.lock().replace(Arc::new(handler));
}

/// A goroutine that the monitor has found keeping others from their worker.
#[derive(Clone, Debug)]
pub(super) struct Hold {
    pub(super) goroutine: Identity,
    pub(super) worker: usize,
    pub(super) thread: ThreadId,
    pub(super) duration: Duration,
    pub(super) is_blocked: Option<bool>,
}

/// Decides which of one worker's holds to report. The monitor calls it, so it never blocks.
pub(super) struct Watchdog {
    threshold: Duration,
    /// The time for which goroutines were held up, less the time for which they were not.
    starved_for: Duration,
    /// The goroutine of the latest report.
    last_reported: Option<u64>,
}

impl Watchdog {
    pub(super) fn new(threshold: Duration) -> Self {
        Self {
            threshold,
            starved_for: Duration::ZERO,
            last_reported: None,
        }
    }

    /// At this tick, nobody was held up.
    pub(super) fn saw_no_hold(&mut self) {
        self.starved_for = self.starved_for.saturating_sub(TICK);
    }

    pub(super) fn saw_hold(&mut self, hold: Hold) {
        let Some(stall) = self.judge(hold) else {
            return;
        };
        in_background(move || {
            let handler = HANDLER.lock().clone();
            match handler {
                Some(handler) => handler(&stall),
                None => print(&stall),
            }
        });
    }

    fn judge(&mut self, mut hold: Hold) -> Option<Stall> {
        self.starved_for += TICK;
        let is_one_of_many = hold.duration <= self.threshold;
        let is_news = if is_one_of_many {
            // Whoever comes after the culprits may meet a lock, and must not get their blame.
            let is_culprit = hold.goroutine.site.is_some_and(Site::holds_threads);
            if !is_culprit || self.starved_for <= self.threshold + hold.duration {
                return None;
            }
            hold.duration = mem::take(&mut self.starved_for);
            REPORTED_SITES.lock().insert(hold.goroutine.spawned_at)
        } else {
            self.starved_for = Duration::ZERO;
            self.last_reported.replace(hold.goroutine.id) != Some(hold.goroutine.id)
        };
        is_news.then_some(Stall {
            hold,
            is_one_of_many,
        })
    }
}

fn print(message: &dyn fmt::Display) {
    let _ = RawStderr.write_all(format!("gonet: {message}\n").as_bytes());
}

/// Prints `message` on standard error, and does not wait for that to be writable.
pub(crate) fn warn(message: String) {
    // The message may be about the very lack of threads, or be the last before the process ends.
    if RawStderr.is_writable() {
        print(&message);
    } else {
        in_background(move || print(&message));
    }
}

/// Runs `report` on a thread where it may block, if one can be had.
fn in_background(report: impl FnOnce() + Send + 'static) {
    static IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
    let others = IN_PROGRESS.fetch_add(1, SeqCst);
    let counted = scopeguard::guard((), |()| _ = IN_PROGRESS.fetch_sub(1, SeqCst));
    let run = move || {
        let _counted = counted;
        report();
    };
    let builder = thread::Builder::new().name("gonet-report".into());
    if others < MAX_REPORTS {
        let _ = builder.spawn(run);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn short_holds_are_blamed_on_a_site_that_makes_them_and_not_on_a_bystander() {
        let (guilty, innocent) = (Site(8100), Site(8101));
        guilty.charge(10 * TICK);
        let hold = |site| Hold {
            goroutine: Identity {
                site,
                ..Identity::next(None, Location::caller())
            },
            worker: 0,
            thread: ThreadId::current(),
            duration: TICK,
            is_blocked: Some(true),
        };
        let mut watchdog = Watchdog::new(10 * TICK);
        for _ in 0..11 {
            assert!(watchdog.judge(hold(Some(guilty))).is_none());
        }
        assert!(watchdog.judge(hold(None)).is_none());
        assert!(watchdog.judge(hold(Some(innocent))).is_none());
        let stall = watchdog.judge(hold(Some(guilty))).unwrap();
        assert!(stall.is_one_of_many && stall.duration() == 14 * TICK);
    }
}
