//! Running the same code on goroutines and plain threads at once.

use std::thread;

use gonet::runtime;

/// How many members [`crowd`] has.
pub(crate) const MEMBERS: usize = 12;

/// Runs `member` with each index, a third of them on plain threads, and waits for all.
pub(crate) fn crowd(member: impl Fn(usize) + Sync) {
    let member = &member;
    thread::scope(|threads| {
        runtime::scope(|goroutines| {
            for index in 0..MEMBERS {
                if index % 3 == 0 {
                    threads.spawn(move || member(index));
                } else {
                    goroutines.go(move || member(index));
                }
            }
        });
    });
}
