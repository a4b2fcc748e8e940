//! A guard against `SIGPIPE`, for the calls that have no flag to prevent it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, ErrorKind};

use std::{mem, ptr};

/// Calls `send`, which writes up to `len` bytes to a socket and must not park, and discards the
/// `SIGPIPE` that it raises, unless the process ignores that signal. The thread's mask is put back,
/// since child processes inherit it.
pub(crate) fn without_sigpipe(
    len: usize,
    send: impl FnOnce() -> io::Result<usize>,
) -> io::Result<usize> {
    // Rust's `main` has it ignored, and finding that out takes one system call, not three.
    if is_sigpipe_ignored() {
        return send();
    }
    let sigpipe = SignalSet::of_sigpipe();
    let was_blocked = sigpipe.apply(libc::SIG_BLOCK).has_sigpipe();
    // One that is pending already belongs to the host, and another merges with it.
    let was_pending = was_blocked && SignalSet::pending().has_sigpipe();
    let result = send();
    // A call that sends a part and then finds the socket broken raises it too.
    let may_have_raised = match &result {
        Ok(count) => *count < len,
        Err(error) => error.kind() == ErrorKind::BrokenPipe,
    };
    if may_have_raised && !was_pending {
        sigpipe.discard_pending();
    }
    if !was_blocked {
        sigpipe.apply(libc::SIG_UNBLOCK);
    }
    result
}

fn is_sigpipe_ignored() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, whose handler is `SIG_DFL`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: with no new action, the call only writes the present one to a live struct.
    unsafe { libc::sigaction(libc::SIGPIPE, ptr::null(), &raw mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

struct SignalSet(libc::sigset_t);

impl SignalSet {
    fn empty() -> Self {
        // SAFETY: on Linux a `sigset_t` is a plain array of bits.
        Self(unsafe { mem::zeroed() })
    }

    fn of_sigpipe() -> Self {
        let mut set = Self::empty();
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigaddset(&raw mut set.0, libc::SIGPIPE) };
        set
    }

    fn pending() -> Self {
        let mut set = Self::empty();
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigpending(&raw mut set.0) };
        set
    }

    fn has_sigpipe(&self) -> bool {
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigismember(&raw const self.0, libc::SIGPIPE) == 1 }
    }

    /// Changes the thread's mask, and returns what it was.
    fn apply(&self, how: c_int) -> Self {
        let mut before = Self::empty();
        // SAFETY: both pointers are to live sets.
        unsafe { libc::pthread_sigmask(how, &raw const self.0, &raw mut before.0) };
        before
    }

    /// It never sleeps, so it cannot be interrupted.
    fn discard_pending(&self) {
        // SAFETY: all zeroes is a valid `timespec`.
        let no_wait: libc::timespec = unsafe { mem::zeroed() };
        // SAFETY: the set and the time are live, and the pointer for details may be null.
        unsafe { libc::sigtimedwait(&raw const self.0, ptr::null_mut(), &raw const no_wait) };
    }
}
