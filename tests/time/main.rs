//! Sleeps, timers, tickers and contexts.

#[path = "../common/mod.rs"]
mod common;

mod after_func;
mod context;
mod context_run;
mod context_tree;
mod leaks;
mod sleep;
mod ticker;
mod timer;
