//! Goroutines, their stacks, the scheduler, its timers and the diagnostics.

#[path = "../common/mod.rs"]
mod common;

mod borrowing;
mod diagnostics;
mod exhaustion;
mod fairness;
mod futures;
mod holding_threads;
mod idleness;
mod locals;
mod memory;
mod overflow;
mod panics;
mod placement;
mod settings;
mod shared_thread;
#[cfg(feature = "tracing")]
mod spans;
mod spawning;
mod stacks;
mod support;
mod switch_points;
mod sys;
mod timers;
mod watchdog;
