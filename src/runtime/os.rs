//! The few process-wide system calls that std does not offer.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::time::Duration;

/// Turns the C convention of -1 and `errno` into a `Result`.
pub(super) fn check(status: c_int) -> io::Result<c_int> {
    match status {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(status),
    }
}

/// Puts what gonet was doing in front of an error, keeping its kind.
pub(super) fn explain(what: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

pub(super) fn monotonic_clock() -> Duration {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is a live `timespec`. The call cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

pub(super) fn page_size() -> usize {
    // SAFETY: `sysconf` takes no pointer, and always knows the page size.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Standard error without std's lock, which a stuck goroutine may hold. Safe in a signal handler.
pub(super) struct RawStderr;

impl io::Write for RawStderr {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        // SAFETY: the pointer and the length are those of a live slice.
        let written = unsafe { libc::write(libc::STDERR_FILENO, buf.as_ptr().cast(), buf.len()) };
        usize::try_from(written).map_err(|_| io::Error::last_os_error())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Raises the soft limit on open descriptors to the hard limit, and returns it.
///
/// Go does this at start-up. gonet leaves it to you, because child processes inherit the limit and
/// those that use `select(2)` break on descriptors above 1,023.
///
/// # Errors
///
/// The error from `getrlimit` or `setrlimit`.
pub fn raise_fd_limit() -> io::Result<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is a live `rlimit64`.
    check(unsafe { libc::getrlimit64(libc::RLIMIT_NOFILE, &raw mut limit) })?;
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: as above.
    check(unsafe { libc::setrlimit64(libc::RLIMIT_NOFILE, &raw const limit) })?;
    Ok(limit.rlim_cur)
}
