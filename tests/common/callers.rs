//! Making the same calls from a goroutine and from a plain thread.

use std::panic;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

use gonet::runtime::{self, Builder, JoinHandle, Placement};

use super::{eventually, in_child, watchdog};

/// Spawns goroutines that wait for the caller's worker, however long it is kept.
pub fn near() -> Builder {
    Builder::new().placement(Placement::Near)
}

/// Runs `first` on the only worker, and then blocks that worker until the result is dropped.
pub fn stick_the_worker(first: impl FnOnce() + Send + 'static) -> mpsc::Sender<()> {
    let ((unstick, unstuck), (start, started)) = (mpsc::channel(), mpsc::channel());
    let stick = move || {
        first();
        start.send(()).unwrap();
        unstuck.recv().unwrap_err();
    };
    // A site that has blocked before would otherwise start it on the pool.
    gonet::go(|| near().go(stick).unwrap());
    started.recv().unwrap();
    unstick
}

/// Runs `body` on a goroutine, under the watchdog.
pub fn on_goroutine<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    watchdog(|| {
        let ended = gonet::go(body).join();
        ended.unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// Runs `body` on a plain thread and then on a goroutine, under the watchdog.
pub fn from_both(body: impl Fn() + Send + Sync + 'static) {
    let body = Arc::new(body);
    let again = Arc::clone(&body);
    println!("from a plain thread");
    watchdog(move || body());
    println!("from a goroutine");
    on_goroutine(move || again());
}

/// Like [`from_both`], in a process of its own, for a test that needs waiters to keep their places.
/// Those on a stalled worker are passed over, and another test can stall one, as by a backtrace.
#[track_caller]
pub fn from_both_alone(body: impl Fn() + Send + Sync + 'static) {
    in_child(|| from_both(body));
}

/// Like [`from_both`], and then in simulations, whose sockets must behave as the kernel's do. The
/// binary needs `virtual_std_clocks!`.
pub fn also_simulated(body: impl Fn() + Send + Sync + 'static) {
    let body = Arc::new(body);
    let real = Arc::clone(&body);
    from_both(move || real());
    #[cfg(feature = "sim")]
    watchdog(|| {
        println!("in a simulation");
        gonet::sim::explore(0..4, move || body());
    });
}

/// Whether [`also_simulated`] has put the caller in a simulation.
pub fn is_simulated() -> bool {
    gonet::sim::is_active()
}

/// Runs `f` beside the caller and like it: on a worker if the caller is on one, else on a thread.
#[track_caller]
pub fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    like_the_caller().go(f).unwrap()
}

/// Like [`spawn`], but returns only when `f` is waiting in a call to gonet.
#[track_caller]
pub fn blocked<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let name = format!("blocked call #{}#", CALLS.fetch_add(1, SeqCst));
    let call = like_the_caller().name(&name).go(f).unwrap();
    eventually("the call blocks", || {
        assert!(!call.is_finished(), "the call ended without blocking");
        let dump = runtime::dump().to_string();
        dump.lines()
            .any(|line| line.contains(&name) && line.contains(" for "))
    });
    call
}

fn like_the_caller() -> Builder {
    match runtime::worker_index() {
        // What waits to start on a slow worker could otherwise move to the pool.
        Some(_) if runtime::stats().workers == 1 => near(),
        Some(_) => Builder::new(),
        None => Builder::new().own_thread(),
    }
}
