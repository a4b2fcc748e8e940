//! Collecting the stack traces of other goroutines.
//!
//! A worker takes those of its suspended goroutines itself. A goroutine that keeps its worker has
//! none: only a signal could interrupt it, and unwinding in a signal handler can crash.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use crate::runtime::sched::Workers;
use crate::runtime::sched::worker::Worker;
use crate::runtime::task::goroutine::Goroutine;
use crate::runtime::task::roster;
use crate::runtime::task::trace::{self, Trace};
use crate::runtime::{Nanos, WaitReason, park_until};

/// How long a worker or a thread may take to answer.
const PATIENCE: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

type Traces = HashMap<u64, Trace>;

/// The traces that can be had, by goroutine number. `on_threads` are the goroutines with threads of
/// their own that are parked, and so will answer.
pub(super) fn collect(on_threads: &[u64]) -> Traces {
    if let Some(simulation) = crate::runtime::sim::current() {
        return simulation.traces();
    }
    let ask = |worker: &'static Worker| {
        let (sink, answers) = mpsc::channel();
        worker.request_traces(sink, 0);
        answers
    };
    let requests = Vec::from_iter(Workers::started().iter().map(ask));
    let asked_at = Nanos::now();
    let mut traces = Traces::new();
    for answers in requests {
        receive(&answers, asked_at, &mut traces, |_| false);
    }
    let (sink, answers) = mpsc::channel();
    trace::request_from_threads(sink, || {
        roster::wake_all();
        let has_all = |traces: &Traces| on_threads.iter().all(|id| traces.contains_key(id));
        receive(&answers, Nanos::now(), &mut traces, has_all);
    });
    traces.extend(Goroutine::current().map(|caller| (caller.id(), Trace::capture())));
    traces
}

/// Returns when the senders have gone, `is_done` holds, or nothing new comes.
fn receive(
    answers: &Receiver<(u64, Trace)>,
    mut progressed_at: Nanos,
    traces: &mut Traces,
    is_done: impl Fn(&Traces) -> bool,
) {
    loop {
        match answers.try_recv() {
            Ok((id, trace)) => {
                if traces.insert(id, trace).is_none() {
                    progressed_at = Nanos::now();
                }
            }
            Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) if is_done(traces) => return,
            Err(TryRecvError::Empty) if Nanos::now() > progressed_at + PATIENCE => return,
            Err(TryRecvError::Empty) => park_until(Nanos::after(POLL_INTERVAL), WaitReason::Sleep),
        }
    }
}
