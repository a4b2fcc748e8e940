//! Running closures that borrow from their caller somewhere else: [`scope`] and [`blocking`].
//!
//! Both hide a lifetime from the runtime, and both are sound for one reason: they do not return or
//! unwind until the closure and its result are out of the runtime's hands, and the stack of a
//! goroutine that waits is never freed.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{fmt, io, mem, thread};

use super::sim::{self, SwitchPoint};
use super::spawn::{Builder, expect_spawned};
use super::task::cell::{self, Observer, RawJoinHandle, Task};
use super::task::goroutine::{Body, Goroutine};
use super::task::site::PooledSlice;
use super::task::spans;
use super::threads::{on_pool_thread, spawn_blocking};
use super::{WaitReason, Waiter, park};

/// # Safety
///
/// `'a` must last until the task cell holds neither its closure nor its result.
unsafe fn erase(task: Task<'_>) -> Task<'static> {
    // SAFETY: the types differ in a lifetime alone, for which the caller answers.
    unsafe { mem::transmute(task) }
}

/// Runs `f` on a pool of threads and parks the caller until it returns.
///
/// This keeps a call that blocks its thread, or computes for long, from delaying the caller's
/// [neighbours](crate::runtime#sharing-a-thread). `f` runs in the caller's `tracing` span.
///
/// Once 512 calls are running, another waits 10 ms for one of their threads before it gets a new one.
/// The pool has at most 10,000 threads, which leave after ten idle seconds. A call that is made
/// inside another runs where it is.
///
/// ```
/// let path = String::from("/proc/self/status");
/// let status = gonet::blocking(|| std::fs::read_to_string(&path))?;
/// assert!(status.contains("Threads:"));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Panics
///
/// If `f` does, or if the pool has no thread and the system refuses it one.
pub fn blocking<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    if on_pool_thread() && Goroutine::current().is_none() {
        return f();
    }
    // This panics in the last destructors of a thread, which must be before `f` has gone.
    let caller = Waiter::current();
    let (task, handle) = cell::task(spans::carry(f), None);
    // SAFETY: `join_as` waits until the closure has run and then takes the result. If the pool
    // refuses the job, it drops it, and with it the closure, before it returns.
    let job = unsafe { erase(task) };
    if let Err(error) = spawn_blocking(move || job.run(&|| ())) {
        panic!("cannot run a blocking call: {error}");
    }
    handle
        .join_as(caller, WaitReason::Blocking)
        .unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Like [`blocking`], except that a caller with a thread of its own runs `f` there.
pub(crate) fn off_worker<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    match super::worker_index() {
        Some(_) => blocking(f),
        None => PooledSlice::exclude(f),
    }
}

/// Runs `f` with a [`Scope`], whose goroutines may borrow, and waits for all of them.
///
/// ```
/// let mut halves = [[1, 2], [3, 4]];
/// gonet::runtime::scope(|s| {
///     for half in &mut halves {
///         s.go(|| half.reverse());
///     }
/// });
/// assert_eq!(halves, [[2, 1], [4, 3]]);
/// ```
///
/// What they borrow must outlive the scope.
///
/// ```compile_fail,E0373
/// gonet::runtime::scope(|s| {
///     let local = 1;
///     s.go(|| println!("{local}"));
/// });
/// ```
///
/// # Panics
///
/// If `f` does, or a goroutine that nobody joined, once all have finished.
#[track_caller]
pub fn scope<'env, T>(f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let members = Arc::new(Members {
        live: AtomicUsize::new(0),
        unseen_panic: AtomicBool::new(false),
        owner: Waiter::current(),
    });
    let scope = Scope {
        members,
        lifetimes: PhantomData,
    };
    let result = panic::catch_unwind(AssertUnwindSafe(|| f(&scope)));
    while scope.members.live.load(SeqCst) != 0 {
        park(WaitReason::Join);
    }
    let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
    assert!(
        !scope.members.unseen_panic.load(SeqCst),
        "a scoped goroutine panicked"
    );
    value
}

#[derive(Debug)]
struct Members {
    live: AtomicUsize,
    unseen_panic: AtomicBool,
    owner: Waiter,
}

impl Observer for Members {
    fn cell_dropped(&self, unseen_panic: bool) {
        self.unseen_panic.fetch_or(unseen_panic, SeqCst);
        if self.live.fetch_sub(1, SeqCst) == 1 {
            self.owner.unpark();
        }
    }
}

/// Spawns goroutines that may borrow whatever outlives the call to [`scope`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    members: Arc<Members>,
    /// Invariant in both, so that neither can shrink to admit a shorter borrow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `f` on a new goroutine, which the scope waits for.
    ///
    /// # Panics
    ///
    /// Where [`Builder::go_scoped`] returns an error.
    #[track_caller]
    pub fn go<T: Send + 'scope>(
        &'scope self,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        expect_spawned(Builder::new().go_scoped(self, f))
    }
}

impl Builder {
    /// Runs `f` on a new goroutine, which `scope` waits for.
    ///
    /// # Errors
    ///
    /// As for [`Builder::go`].
    #[track_caller]
    pub fn go_scoped<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        scope.members.live.fetch_add(1, SeqCst);
        let (task, handle) = cell::task(f, Some(scope.members.clone()));
        // SAFETY: `scope` waits for `live` to reach zero, and the task cell lowers it only after it
        // has dropped the closure and the result. A leaked handle makes it wait for ever.
        self.launch(Body::Closure(unsafe { erase(task) }))?;
        sim::switch_point(SwitchPoint::Spawn);
        Ok(ScopedJoinHandle(handle))
    }
}

/// The right to wait for the result of a goroutine in a [`Scope`].
pub struct ScopedJoinHandle<'scope, T>(RawJoinHandle<'scope, T>);

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the goroutine to finish, and returns its result.
    ///
    /// # Errors
    ///
    /// The payload of its panic, if it panicked. The scope then does not panic for it.
    pub fn join(self) -> thread::Result<T> {
        self.0.join(WaitReason::Join)
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").finish_non_exhaustive()
    }
}
