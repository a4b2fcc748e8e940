//! The few process-wide system calls that std does not offer.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, ptr};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

/// Turns the C convention of -1 and `errno` into a `Result`.
pub(crate) fn check(status: c_int) -> io::Result<c_int> {
    match status {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(status),
    }
}

/// Puts what gonet was doing in front of an error, keeping its kind.
pub(crate) fn explain(what: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

pub(crate) fn monotonic_clock() -> Duration {
    let now = clock_gettime(ClockId::Monotonic);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

pub(crate) use rustix::param::page_size;

fn resource_usage(who: c_int) -> libc::rusage {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to room for one `rusage`.
    unsafe { libc::getrusage(who, usage.as_mut_ptr()) };
    // SAFETY: any bits are a valid `rusage`.
    unsafe { usage.assume_init() }
}

/// How many page faults the process has taken that read nothing from a disk.
pub(crate) fn minor_faults() -> u64 {
    resource_usage(libc::RUSAGE_SELF).ru_minflt as u64
}

/// What the calling thread has done since it started.
#[derive(Clone, Copy)]
pub(crate) struct ThreadUsage {
    /// It may be a tick of the kernel's scheduler behind.
    pub(crate) processor_time: Duration,
    /// How often it has given up its core to wait, which excludes being preempted.
    pub(crate) sleeps: u64,
    /// The page faults that needed no disk.
    pub(crate) page_faults: u64,
    /// It changes with each [`wait_for_gonet`].
    pub(crate) own_waits: u32,
}

impl ThreadUsage {
    pub(crate) fn now() -> Self {
        let usage = resource_usage(libc::RUSAGE_THREAD);
        let duration = |time: libc::timeval| {
            Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
        };
        Self {
            processor_time: duration(usage.ru_utime) + duration(usage.ru_stime),
            sleeps: usage.ru_nvcsw as u64,
            page_faults: usage.ru_minflt as u64,
            own_waits: OWN_WAITS.with(|count| count.load(Relaxed)),
        }
    }
}

thread_local! {
    /// How often this thread has entered or left [`wait_for_gonet`], so that it is odd inside. It is a
    /// hint, and so `Relaxed`.
    static OWN_WAITS: Arc<AtomicU32> = Arc::default();
}

/// Runs a short wait of gonet's own, which is not the fault of the goroutine that meets it.
#[cold]
pub(crate) fn wait_for_gonet<T>(wait: impl FnOnce() -> T) -> T {
    // Nobody probes a thread that is exiting.
    let count = || OWN_WAITS.try_with(|count| count.fetch_add(1, Relaxed));
    let _ = count();
    let result = wait();
    let _ = count();
    result
}

/// The calls with which an allocator, or a pool of stacks, takes memory and gives it back.
const MEMORY_CALLS: &[c_long] = &[
    libc::SYS_brk,
    libc::SYS_madvise,
    #[cfg(target_pointer_width = "64")]
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
];

/// Lets another thread see what this one is doing, without disturbing it.
pub(crate) struct ThreadProbe {
    pub(crate) thread: ThreadId,
    stat: Option<File>,
    clock: libc::clockid_t,
    /// The thread's page faults when it was last looked at. A major one has read the disk.
    minor_faults: Cell<u64>,
    major_faults: Cell<u64>,
    own_waits: Arc<AtomicU32>,
}

impl ThreadProbe {
    pub(crate) fn current() -> Self {
        let mut clock = libc::CLOCK_MONOTONIC;
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        // SAFETY: the thread is live, and the pointer is to room for the result.
        unsafe { libc::pthread_getcpuclockid(thread, &raw mut clock) };
        let stat = File::open("/proc/thread-self/stat").ok();
        Self {
            thread: ThreadId::current(),
            stat,
            clock,
            minor_faults: Cell::new(0),
            major_faults: Cell::new(0),
            own_waits: OWN_WAITS.with(Arc::clone),
        }
    }

    /// Whether it waits in the kernel for something other than a core, if `/proc` can tell.
    ///
    /// A thread that takes memory sleeps uninterruptibly while another maps some, which more threads
    /// would only make worse. So such a sleep does not count, and nor does one in [`wait_for_gonet`].
    pub(crate) fn is_asleep(&self) -> Option<bool> {
        let own_waits = self.own_waits.load(Relaxed);
        let mut line = [0; 160];
        self.stat.as_ref()?.read_at(&mut line, 0).ok()?;
        // The state follows the thread's name, which is in parentheses.
        let end_of_name = line.iter().rposition(|&byte| byte == b')')?;
        let mut fields = str::from_utf8(&line[end_of_name + 1..])
            .ok()?
            .split_whitespace();
        let state = fields.next()?;
        let (minor, major) = (fields.nth(6)?.parse().ok()?, fields.nth(1)?.parse().ok()?);
        let has_faulted = self.minor_faults.replace(minor) != minor;
        let has_paged_in = self.major_faults.replace(major) != major;
        if own_waits % 2 == 1 || self.own_waits.load(Relaxed) != own_waits {
            return Some(false);
        }
        Some(match state {
            "S" => true,
            "D" => match self.system_call() {
                Ok(Some(call)) => !MEMORY_CALLS.contains(&call),
                Ok(None) => has_paged_in,
                // A process that has changed its privileges may not read that.
                Err(_) => !has_faulted,
            },
            _ => false,
        })
    }

    /// The number of the call that it sleeps in. There is none in a page fault, or while it runs.
    fn system_call(&self) -> io::Result<Option<c_long>> {
        let line = fs::read_to_string(format!("/proc/self/task/{}/syscall", self.thread.0))?;
        let number = line.split(' ').next().and_then(|first| first.parse().ok());
        Ok(number.filter(|&number| number >= 0))
    }

    pub(crate) fn processor_time(&self) -> Duration {
        let mut time = MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: the pointer is to room for one `timespec`.
        unsafe { libc::clock_gettime(self.clock, time.as_mut_ptr()) };
        // SAFETY: any bits are a valid `timespec`.
        let time = unsafe { time.assume_init() };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// Ends the process. Unlike `process::exit`, it runs nothing that could be stuck.
pub(crate) fn exit_now(status: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// The kernel's number for a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadId(pub(crate) libc::pid_t);

impl ThreadId {
    pub(crate) fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }
}

/// Runs `f` on a short-lived thread that std did not start, and waits for it.
///
/// A std thread inherits its spawner's capture of output, which under `cargo test` belongs to one
/// test and is discarded when that test passes. One that is spawned from here inherits none.
pub(crate) fn on_bare_thread<R: Send>(f: impl FnOnce() -> R + Send) -> io::Result<R> {
    type Job<'a> = &'a mut (dyn FnMut() + Send);

    extern "C" fn run(job: *mut c_void) -> *mut c_void {
        // SAFETY: this is the job below, which its owner leaves alone until this thread has ended.
        (unsafe { &mut *job.cast::<Job<'_>>() })();
        ptr::null_mut()
    }

    let (mut f, mut result) = (Some(f), None);
    let mut job: Job<'_> = &mut || result = f.take().map(|f| f());
    let (mut thread, job) = (MaybeUninit::uninit(), (&raw mut job).cast());
    // SAFETY: `job` is `Send`, and outlives the thread, which is joined below.
    match unsafe { libc::pthread_create(thread.as_mut_ptr(), ptr::null(), run, job) } {
        0 => {}
        error => return Err(io::Error::from_raw_os_error(error)),
    }
    // SAFETY: the call succeeded, so it has written the handle.
    let thread = unsafe { thread.assume_init() };
    // SAFETY: the thread is joinable, and is joined once.
    unsafe { libc::pthread_join(thread, ptr::null_mut()) };
    Ok(result.expect("the thread has run, since a panic in it would abort"))
}

/// Standard error without std's lock, which a stuck goroutine may hold. Safe in a signal handler.
pub(crate) struct RawStderr;

impl RawStderr {
    /// Whether a short write would return at once.
    pub(crate) fn is_writable(&self) -> bool {
        let mut stderr = [PollFd::from_borrowed_fd(
            rustix::stdio::stderr(),
            PollFlags::OUT,
        )];
        poll(&mut stderr, Some(&Timespec::default())) == Ok(1)
    }
}

impl io::Write for RawStderr {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(rustix::stdio::stderr(), buf)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Raises the soft limit on open descriptors to the hard limit, and returns it.
///
/// Go does this at start-up. gonet leaves it to you, because child processes inherit the limit and
/// those that use `select(2)` break on descriptors above 1,023.
///
/// # Errors
///
/// The error from `setrlimit`.
pub fn raise_fd_limit() -> io::Result<u64> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    Ok(limit.current.unwrap_or(u64::MAX))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::mpsc;
    use std::{hint, thread};

    use super::*;

    #[test]
    fn a_thread_is_in_a_system_call_while_it_is_parked_and_not_while_it_computes() {
        static IS_SPINNING: AtomicBool = AtomicBool::new(true);
        let (probes, probe) = mpsc::channel();
        thread::spawn(move || {
            probes.send(ThreadProbe::current()).unwrap();
            while IS_SPINNING.load(Relaxed) {
                hint::spin_loop();
            }
            loop {
                thread::park();
            }
        });
        let probe = probe.recv().unwrap();
        let is_ever = |wanted| {
            (0..20_000).any(|_| {
                thread::sleep(Duration::from_millis(1));
                probe.system_call().unwrap().is_some() == wanted
            })
        };
        assert!(is_ever(false));
        IS_SPINNING.store(false, Relaxed);
        assert!(is_ever(true));
    }
}
