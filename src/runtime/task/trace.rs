//! Stack traces, which are cheap to take and compare, and get their names only when printed.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::{fmt, ptr};

use slab::Slab;

use crate::runtime::primitives::StaticMutex;

/// The most frames of a trace.
const MAX_FRAMES: usize = 128;

/// Where goroutines send their traces, each with the goroutine's number.
pub(crate) type TraceSink = mpsc::Sender<(u64, Trace)>;

static THREAD_SINKS: StaticMutex<Slab<TraceSink>> = StaticMutex::new(Slab::new());
/// The length of [`THREAD_SINKS`].
static THREAD_REQUESTS: AtomicUsize = AtomicUsize::new(0);

/// While `wait` runs, a goroutine on a thread of its own sends its trace whenever it wakes.
pub(crate) fn request_from_threads<R>(sink: TraceSink, wait: impl FnOnce() -> R) -> R {
    let key = THREAD_SINKS.lock().insert(sink);
    THREAD_REQUESTS.fetch_add(1, SeqCst);
    scopeguard::defer! {
        THREAD_REQUESTS.fetch_sub(1, SeqCst);
        THREAD_SINKS.lock().remove(key);
    }
    wait()
}

pub(super) fn answer_thread_requests(id: u64) {
    if THREAD_REQUESTS.load(SeqCst) > 0 {
        let trace = Trace::capture();
        for (_, sink) in &*THREAD_SINKS.lock() {
            let _ = sink.send((id, trace.clone()));
        }
    }
}

/// The addresses of a stack's frames, innermost first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trace(Box<[usize]>);

impl Trace {
    /// The caller's own stack.
    #[inline(never)]
    pub(crate) fn capture() -> Self {
        let mut frames = Vec::new();
        backtrace::trace(|frame| {
            frames.push(frame.ip().addr());
            frames.len() < MAX_FRAMES
        });
        Self(frames.into())
    }

    fn calls(&self) -> Vec<Call> {
        let mut calls = Vec::new();
        for &address in self.0.iter().filter(|&&address| address != 0) {
            let known = calls.len();
            backtrace::resolve(ptr::without_provenance_mut::<c_void>(address), |symbol| {
                let place = symbol.filename().zip(symbol.lineno());
                calls.extend(symbol.name().map(|name| Call {
                    function: format!("{name:#}"),
                    place: place.map(|(file, line)| format!("{}:{line}", file.display())),
                }));
            });
            if calls.len() == known {
                calls.push(Call {
                    function: format!("{address:#x}"),
                    place: None,
                });
            }
        }
        calls
    }
}

struct Call {
    function: String,
    place: Option<String>,
}

impl Call {
    fn is_in(&self, modules: &[&str]) -> bool {
        let path = self.function.trim_start_matches('<');
        modules.iter().any(|module| path.starts_with(module))
    }
}

/// Leaves out the frames that took the trace, and those that started the goroutine.
impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const STARTERS: &[&str] = &[
            "gonet::runtime::task::table",
            "gonet::runtime::own_thread::run",
            "corosensei::",
        ];
        const PLUMBING: &[&str] = &[
            "backtrace::",
            "core::panic::",
            "gonet::runtime::diagnostics::",
            "gonet::runtime::sim::",
            "gonet::sim::hooks::",
            "gonet::runtime::task::",
            "std::panic",
            "__rust_try",
        ];
        let calls = self.calls();
        // In a trace from a panic hook, all that comes before this is the hook and std's panic code.
        let is_panic = |call: &Call| call.function.ends_with("rust_begin_unwind");
        let first = calls.iter().position(is_panic).map_or(0, |at| at + 1);
        let own = calls[first..]
            .iter()
            .take_while(|call| !call.is_in(STARTERS));
        for call in own.filter(|call| !call.is_in(PLUMBING)) {
            writeln!(f, "    {}", call.function)?;
            if let Some(place) = &call.place {
                writeln!(f, "        at {place}")?;
            }
        }
        Ok(())
    }
}
