//! A server's settings, and their defaults.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::routes::Routes;
use crate::context::Context;
use crate::http::exchange::Deadlines;
use crate::http::timer::{after, earliest};
use crate::http::{Error, Handler};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::spawn_blocking;

pub(super) const DEFAULT_HEADER_BYTES: usize = 64 << 10;
pub(super) const DEFAULT_HEADER_FIELDS: usize = 100;
pub(super) const DEFAULT_STREAMS: u32 = 250;
/// How many errors of tasks may wait for a slow log. Any client can cause them, so more are dropped.
const MAX_UNLOGGED: usize = 1000;

#[derive(Clone)]
pub(super) struct Config {
    pub(super) handler: Arc<dyn Handler>,
    pub(super) routes: Arc<Routes>,
    pub(super) error_log: Arc<dyn Fn(&Error) + Send + Sync>,
    /// What tasks have left for `error_log`.
    pub(super) unlogged: Arc<StaticMutex<VecDeque<Error>>>,
    pub(super) base_context: Context,
    pub(super) read_header_timeout: Option<Duration>,
    pub(super) read_timeout: Option<Duration>,
    pub(super) write_timeout: Option<Duration>,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) stall_timeout: Option<Duration>,
    pub(super) max_header_bytes: usize,
    pub(super) max_header_fields: usize,
    pub(super) max_concurrent_streams: u32,
    pub(super) unencrypted_http2: bool,
}

impl Config {
    pub(super) fn new(handler: impl Handler) -> Self {
        Self {
            handler: Arc::new(handler),
            routes: Arc::new(Routes::new()),
            error_log: Arc::new(|error| {
                // `eprintln!` would panic if standard error were a closed pipe.
                let _ = writeln!(io::stderr(), "{error}");
            }),
            unlogged: Arc::default(),
            base_context: Context::background(),
            read_header_timeout: Some(Duration::from_secs(10)),
            read_timeout: None,
            write_timeout: None,
            idle_timeout: Some(Duration::from_secs(120)),
            stall_timeout: Some(Duration::from_secs(120)),
            max_header_bytes: DEFAULT_HEADER_BYTES,
            max_header_fields: DEFAULT_HEADER_FIELDS,
            max_concurrent_streams: DEFAULT_STREAMS,
            unencrypted_http2: false,
        }
    }

    /// For a handler's goroutine, which may wait for the log.
    pub(super) fn log(&self, error: Error, what: impl Display) {
        self.write_log(&error.prefixed(format_args!("http: {what}")));
    }

    /// For a task, which would hold its worker while it waited. One job of the pool logs in its place.
    pub(super) fn log_later(self: &Arc<Self>, error: Error, what: impl Display) {
        let error = error.prefixed(format_args!("http: {what}"));
        let mut unlogged = self.unlogged.lock();
        if unlogged.len() == MAX_UNLOGGED {
            return;
        }
        unlogged.push_back(error);
        let has_job = unlogged.len() > 1;
        drop(unlogged);
        let config = Arc::clone(self);
        if !has_job && spawn_blocking(move || config.write_unlogged()).is_err() {
            self.write_unlogged();
        }
    }

    /// Each error stays in the queue while it is written, which shows that there is a job.
    fn write_unlogged(&self) {
        let mut next = self.unlogged.lock().front().cloned();
        while let Some(error) = next {
            self.write_log(&error);
            let mut unlogged = self.unlogged.lock();
            unlogged.pop_front();
            next = unlogged.front().cloned();
        }
    }

    /// A panic of the log must not end a handler's response, or the job that writes the queue.
    fn write_log(&self, error: &Error) {
        let _ = panic::catch_unwind(AssertUnwindSafe(|| (self.error_log)(error)));
    }

    /// When the head of a request that began at `start` must be complete.
    pub(super) fn head_deadline(&self, start: Instant) -> Option<Instant> {
        earliest(
            after(start, self.read_header_timeout),
            after(start, self.read_timeout),
        )
    }

    /// The deadlines of a request that began at `start`, and whose head was whole at `head_end`.
    pub(super) fn deadlines(&self, start: Instant, head_end: Instant) -> Deadlines {
        Deadlines {
            read: after(start, self.read_timeout),
            write: after(head_end, self.write_timeout),
            stall_timeout: self.stall_timeout,
        }
    }
}
