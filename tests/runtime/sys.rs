//! System calls that put a child process in a situation that is otherwise hard to reach.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::time::Duration;
use std::{io, mem, ptr};

const MADV_GUARD_INSTALL: c_int = 102;

pub(crate) fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Address space that nothing may touch, unmapped on drop.
pub(crate) struct Reservation {
    start: *mut c_void,
    pages: usize,
}

impl Reservation {
    pub(crate) fn new(pages: usize) -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let len = pages * page_size();
        // SAFETY: a new mapping at an address that the kernel chooses disturbs no other.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED);
        Self { start, pages }
    }

    /// Makes a mapping of every page.
    pub(crate) fn split(&self) {
        for page in (0..self.pages).step_by(2) {
            let page = self.start.wrapping_byte_add(page * page_size());
            // SAFETY: the page is inside the reservation, which holds nothing.
            let status = unsafe { libc::mprotect(page, page_size(), libc::PROT_READ) };
            assert_eq!(status, 0);
        }
    }

    /// Raises SIGSEGV, far from any stack.
    pub(crate) fn touch(&self) {
        // SAFETY: the page is this reservation's, and the write never completes.
        unsafe { self.start.cast::<u8>().write_volatile(1) };
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: nothing points into the reservation.
        unsafe { libc::munmap(self.start, self.pages * page_size()) };
    }
}

/// Whether guard pages cost no mapping here: Linux 6.13 or later, and no emulator.
pub(crate) fn has_guard_advice() -> bool {
    let page = Reservation::new(1);
    // SAFETY: the page is the reservation's, which holds nothing.
    let status = unsafe { libc::madvise(page.start, page_size(), MADV_GUARD_INSTALL) };
    status == 0 && !crate::common::emulated()
}

/// Makes `MADV_GUARD_INSTALL` do nothing and return `errno`, for this thread and those it starts.
///
/// `EINVAL` is what a kernel before 6.13 says, and zero what an emulator may.
pub(crate) fn disable_guard_advice(errno: c_int) -> io::Result<()> {
    let instruction = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |at: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, at as u32);
    let skip_unless = |value, count| instruction(libc::BPF_JMP | libc::BPF_JEQ, count, value);
    let answer = |action| instruction(libc::BPF_RET, 0, action);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let mut filter = [
        load(mem::offset_of!(libc::seccomp_data, nr)),
        skip_unless(libc::SYS_madvise as u32, 3),
        load(mem::offset_of!(libc::seccomp_data, args) + 2 * size_of::<u64>() + low_half),
        skip_unless(MADV_GUARD_INSTALL as u32, 1),
        answer(libc::SECCOMP_RET_ERRNO | errno as u32),
        answer(libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    // SAFETY: this request takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` and the instructions that it points to are live.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Becomes the user `nobody` if that is allowed, since the limit on threads does not bind root.
pub(crate) fn give_up_root() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::setuid(65534) };
}

/// Makes `signal` end the process with the signal's number as its status.
pub(crate) fn exit_on(signal: c_int) {
    extern "C" fn exit(signal: c_int) {
        // SAFETY: `_exit` has no preconditions, and may be called from a handler.
        unsafe { libc::_exit(signal) }
    }
    // SAFETY: the handler takes one argument, and does only what a handler may.
    unsafe { libc::signal(signal, exit as extern "C" fn(c_int) as libc::sighandler_t) };
}

/// What the whole process has used: processor time, and how often a thread went to sleep.
pub(crate) fn usage() -> (Duration, u64) {
    // SAFETY: all zeroes is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: `usage` is live.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &raw mut usage) };
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    (
        time(usage.ru_utime) + time(usage.ru_stime),
        usage.ru_nvcsw as u64,
    )
}

/// Locks the pages of all later mappings as they are touched, if there is leave to lock so much.
pub(crate) fn lock_future_memory() -> io::Result<()> {
    let flags = libc::MCL_CURRENT | libc::MCL_FUTURE | libc::MCL_ONFAULT;
    // SAFETY: the call takes no pointer.
    match unsafe { libc::mlockall(flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Runs `f` as a C library's destructor would be, after std has torn down its record of the thread.
pub(crate) fn at_the_very_end_of_this_thread(f: impl FnOnce() + 'static) {
    /// std's own teardown is over by the third of the four rounds that POSIX promises.
    const ROUNDS: u8 = 3;
    struct Pending(libc::pthread_key_t, u8, Box<dyn FnOnce()>);

    fn defer(pending: Pending) {
        // SAFETY: the key exists, and its destructor takes the box back.
        unsafe { libc::pthread_setspecific(pending.0, Box::into_raw(Box::new(pending)).cast()) };
    }

    extern "C" fn round(pending: *mut c_void) {
        // SAFETY: `defer` stored a box, and the C library passes each value once.
        match *unsafe { Box::from_raw(pending.cast::<Pending>()) } {
            Pending(_, ROUNDS, f) => f(),
            Pending(key, round, f) => defer(Pending(key, round + 1, f)),
        }
    }

    let mut key = 0;
    // SAFETY: `key` is live, and `round` suits the values that `defer` stores.
    let status = unsafe { libc::pthread_key_create(&raw mut key, Some(round)) };
    assert_eq!(status, 0);
    defer(Pending(key, 1, Box::new(f)));
}

/// Sleeps as a wait for a disk does, by waiting for a child process that sleeps for `time`.
pub(crate) fn sleep_uninterruptibly(time: Duration) {
    // SAFETY: ignoring the signal only has the kernel reap the child.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    // SAFETY: without `CLONE_VM` this is a fork, whose child only sleeps and exits.
    let child =
        unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_VFORK | libc::SIGCHLD, 0usize) };
    assert!(child >= 0, "{}", io::Error::last_os_error());
    if child == 0 {
        std::thread::sleep(time);
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(0) }
    }
}
