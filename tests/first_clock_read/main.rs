//! A park that meets another thread in the middle of the process's first reading of the clock.
//!
//! This binary replaces the C library's `clock_gettime`, to hold that thread there.
#![cfg(all(target_env = "gnu", target_pointer_width = "64"))]
#![allow(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Barrier;
use std::thread;

use gonet::runtime::Builder;
use gonet::sync::Chan;

use common::{eventually, ms, watchdog};

thread_local!(static HOLD_NEXT_READING: Cell<bool> = const { Cell::new(false) });
static HELD: Barrier = Barrier::new(2);
static RELEASED: Barrier = Barrier::new(2);

/// # Safety
///
/// `time` points to room for a `timespec`.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    if HOLD_NEXT_READING.take() {
        HELD.wait();
        RELEASED.wait();
    }
    // SAFETY: the caller answers for `time`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as c_int }
}

#[test]
fn a_wake_is_kept_while_its_goroutine_waits_for_the_first_reading_of_the_clock() {
    watchdog(|| {
        thread::spawn(|| {
            HOLD_NEXT_READING.set(true);
            gonet::time::sleep(ms(0));
        });
        HELD.wait();

        let chan = Chan::new(0);
        let theirs = chan.clone();
        let receiver = Builder::new().own_thread().go(move || theirs.recv());
        let receiver = receiver.unwrap();
        while chan.try_send(7).is_err() {
            thread::sleep(ms(1));
        }
        // Time for the receiver to reach the clock, if it has not yet.
        thread::sleep(ms(50));
        RELEASED.wait();

        eventually("the receiver wakes", || receiver.is_finished());
        assert_eq!(receiver.join().unwrap(), Some(7));
    });
}
