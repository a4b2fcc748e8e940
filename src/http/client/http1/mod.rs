//! HTTP/1.1, on hyper.
//!
//! A conn has no task of its own. The goroutine that sends a request, and then the one that reads
//! the response, polls hyper's connection itself, so an exchange wakes nobody else.

mod conn;
mod exchange;
mod link;
mod outgoing;

pub(super) use conn::{Conn, HeadLimits};
pub(super) use exchange::exchange;
