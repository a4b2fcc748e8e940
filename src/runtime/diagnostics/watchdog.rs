//! Reporting a goroutine that keeps others from their worker.

use std::io::{self, Write};
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fmt, thread};

use crate::runtime::config::Settings;
use crate::runtime::primitives::StaticMutex;
use crate::runtime::sched::{Culprit, Watchdog};
use crate::runtime::sys::{RawStderr, ThreadId};

/// Reports that may be in progress at once. More are dropped, since standard error or the handler
/// must be stuck.
const MAX_REPORTS: usize = 16;

type Handler = Arc<dyn Fn(&Stall) + Send + Sync>;

static HANDLER: StaticMutex<Option<Handler>> = StaticMutex::new(None);

/// The watchdog's report of a goroutine that has held its worker for too long, while other
/// goroutines waited for that worker. Many short holds that add up to as much are reported too, once
/// for each spawn site.
///
/// `Display` gives the whole report, with the ways out. It is for people to read, and its form may
/// change.
#[derive(Clone, Debug)]
pub struct Stall(Culprit);

impl Stall {
    /// The name that the goroutine was given with [`Builder::name`](crate::runtime::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.0.goroutine.name.as_deref()
    }

    /// Where the goroutine was spawned.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.0.goroutine.spawned_at
    }

    /// The number of the worker.
    pub fn worker(&self) -> usize {
        self.0.worker.index
    }

    /// How long it had held the worker when it was noticed, or the sum of the short holds.
    pub fn duration(&self) -> Duration {
        self.0.duration
    }

    /// Whether it was asleep in the kernel, as in a blocking call or on a std lock, rather than
    /// computing. It is `None` if `/proc` could not tell.
    pub fn is_blocked(&self) -> Option<bool> {
        self.0.is_asleep
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (goroutine, worker) = (&self.0.goroutine, self.worker());
        if self.0.is_one_of_many {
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
        if let Some(ThreadId(thread)) = self.0.worker.thread.get() {
            writeln!(f, "for its stack: gdb -batch -ex bt -p {thread}")?;
        }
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

pub(crate) fn watchdog(settings: &Settings) -> Watchdog {
    Watchdog {
        threshold: settings.watchdog,
        report_stall,
        report_shortage: |error: &io::Error| warn(format!("goroutines cannot start: {error}")),
    }
}

fn report_stall(stall: Culprit) {
    in_background(move || {
        let stall = Stall(stall);
        let handler = HANDLER.lock().clone();
        match handler {
            Some(handler) => handler(&stall),
            None => print(&stall),
        }
    });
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
