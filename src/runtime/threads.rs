//! The runtime's threads other than its workers, and the one pool of them.
//!
//! The pool has two kinds of user. A *call*, from `blocking` or a name lookup, may queue for a thread.
//! A goroutine never does, since those ahead of it might never end: it gets a thread at once, or
//! stays with the workers.
//!
//! The thread that was busy last is used first, so that those which are not needed time out.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{fmt, process};

use super::clock::Nanos;
use super::primitives::StaticMutex;
use super::stack::ThreadNeed;
use super::sys::{self, RawStderr};
use super::task::goroutine::report_overflow;
use super::{sim, stack};

/// The most threads of the pool, as in Go.
const MAX_THREADS: usize = 10_000;
/// The most that run goroutines, which leaves room for the calls that those wait for.
const MAX_FOR_GOROUTINES: usize = MAX_THREADS / 2;
/// Calls get so many threads at once. Beyond that, a call first waits [`QUEUE_TIME`] for one of those.
const EAGER_THREADS: usize = 512;
const QUEUE_TIME: Duration = Duration::from_millis(10);
const IDLE_LIFE: Duration = Duration::from_secs(10);
/// As much as std gives a thread, since a call may enter any C library.
const STACK_SIZE: usize = 2 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// Who started a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Foreign,
    Service,
    Pooled,
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::Foreign) };
}

/// Starts a thread that serves the whole process, so its output belongs to no one test.
pub(crate) fn spawn_thread(name: String, f: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn_with(thread::Builder::new().name(name), f)
}

fn spawn_with(builder: thread::Builder, f: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let spawn = || {
        builder.spawn(|| {
            ROLE.set(Role::Service);
            f();
        })?;
        Ok(())
    };
    let spawned = sys::wait_for_gonet(|| match ROLE.get() {
        Role::Foreign => sys::on_bare_thread(spawn)?,
        Role::Service | Role::Pooled => spawn(),
    });
    spawned.map_err(|error| sys::explain("cannot start a thread", &error))
}

/// A thread that is started before it has work, so that start-up is all or nothing. It waits for
/// [`Standby::run`], and exits if the `Standby` is dropped instead.
pub(crate) struct Standby(Sender<Job>);

impl Standby {
    pub(crate) fn spawn(name: String) -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        spawn_thread(name, move || {
            for job in jobs {
                // Whatever waits on a service that has died would hang for good.
                scopeguard::defer_on_unwind! { process::abort() }
                job();
            }
        })?;
        Ok(Self(sender))
    }

    /// Calls `f` on the thread, and waits for its result.
    pub(crate) fn ask<T: Send + 'static>(&self, f: fn() -> T) -> T {
        let (sender, answer) = mpsc::channel();
        hand_over(&self.0, Box::new(move || _ = sender.send(f())));
        answer.recv().expect("a panic would have aborted")
    }

    /// Hands the thread its work, which must never return.
    pub(crate) fn run(self, service: impl FnOnce() + Send + 'static) {
        hand_over(&self.0, Box::new(service));
    }
}

fn hand_over(thread: &Sender<Job>, job: Job) {
    thread.send(job).expect("the thread waits for its job");
}

/// A thread of the pool, as it is listed while it waits for a job.
#[derive(Clone)]
struct IdleThread {
    id: ThreadId,
    stack_size: usize,
    jobs: Sender<Job>,
}

struct ThreadPool {
    threads: usize,
    /// How many of the threads run goroutines.
    goroutines: usize,
    /// The one that was busy last is at the back. Whoever removes one must give it a job.
    idle: VecDeque<IdleThread>,
    /// Calls that wait for a thread, each with the time at which it is due one of its own.
    queue: VecDeque<(Nanos, Job)>,
    /// Whether a thread is running [`grow`].
    is_growing: bool,
}

static POOL: StaticMutex<ThreadPool> = StaticMutex::new(ThreadPool {
    threads: 0,
    goroutines: 0,
    idle: VecDeque::new(),
    queue: VecDeque::new(),
    is_growing: false,
});

/// The pool's counters.
pub(crate) struct PoolStats {
    pub(crate) threads: usize,
    pub(crate) goroutines: usize,
    pub(crate) queued: usize,
}

pub(crate) fn stats() -> PoolStats {
    let pool = POOL.lock();
    PoolStats {
        threads: pool.threads,
        goroutines: pool.goroutines,
        queued: pool.queue.len(),
    }
}

pub(crate) fn on_pool_thread() -> bool {
    ROLE.get() == Role::Pooled
}

/// Starts or queues `call` without waiting. Fails only if the pool has no thread and cannot get one.
pub(crate) fn spawn_blocking(call: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let call = Box::new(call);
    if let Some(simulation) = sim::current() {
        return simulation.spawn_blocking(call);
    }
    let mut pool = POOL.lock();
    if pool.idle.is_empty() && pool.threads < pool.goroutines + EAGER_THREADS {
        drop(pool);
        match add_thread(0, ThreadNeed::Urgent) {
            Ok(thread) => {
                hand_over(&thread, call);
                return Ok(());
            }
            Err(error) if stats().threads == 0 => return Err(error),
            Err(_) => pool = POOL.lock(),
        }
    }
    if let Some(thread) = pool.idle.pop_back() {
        drop(pool);
        hand_over(&thread.jobs, call);
        return Ok(());
    }
    pool.queue.push_back((Nanos::after(QUEUE_TIME), call));
    if !pool.is_growing {
        let room = stack::check_room_for_thread(STACK_SIZE, ThreadNeed::Urgent);
        match room.and_then(|()| spawn_thread("gonet-pool-grow".into(), grow)) {
            Ok(()) => pool.is_growing = true,
            Err(error) => report_shortage(&error),
        }
    }
    Ok(())
}

