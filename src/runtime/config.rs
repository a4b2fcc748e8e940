//! The runtime's settings, from code and from the `GONET_*` variables.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io, thread};

use once_cell::sync::OnceCell;

const WORKERS: RangeInclusive<usize> = 1..=1024;
const STACK_SIZES: RangeInclusive<usize> = 16 << 10..=1 << 30;
/// Frames are many times larger without optimisation, and crates are tested so on std's 2 MiB.
const DEFAULT_STACK_SIZE: usize = if cfg!(debug_assertions) {
    2 << 20
} else {
    256 << 10
};
/// A smaller stack is given this size, since printing a panic's backtrace needs half of it.
const LEAST_MAPPED_STACK: usize = 64 << 10;
const DEFAULT_WATCHDOG_THRESHOLD: Duration = Duration::from_secs(1);

/// What goroutines run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheduler {
    /// Many goroutines share each of a few worker threads.
    #[default]
    Workers,
    /// Every goroutine is a thread: slower, but preemptive, with its own thread-locals, and
    /// visible to a debugger.
    Threads,
}

/// Settings for the runtime, to [`apply`](Config::apply) before the first goroutine starts.
///
/// What is not set here comes from the environment. An empty variable counts as unset.
///
/// | variable | values | default |
/// | --- | --- | --- |
/// | `GONET_WORKERS` | 1 to 1024 | the number of cores, or a CPU quota rounded up to at least 2 |
/// | `GONET_STACK_SIZE` | 16 KiB to 1 GiB: `65536`, `64k`, `1MiB` | 256 KiB, or 2 MiB in a debug build |
/// | `GONET_SCHED` | `workers`, `threads` | `workers` |
/// | `GONET_WATCHDOG` | `on`, `off` | `on` |
/// | `GONET_WATCHDOG_THRESHOLD` | a time above zero: `250ms`, `2s` | 1 s |
/// | `GONET_EXIT_ON_PANIC` | `on`, `off` | `off` |
/// | `GONET_SIGQUIT` | `on` calls [`dump_on_sigquit`](crate::runtime::dump_on_sigquit), `off` | `off` |
///
/// ```standalone_crate
/// gonet::runtime::Config::new().workers(2).stack_size(1 << 20).apply()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "settings take effect in `apply`"]
pub struct Config {
    workers: Option<usize>,
    stack_size: Option<usize>,
    scheduler: Option<Scheduler>,
    watchdog: Option<bool>,
    watchdog_threshold: Option<Duration>,
    exit_on_panic: Option<bool>,
}

