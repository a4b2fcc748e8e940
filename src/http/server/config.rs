//! A server's settings, and their defaults.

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

pub(super) const DEFAULT_HEADER_BYTES: usize = 64 << 10;
pub(super) const DEFAULT_HEADER_FIELDS: usize = 100;
pub(super) const DEFAULT_STREAMS: u32 = 250;

#[derive(Clone)]
pub(super) struct Config {
    pub(super) handler: Arc<dyn Handler>,
    pub(super) routes: Arc<Routes>,
    pub(super) error_log: Arc<dyn Fn(&Error) + Send + Sync>,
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

    /// A panic of the log must not end an accept loop, a conn's task or a handler's response.
    pub(super) fn log(&self, error: Error, what: impl Display) {
        let error = error.prefixed(format_args!("http: {what}"));
        let _ = panic::catch_unwind(AssertUnwindSafe(|| (self.error_log)(&error)));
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
