//! Signals for every thread of this process, so that system calls fail with `EINTR`.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, mem, process, ptr, thread};

use crate::tally::Event;

const SIGNAL: c_int = libc::SIGUSR1;
const LULL: Duration = Duration::from_millis(1);

/// Runs `body` while the signals fall.
pub(crate) fn during(body: impl FnOnce()) {
    install_handler();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                signal_every_thread();
                thread::sleep(LULL);
            }
        });
        body();
        is_over.store(true, SeqCst);
    });
}

/// Leaves out `SA_RESTART`, with which the kernel would hide most interruptions.
fn install_handler() {
    extern "C" fn count(_signal: c_int) {
        Event::Signals.count();
    }
    // SAFETY: all zeroes is a valid `sigaction`, with no flags and an empty mask.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = count as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: `action` is live, and its handler only adds to an atomic.
    let status = unsafe { libc::sigaction(SIGNAL, &raw const action, ptr::null_mut()) };
    assert_eq!(status, 0);
}

fn signal_every_thread() {
    for task in fs::read_dir("/proc/self/task").unwrap().flatten() {
        let id: libc::pid_t = task.file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: the call takes no pointer. It fails for a thread that has since left the process.
        unsafe { libc::syscall(libc::SYS_tgkill, process::id(), id, SIGNAL) };
    }
}