impl Config {
    /// Starts with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of worker threads.
    #[doc(alias = "GOMAXPROCS")]
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = Some(count);
        self
    }

    /// Sets the size of a goroutine's stack. Only the pages that it touches take memory.
    ///
    /// A size below 64 KiB is raised to that, which leaves a panic room to print its backtrace.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Sets what goroutines run on.
    pub fn scheduler(mut self, scheduler: Scheduler) -> Self {
        self.scheduler = Some(scheduler);
        self
    }

    /// Sets whether a goroutine that holds its worker for long, while others wait for it, is
    /// reported: on standard error, or to [`set_stall_handler`](crate::runtime::set_stall_handler).
    pub fn watchdog(mut self, on: bool) -> Self {
        self.watchdog = Some(on);
        self
    }

    /// Sets how long a goroutine may hold its worker before the watchdog reports it. The default is
    /// a second, and the watchdog looks every 5 ms.
    pub fn watchdog_threshold(mut self, threshold: Duration) -> Self {
        self.watchdog_threshold = Some(threshold);
        self
    }

    /// Sets whether a panic that nothing can join ends the process with status 2, as it does in Go.
    ///
    /// That is the panic of a goroutine whose [`JoinHandle`](crate::runtime::JoinHandle) is dropped,
    /// before or after it panics, or that has none, as with `WaitGroup::go` and `after_func`. By
    /// default such a panic is printed and ends only its goroutine.
    pub fn exit_on_panic(mut self, on: bool) -> Self {
        self.exit_on_panic = Some(on);
        self
    }

    /// Fixes the settings for the life of the process.
    ///
    /// # Errors
    ///
    /// `InvalidInput` names a setting or variable whose value is refused. `AlreadyExists` means
    /// that an earlier `apply` or the first goroutine has fixed the settings.
    pub fn apply(self) -> io::Result<()> {
        SETTINGS.set(self.resolve()?).map_err(|_| {
            io::Error::new(
                io::ErrorKind::AlreadyExists,
                "the runtime's settings are fixed: apply them once, before the first goroutine",
            )
        })
    }

    fn resolve(self) -> io::Result<Settings> {
        const SWITCH: &str = "on or off";
        const COUNT: &str = "a number from 1 to 1024";
        const TIME: &str = "a time above zero, such as 250ms or 2s";
        const SIZE: &str = "a size from 16KiB to 1GiB";

        let workers = match self.workers {
            Some(count) if WORKERS.contains(&count) => Some(count),
            Some(count) => return Err(refuse("Config::workers", count, COUNT)),
            None => variable("GONET_WORKERS", COUNT, parse_workers)?,
        };
        let stack_size = match self.stack_size {
            Some(bytes) if STACK_SIZES.contains(&bytes) => Some(bytes),
            Some(bytes) => return Err(refuse("Config::stack_size", bytes, SIZE)),
            None => variable("GONET_STACK_SIZE", SIZE, parse_stack_size)?,
        };
        let scheduler = match self.scheduler {
            None => variable("GONET_SCHED", "workers or threads", parse_scheduler)?,
            chosen => chosen,
        };
        let watchdog = match self.watchdog {
            None => variable("GONET_WATCHDOG", SWITCH, parse_switch)?,
            chosen => chosen,
        };
        let threshold = match self.watchdog_threshold {
            Some(time) if !time.is_zero() => Some(time),
            Some(time) => return Err(refuse("Config::watchdog_threshold", time, TIME)),
            None => variable("GONET_WATCHDOG_THRESHOLD", TIME, parse_time)?,
        };
        let exit_on_panic = match self.exit_on_panic {
            None => variable("GONET_EXIT_ON_PANIC", SWITCH, parse_switch)?,
            chosen => chosen,
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Settings {
            cores,
            workers: workers.unwrap_or_else(|| default_workers(cores)),
            stack_size: Settings::mapped_size(stack_size.unwrap_or(DEFAULT_STACK_SIZE)),
            scheduler: scheduler.unwrap_or_default(),
            watchdog: (watchdog != Some(false))
                .then(|| threshold.unwrap_or(DEFAULT_WATCHDOG_THRESHOLD)),
            exit_on_panic: exit_on_panic.unwrap_or(false),
            dump_on_sigquit: variable("GONET_SIGQUIT", SWITCH, parse_switch)?.unwrap_or(false),
        })
    }
}

/// A [`Config`] with every gap filled.
#[derive(Debug)]
pub(crate) struct Settings {
    /// How many threads can run all the time. A CPU quota is rounded down.
    pub(crate) cores: usize,
    pub(crate) workers: usize,
    pub(crate) stack_size: usize,
    pub(crate) scheduler: Scheduler,
    /// Its threshold, unless it is off.
    pub(crate) watchdog: Option<Duration>,
    pub(crate) exit_on_panic: bool,
    pub(crate) dump_on_sigquit: bool,
}

static SETTINGS: OnceCell<Settings> = OnceCell::new();

impl Settings {
    /// The size of the stack that a goroutine gets when it asks for `bytes`.
    pub(crate) fn mapped_size(bytes: usize) -> usize {
        bytes.max(LEAST_MAPPED_STACK)
    }

    pub(crate) fn if_fixed() -> Option<&'static Self> {
        SETTINGS.get()
    }

    /// Returns the settings, and fixes them if nothing has yet.
    #[inline]
    pub(crate) fn get() -> io::Result<&'static Self> {
        SETTINGS.get_or_try_init(|| Config::new().resolve())
    }
}

