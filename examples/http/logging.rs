//! Middleware that gives each request an id and a span.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gonet::http::{self, Handler};
use tracing::{info, info_span};

pub(crate) const REQUEST_ID: &str = "x-request-id";

/// Whatever `next` logs carries the id, since a span stays with its goroutine across waits.
pub(crate) fn traced(next: impl Handler) -> impl Handler {
    let last_id = AtomicU64::new(0);
    http::handler_func(move |w, r| {
        let id = last_id.fetch_add(1, Relaxed) + 1;
        let _span =
            info_span!("request", id, method = %r.method(), path = r.uri().path()).entered();
        w.set_header(REQUEST_ID, id.to_string())?;
        let served = next.serve_http(w, r);
        let (status, bytes) = (w.status_after(&served).as_u16(), w.bytes_written());
        match &served {
            Ok(()) => info!(status, bytes, "served"),
            Err(error) => info!(status, %error, "failed"),
        }
        served
    })
}
