//! Goroutines, their stacks, the scheduler, its timers and the diagnostics.

#[path = "../common/mod.rs"]
mod common;

mod borrowing;
mod diagnostics;
mod exhaustion;
mod fairness;
mod idleness;
mod memory;
mod overflow;
mod placement;
mod settings;
mod shared_thread;
mod spawning;
mod support;
mod sys;
mod timers;
