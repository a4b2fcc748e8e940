//! Serving a conn that speaks HTTP/2.
//!
//! This uses h2 without hyper, whose server sends no informational responses, takes a task for each
//! stream, and cannot say when a response has been written.

mod link;
mod mailbox;
mod session;
mod stream;

pub(super) use session::{PREFACE, serve};
