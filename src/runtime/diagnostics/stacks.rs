//! Collecting the stack traces of other goroutines.
//!
//! A worker takes those of its suspended goroutines itself. A goroutine that keeps its worker can
//! only be interrupted, with `SIGURG`, which Go uses too and which is ignored by default.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;
use std::{mem, process, ptr, thread};

use crate::runtime::primitives::StaticMutex;
use crate::runtime::sched::Workers;
use crate::runtime::sched::worker::Worker;
use crate::runtime::sys::ThreadId;
use crate::runtime::task::coroutine;
use crate::runtime::task::goroutine::Goroutine;
use crate::runtime::task::trace::{self, MAX_FRAMES, Trace};
use crate::runtime::{Nanos, WaitReason, off_worker, own_thread, park_until};

/// How long a worker or a thread may take to answer.
const PATIENCE: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

type Traces = HashMap<u64, Trace>;

/// The traces that can be had, by goroutine number. `on_threads` are the goroutines with threads of
/// their own that are parked, and so will answer.
pub(super) fn collect(on_threads: &[u64]) -> Traces {
    #[cfg(feature = "sim")]
    if let Some(traces) = crate::runtime::sim::traces() {
        return traces;
    }
    let ask = |worker: &'static Worker| {
        let (sink, answers) = mpsc::channel();
        worker.request_traces(sink);
        (worker, answers)
    };
    let requests = Vec::from_iter(Workers::started().iter().map(ask));
    let asked_at = Nanos::now();
    let mut traces = Traces::new();
    for (worker, answers) in requests {
        if !receive(&answers, asked_at, &mut traces, |_| false)
            && let Some(running) = worker.running()
        {
            traces.extend(off_worker(|| interrupt(worker)).map(|trace| (running.id, trace)));
        }
    }
    let (sink, answers) = mpsc::channel();
    trace::request_from_threads(sink, || {
        own_thread::wake_all();
        let has_all = |traces: &Traces| on_threads.iter().all(|id| traces.contains_key(id));
        receive(&answers, Nanos::now(), &mut traces, has_all);
    });
    traces.extend(Goroutine::current().map(|caller| (caller.id(), Trace::capture())));
    traces
}

/// Returns true when the senders have gone or `is_done` holds, and false if nothing new comes.
fn receive(
    answers: &Receiver<(u64, Trace)>,
    mut progressed_at: Nanos,
    traces: &mut Traces,
    is_done: impl Fn(&Traces) -> bool,
) -> bool {
    loop {
        match answers.try_recv() {
            Ok((id, trace)) => {
                if traces.insert(id, trace).is_none() {
                    progressed_at = Nanos::now();
                }
            }
            Err(TryRecvError::Disconnected) => return true,
            Err(TryRecvError::Empty) if is_done(traces) => return true,
            Err(TryRecvError::Empty) if Nanos::now() > progressed_at + PATIENCE => return false,
            Err(TryRecvError::Empty) => park_until(Nanos::after(POLL_INTERVAL), WaitReason::Sleep),
        }
    }
}

const NO_REQUEST: i32 = 0;
const WRITING: i32 = -1;
const WRITTEN: i32 = -2;

/// The thread whose trace is wanted, or one of the three states above.
static REQUEST: AtomicI32 = AtomicI32::new(NO_REQUEST);
/// The trace, which ends at the first zero.
static FRAMES: [AtomicUsize; MAX_FRAMES] = [const { AtomicUsize::new(0) }; MAX_FRAMES];

/// The trace of the goroutine that `worker` is running. It blocks the calling thread.
///
/// There is none if the program handles or blocks `SIGURG` itself.
pub(super) fn interrupt(worker: &Worker) -> Option<Trace> {
    static ONE_AT_A_TIME: StaticMutex<()> = StaticMutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let &ThreadId(thread) = worker.thread.get()?;
    if REQUEST.load(SeqCst) == WRITING || !install_handler() {
        return None;
    }
    FRAMES.iter().for_each(|frame| frame.store(0, SeqCst));
    REQUEST.store(thread, SeqCst);
    // SAFETY: the call takes no pointer. Workers never exit, so the number is still this one's.
    unsafe { libc::syscall(libc::SYS_tgkill, process::id(), thread, libc::SIGURG) };
    let deadline = Nanos::after(PATIENCE);
    while REQUEST.load(SeqCst) != WRITTEN {
        if Nanos::now() > deadline {
            let _ = REQUEST.compare_exchange(thread, NO_REQUEST, SeqCst, SeqCst);
            return None;
        }
        thread::sleep(POLL_INTERVAL);
    }
    let frames = FRAMES.iter().map(|frame| frame.load(SeqCst));
    let trace = Trace(frames.take_while(|&address| address != 0).collect());
    Some(trace).filter(|trace| !trace.0.is_empty())
}

/// Returns whether the handler of `SIGURG` is this module's.
fn install_handler() -> bool {
    let handler = on_sigurg as extern "C" fn(c_int) as usize;
    // SAFETY: all zeroes is a valid `sigaction`: the default action, with an empty mask.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: with no new action, the call only fills in `action`.
    unsafe { libc::sigaction(libc::SIGURG, ptr::null(), &raw mut action) };
    if action.sa_sigaction != libc::SIG_DFL {
        return action.sa_sigaction == handler;
    }
    action.sa_sigaction = handler;
    action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
    // SAFETY: the handler allocates nothing, and writes only atomics.
    unsafe { libc::sigaction(libc::SIGURG, &raw const action, ptr::null_mut()) == 0 }
}

extern "C" fn on_sigurg(_: c_int) {
    let ThreadId(thread) = ThreadId::current();
    if (REQUEST.compare_exchange(thread, WRITING, SeqCst, SeqCst)).is_err() {
        return;
    }
    if coroutine::inside_coroutine() {
        let mut frames = FRAMES.iter();
        let record = |frame: &backtrace::Frame| {
            let store = |slot: &AtomicUsize| slot.store(frame.ip().addr(), SeqCst);
            frames.next().map(store).is_some()
        };
        // SAFETY: on Linux this is `_Unwind_Backtrace`, which needs none of the crate's locking.
        unsafe { backtrace::trace_unsynchronized(record) };
    }
    REQUEST.store(WRITTEN, SeqCst);
}
