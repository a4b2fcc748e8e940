//! Naming the goroutine that panics, where std would name only its worker's thread.

use std::io::Write;
use std::{panic, thread};

use crate::runtime::no_yield;
use crate::runtime::sys::RawStderr;
use crate::runtime::task::goroutine::Goroutine;

/// Wraps the panic hook that is in place. A hook that is set later replaces this one.
pub(super) fn install() {
    // std refuses to change the hook then.
    if thread::panicking() {
        return;
    }
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if let Some(simulation) = crate::runtime::sim::current() {
            // The simulation's own report names the goroutine, in the output of the right test.
            simulation.note_panic(info);
            return no_yield(|| previous(info));
        }
        if let Some(identity) = Goroutine::current().and_then(Goroutine::identity) {
            let _ = RawStderr.write_all(format!("\ngonet: {identity} panicked\n").as_bytes());
        }
        // If a neighbour ran during the hook and panicked too, std would abort.
        no_yield(|| previous(info));
    }));
}
