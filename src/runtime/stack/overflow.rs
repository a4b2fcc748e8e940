//! Reporting a stack overflow by name, where there would be a bare segmentation fault.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::{Once, OnceLock};
use std::{process, ptr};

use crate::runtime::sys;

const SIGNAL_STACK_BYTES: usize = 128 << 10;

/// Says which goroutine has overflowed a stack of the given size. It runs in a signal handler.
type Report = fn(usize);

/// The addresses at which a fault means that a stack has overflowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    pub(super) start: usize,
    end: usize,
    stack_size: usize,
}

thread_local! {
    static WATCHED: Cell<Guard> = const { Cell::new(Guard::new(0..0, 0)) };
}

impl Guard {
    pub(super) const fn new(range: Range<usize>, stack_size: usize) -> Self {
        Self {
            start: range.start,
            end: range.end,
            stack_size,
        }
    }

    /// Notes that this thread is about to run on the guard's stack.
    #[inline]
    pub(crate) fn watch(self) {
        WATCHED.set(self);
    }
}

/// Gives a worker, which never exits, a stack to handle an overflow on.
pub(crate) fn prepare_worker_thread(report: Report) {
    let memory = Box::leak(Box::<[u8]>::new_uninit_slice(SIGNAL_STACK_BYTES));
    let stack = libc::stack_t {
        ss_sp: memory.as_mut_ptr().cast(),
        ss_flags: 0,
        ss_size: memory.len(),
    };
    // SAFETY: the memory is leaked, so it is the kernel's to use for good.
    unsafe { libc::sigaltstack(&raw const stack, ptr::null_mut()) };
    install_handler(report);
}

/// Watches the calling thread's own stack. The handler runs on the signal stack that std gave it.
pub(crate) fn watch_thread_stack(stack_size: usize, report: Report) {
    let mut attributes = MaybeUninit::uninit();
    // SAFETY: `pthread_self` has no preconditions.
    let thread = unsafe { libc::pthread_self() };
    // SAFETY: the thread is live, and the call initialises `attributes` when it returns zero.
    if unsafe { libc::pthread_getattr_np(thread, attributes.as_mut_ptr()) } != 0 {
        return;
    }
    let (mut lowest, mut len) = (ptr::null_mut(), 0);
    // SAFETY: `attributes` is initialised, and the other two are live.
    unsafe { libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut lowest, &raw mut len) };
    // SAFETY: `attributes` is initialised and not used again.
    unsafe { libc::pthread_attr_destroy(attributes.as_mut_ptr()) };
    // C libraries differ on which side of that address the guard lies.
    let page = sys::page_size();
    Guard::new(
        lowest.addr().saturating_sub(page)..lowest.addr() + page,
        stack_size,
    )
    .watch();
    install_handler(report);
}

static REPORT: OnceLock<Report> = OnceLock::new();
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Returns only when the handler is in place, even if another thread is installing it.
pub(crate) fn install_handler(report: Report) {
    REPORT.get_or_init(|| report);
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // SAFETY: all zeroes is a valid `sigaction`: the default action, with an empty mask.
        let mut previous = unsafe { mem::zeroed() };
        // SAFETY: with no new action, the call only fills in `previous`.
        unsafe { libc::sigaction(libc::SIGSEGV, ptr::null(), &raw mut previous) };
        let mut action = *PREVIOUS.get_or_init(|| previous);
        action.sa_sigaction = on_fault as InfoHandler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        // SAFETY: the handler has the signature that `SA_SIGINFO` calls for, allocates nothing,
        // and gives up on the one lock that it tries.
        unsafe { libc::sigaction(libc::SIGSEGV, &raw const action, ptr::null_mut()) };
    });
}

type InfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let details = unsafe { &*info };
    // SAFETY: for SIGSEGV the union holds an address, and any bits are a valid one.
    let address = unsafe { details.si_addr() }.addr();
    let guard = WATCHED.get();
    if (guard.start..guard.end).contains(&address) {
        REPORT.get().inspect(|report| report(guard.stack_size));
        process::abort();
    }

    let Some(previous) = PREVIOUS.get() else {
        process::abort()
    };
    match previous.sa_sigaction {
        libc::SIG_DFL | libc::SIG_IGN => {
            // SAFETY: this restores an action that the kernel itself reported.
            unsafe { libc::sigaction(signal, previous, ptr::null_mut()) };
            // SAFETY: `raise` has no preconditions. It covers a signal that was sent, which unlike
            // a fault does not recur on return.
            unsafe { libc::raise(signal) };
        }
        handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
            // SAFETY: with `SA_SIGINFO`, the address is that of a handler of three arguments.
            (unsafe { mem::transmute::<usize, InfoHandler>(handler) })(signal, info, context);
        }
        // SAFETY: without it, the address is that of a handler of one.
        handler => (unsafe { mem::transmute::<usize, extern "C" fn(c_int)>(handler) })(signal),
    }
}
