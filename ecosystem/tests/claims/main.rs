//! The claims of `docs/crates.md` and `docs/databases.md`.
//!
//! Every test runs in a child process with one worker, so a call that blocks the thread stops the
//! goroutine that it waits for, and the test cannot pass by luck.

mod adapted;
mod blocking;
mod child;
mod futures;
mod hazards;
mod http;
mod hyper;
mod postgres;
mod runtime;
mod unchanged;
mod websocket;