/// Gives a new thread to each call that has waited too long, until none waits. The calls that hold
/// the pool's threads may be waiting for those in the queue.
///
/// One thread does all of this. So if the calls compute, and more threads would not help, it gets
/// little of the processors' time and the pool grows slowly.
fn grow() {
    loop {
        let mut pool = POOL.lock();
        let Some(&(due, _)) = pool.queue.front() else {
            pool.is_growing = false;
            return;
        };
        drop(pool);
        let now = Nanos::now();
        if now < due {
            thread::sleep(due.since(now));
            continue;
        }
        match add_spare_thread(0) {
            Ok(thread) => {
                let call = POOL.lock().queue.pop_front().map(|(_, call)| call);
                hand_over(&thread, call.unwrap_or_else(|| Box::new(|| ())));
            }
            Err(error) => {
                report_shortage(&error);
                thread::sleep(QUEUE_TIME);
            }
        }
    }
}

/// A thread of the pool that waits for the goroutine that it was taken for.
#[must_use = "the thread waits for good unless it is given a goroutine"]
pub(crate) struct ReservedThread(Sender<Job>);

impl ReservedThread {
    /// Takes or starts a thread with a stack of at least `stack_size`, if one can be had at once.
    pub(crate) fn new(stack_size: usize) -> Option<Self> {
        let mut pool = POOL.lock();
        if pool.goroutines == MAX_FOR_GOROUTINES {
            drop(pool);
            report_shortage(&format_args!(
                "{MAX_FOR_GOROUTINES} goroutines have its threads"
            ));
            return None;
        }
        pool.goroutines += 1;
        let fits = |thread: &IdleThread| thread.stack_size >= stack_size;
        if let Some(position) = pool.idle.iter().rposition(fits) {
            return pool.idle.remove(position).map(|thread| Self(thread.jobs));
        }
        drop(pool);
        match add_spare_thread(stack_size) {
            Ok(thread) => Some(Self(thread)),
            Err(error) => {
                POOL.lock().goroutines -= 1;
                report_shortage(&error);
                None
            }
        }
    }

    pub(crate) fn run(self, goroutine: impl FnOnce() + Send + 'static) {
        let job = move || {
            scopeguard::defer! { POOL.lock().goroutines -= 1 }
            goroutine();
        };
        hand_over(&self.0, Box::new(job));
    }
}

/// Like [`add_thread`], for work that can do without it or wait, if the process is short of room.
fn add_spare_thread(stack_size: usize) -> io::Result<Sender<Job>> {
    let threads = stats().threads + 1;
    if threads > MAX_THREADS {
        let message = format!("it has its limit of {MAX_THREADS} threads");
        return Err(io::Error::other(message));
    }
    add_thread(stack_size, ThreadNeed::Spare { threads })
}

/// Starts a thread for the pool, which waits for its first job.
fn add_thread(stack_size: usize, need: ThreadNeed) -> io::Result<Sender<Job>> {
    let stack_size = stack_size.max(STACK_SIZE);
    stack::check_room_for_thread(stack_size, need)?;
    let (sender, jobs) = mpsc::channel();
    let own = sender.clone();
    let builder = thread::Builder::new().name("gonet-pool".into());
    spawn_with(builder.stack_size(stack_size), move || {
        ROLE.set(Role::Pooled);
        stack::watch_thread_stack(stack_size, report_overflow);
        let own = IdleThread {
            id: thread::current().id(),
            stack_size,
            jobs: own,
        };
        let mut next = jobs.recv().ok();
        while let Some(job) = next {
            // The panic hook has reported it, and the counts must stay right.
            let _ = panic::catch_unwind(AssertUnwindSafe(job));
            next = next_job(&own, &jobs);
        }
    })?;
    POOL.lock().threads += 1;
    Ok(sender)
}

/// Returns `None` once the calling thread has been idle for long, and has left the pool.
fn next_job(own: &IdleThread, jobs: &Receiver<Job>) -> Option<Job> {
    let mut pool = POOL.lock();
    if let Some((_, call)) = pool.queue.pop_front() {
        return Some(call);
    }
    pool.idle.push_back(own.clone());
    drop(pool);
    if let Ok(job) = jobs.recv_timeout(IDLE_LIFE) {
        return Some(job);
    }
    let mut pool = POOL.lock();
    let Some(position) = pool.idle.iter().position(|idle| idle.id == own.id) else {
        // Somebody has taken this thread just now.
        drop(pool);
        return jobs.recv().ok();
    };
    pool.idle.remove(position);
    pool.threads -= 1;
    None
}

/// Says, once, that the pool cannot grow. The caller may be the monitor, so it must not block.
fn report_shortage(cause: &dyn fmt::Display) {
    static REPORTED: Once = Once::new();
    if !REPORTED.is_completed() && RawStderr.is_writable() {
        REPORTED.call_once(|| {
            let line = format!("gonet: the thread pool cannot grow, so work will wait: {cause}\n");
            let _ = RawStderr.write_all(line.as_bytes());
        });
    }
}