/// std rounds a CPU quota down to give `cores`, which would leave a part of it unused.
fn default_workers(cores: usize) -> usize {
    let allowed = rustix::thread::sched_getaffinity(None).map_or(cores, |set| set.count() as usize);
    if cores >= allowed {
        return cores.min(*WORKERS.end());
    }
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let quota = cpu_quota(Path::new("/sys/fs/cgroup"), &groups);
    quota.unwrap_or(cores).clamp(2, allowed.max(2))
}

/// The least quota, rounded up to whole cores, of the cgroups that `groups` lists and their parents.
fn cpu_quota(root: &Path, groups: &str) -> Option<usize> {
    let quota_of = |group: &Path| {
        let read = |root: &Path, file| fs::read_to_string(root.join(group).join(file)).ok();
        let of_version_1 = || {
            let root = root.join("cpu");
            Some(read(&root, "cpu.cfs_quota_us")? + &read(&root, "cpu.cfs_period_us")?)
        };
        let text = read(root, "cpu.max").or_else(of_version_1)?;
        let mut numbers = text.split_whitespace().map(str::parse::<NonZero<usize>>);
        let (quota, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(quota.get().div_ceil(period.get()))
    };
    let paths = groups.lines().filter_map(|line| line.split_once(":/"));
    let ancestors = paths.flat_map(|(_, path)| Path::new(path).ancestors());
    ancestors.filter_map(quota_of).min()
}

fn variable<T>(name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> io::Result<Option<T>> {
    let value = env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(&text.to_ascii_lowercase())
            .map(Some)
            .ok_or_else(|| refuse(name, text, expected)),
    }
}

fn refuse(name: &str, value: impl std::fmt::Debug, expected: &str) -> io::Error {
    let message = format!("{name} is {value:?}, but must be {expected}");
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

fn parse_workers(text: &str) -> Option<usize> {
    text.parse().ok().filter(|count| WORKERS.contains(count))
}

fn parse_stack_size(text: &str) -> Option<usize> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: usize = match &text[number.len()..] {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return None,
    };
    let bytes = unit.checked_mul(number.trim_end().parse().ok()?)?;
    STACK_SIZES.contains(&bytes).then_some(bytes)
}

fn parse_time(text: &str) -> Option<Duration> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ms" => 1e-3,
        "s" => 1.0,
        "m" => 60.0,
        _ => return None,
    };
    let time = Duration::try_from_secs_f64(unit * number.trim_end().parse::<f64>().ok()?);
    time.ok().filter(|time| !time.is_zero())
}

fn parse_scheduler(text: &str) -> Option<Scheduler> {
    match text {
        "workers" => Some(Scheduler::Workers),
        "threads" => Some(Scheduler::Threads),
        _ => None,
    }
}

fn parse_switch(text: &str) -> Option<bool> {
    match text {
        "on" | "1" | "true" => Some(true),
        "off" | "0" | "false" => Some(false),
        _ => None,
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn quota(groups: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cpu_quota(root.path(), groups)
    }

    #[test]
    fn a_cpu_quota_is_rounded_up() {
        for (text, cores) in [
            ("190000 100000\n", Some(2)),
            ("400000 100000\n", Some(4)),
            ("max 100000\n", None),
        ] {
            assert_eq!(quota("0::/\n", &[("cpu.max", text)]), cores);
        }
        let version_1 = [
            ("cpu/cpu.cfs_quota_us", "250000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!(quota("4:cpu,cpuacct:/docker/1f\n", &version_1), Some(3));
    }

    #[test]
    fn the_quota_of_a_parent_binds_too() {
        let files = [
            ("pod/cpu.max", "210000 100000\n"),
            ("pod/app/cpu.max", "800000 100000\n"),
        ];
        assert_eq!(quota("0::/pod/app\n", &files), Some(3));
    }
}
