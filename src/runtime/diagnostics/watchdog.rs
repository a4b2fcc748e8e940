//! Reporting a goroutine that keeps others from their worker.

use std::io::{self, Write};
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fmt, fs, thread};

use crate::runtime::config::Settings;
use crate::runtime::primitives::StaticMutex;
use crate::runtime::sched::Watchdog;
use crate::runtime::sched::worker::Worker;
use crate::runtime::sys::{RawStderr, ThreadId};
use crate::runtime::task::goroutine::Identity;

/// Reports that may be in progress at once. More are dropped, since standard error or the handler
/// must be stuck.
const MAX_REPORTS: usize = 16;

type Handler = Arc<dyn Fn(&Stall) + Send + Sync>;

static HANDLER: StaticMutex<Option<Handler>> = StaticMutex::new(None);

/// The watchdog's report of a goroutine that has held its worker for too long, while other
/// goroutines waited for that worker.
///
/// `Display` gives the whole report, with the ways out. It is for people to read, and its form may
/// change.
#[derive(Clone, Debug)]
pub struct Stall {
    goroutine: Identity,
    worker: usize,
    duration: Duration,
    in_kernel: Option<bool>,
    thread: Option<ThreadId>,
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

    /// How long it had held the worker when it was noticed.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Whether it was asleep in the kernel, as in a blocking call or on a std lock, rather than
    /// computing. It is `None` if `/proc` could not tell, or the goroutine had moved on.
    pub fn is_blocked(&self) -> Option<bool> {
        self.in_kernel
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has held worker {} for ", self.goroutine, self.worker)?;
        match self.duration.as_secs() {
            1 => f.write_str("over a second")?,
            _ => write!(f, "{:.0?}", self.duration)?,
        }
        f.write_str(" while other goroutines wait")?;
        f.write_str(match self.in_kernel {
            Some(true) => ", and is asleep in the kernel\n",
            Some(false) => ", and is computing\n",
            None => "\n",
        })?;
        if let Some(ThreadId(thread)) = self.thread {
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

fn report_stall(worker: &'static Worker, goroutine: Identity, duration: Duration) {
    in_background(move || {
        let thread = worker.thread.get().copied();
        let in_kernel = thread.and_then(is_asleep);
        let is_same = worker.running().is_some_and(|now| now.id == goroutine.id);
        let stall = Stall {
            goroutine,
            worker: worker.index,
            duration,
            in_kernel: in_kernel.filter(|_| is_same),
            thread: thread.filter(|_| is_same),
        };
        let handler = HANDLER.lock().clone();
        match handler {
            Some(handler) => handler(&stall),
            None => print(&stall),
        }
    });
}

fn is_asleep(ThreadId(thread): ThreadId) -> Option<bool> {
    let stat = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).ok()?;
    // The state follows the thread's name, which is in parentheses.
    Some(!stat.rsplit_once(") ")?.1.starts_with('R'))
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
