//! An `accept4` that can be made to fail in a way that the kernel cannot be provoked into.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// How many of the next calls report a client that has gone.
pub(crate) static ABORTED_CLIENTS: AtomicUsize = AtomicUsize::new(0);

/// The linker prefers this to the C library's.
///
/// # Safety
///
/// That of the system call.
#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(
    listener: c_int,
    addr: *mut libc::sockaddr,
    len: *mut libc::socklen_t,
    flags: c_int,
) -> c_int {
    let take_one = |left: usize| left.checked_sub(1);
    if ABORTED_CLIENTS
        .fetch_update(SeqCst, SeqCst, take_one)
        .is_err()
    {
        // SAFETY: the caller vouches for the pointers.
        return unsafe { libc::syscall(libc::SYS_accept4, listener, addr, len, flags) } as c_int;
    }
    // SAFETY: the call has no preconditions.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: it points to this thread's own `errno`.
    unsafe { errno.write(libc::ECONNABORTED) };
    -1
}
