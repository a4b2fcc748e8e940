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
use super::sys::{RawStderr, ThreadId, ThreadProbe};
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
    goroutine: Identity,
    worker: usize,
    thread: ThreadId,
    duration: Duration,
    is_blocked: Option<bool>,
    /// Whether the duration is the sum of many short holds, of which the goroutine's was the latest.
    is_one_of_many: bool,
}

impl Stall {
    /// The name that the goroutine was given with [`Builder::name`](crate::runtime::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.goroutine.name.as_deref()
    }

    /// Where the goroutine was spawned.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.goroutine.spawned_at
    }

    /// The number of the worker.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// How long it had held the worker when it was noticed, or the sum of the short holds.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Whether it was asleep in the kernel, as in a blocking call or on a std lock, rather than
    /// computing. It is `None` if `/proc` could not tell.
    pub fn is_blocked(&self) -> Option<bool> {
        self.is_blocked
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (goroutine, worker) = (&self.goroutine, self.worker());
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
        let ThreadId(thread) = self.thread;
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

/// Decides which of one worker's holds to report. The monitor calls it, so it never blocks.
pub(super) struct Watchdog {
    worker: usize,
    threshold: Duration,
    /// The time for which goroutines were held up, less the time for which they were not.
    starved_for: Duration,
    /// The goroutine of the latest report.
    last_reported: Option<u64>,
}

impl Watchdog {
    pub(super) fn new(worker: usize, threshold: Duration) -> Self {
        Self {
            worker,
            threshold,
            starved_for: Duration::ZERO,
            last_reported: None,
        }
    }

    /// At this tick, nobody was held up.
    pub(super) fn saw_no_hold(&mut self) {
        self.starved_for = self.starved_for.saturating_sub(TICK);
    }

    /// At this tick, `goroutine` has kept others from the worker for `duration`. `probe` is that of
    /// the worker's thread.
    pub(super) fn saw_hold(
        &mut self,
        goroutine: Identity,
        duration: Duration,
        probe: &ThreadProbe,
    ) {
        let Some(stall) = self.judge(goroutine, duration, probe) else {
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

    fn judge(
        &mut self,
        goroutine: Identity,
        mut duration: Duration,
        probe: &ThreadProbe,
    ) -> Option<Stall> {
        self.starved_for += TICK;
        let is_one_of_many = duration <= self.threshold;
        let is_news = if is_one_of_many {
            // Whoever comes after the culprits may meet a lock, and must not get their blame.
            let is_culprit = goroutine.site.is_some_and(Site::holds_threads);
            if !is_culprit || self.starved_for <= self.threshold + duration {
                return None;
            }
            duration = mem::take(&mut self.starved_for);
            REPORTED_SITES.lock().insert(goroutine.spawned_at)
        } else {
            self.starved_for = Duration::ZERO;
            self.last_reported.replace(goroutine.id) != Some(goroutine.id)
        };
        is_news.then(|| Stall {
            goroutine,
            worker: self.worker,
            thread: probe.thread,
            duration,
            is_blocked: probe.is_asleep(),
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
        let (mut watchdog, probe) = (Watchdog::new(0, 10 * TICK), ThreadProbe::current());
        let mut judge = |site| {
            let mut goroutine = Identity::next(None, Location::caller());
            goroutine.site = site;
            watchdog.judge(goroutine, TICK, &probe)
        };
        for _ in 0..11 {
            assert!(judge(Some(guilty)).is_none());
        }
        assert!(judge(None).is_none());
        assert!(judge(Some(innocent)).is_none());
        let stall = judge(Some(guilty)).unwrap();
        assert!(stall.is_one_of_many && stall.duration() == 14 * TICK);
    }
}
