//! Replacing the C functions through which std reads the clocks and gets random numbers.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_uint, c_void};
use std::time::Instant;

use super::scheduler;

thread_local! {
    static WAS_CALLED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this binary has the macro.
pub(super) fn is_installed() -> bool {
    _ = Instant::now();
    WAS_CALLED.get()
}

/// Makes `Instant::now`, `elapsed` and `SystemTime::now` follow virtual time inside every simulation
/// of this binary, and makes the seed fix the order of a `HashMap` and the numbers of `rand`. Other
/// threads keep the real clocks and real random numbers.
///
/// Use it once in each test binary, and never in a library. Each simulation then runs on a new
/// thread, so that none inherits a generator or a cache from an earlier one.
///
/// ```standalone_crate
/// use gonet::{sim, time};
/// use std::time::{Duration, Instant};
///
/// sim::virtual_std_clocks!();
///
/// sim::run(|| {
///     let start = Instant::now();
///     time::sleep(Duration::from_secs(3600));
///     assert_eq!(start.elapsed(), Duration::from_secs(3600));
/// });
/// ```
///
/// It defines the C functions `clock_gettime` and `getrandom` in the binary. Code that makes the
/// system call itself, as `ring` and `rand` before 0.9 do, still gets real random numbers.
///
/// Virtual time stands still while a goroutine blocks the thread or watches the clock, so std's
/// `sleep` still takes real time, and its `recv_timeout` and `wait_timeout` may never time out.
/// Keep them out of a simulation.
#[doc(hidden)]
#[macro_export]
macro_rules! __virtual_std_clocks {
    () => {
        const _: () = {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn clock_gettime(
                clock: ::std::ffi::c_int,
                time: *mut ::std::ffi::c_void,
            ) -> ::std::ffi::c_int {
                // SAFETY: the caller has the same duties.
                unsafe { $crate::sim::__clock_gettime(clock, time) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn getrandom(
                buf: *mut ::std::ffi::c_void,
                len: usize,
                flags: ::std::ffi::c_uint,
            ) -> isize {
                // SAFETY: the caller has the same duties.
                unsafe { $crate::sim::__getrandom(buf, len, flags) }
            }
        };
    };
}

/// The body of the macro's `clock_gettime`.
///
/// # Safety
///
/// `time` points to room for a `timespec`.
pub unsafe fn __clock_gettime(clock: c_int, time: *mut c_void) -> c_int {
    WAS_CALLED.set(true);
    let reading = match clock {
        libc::CLOCK_MONOTONIC
        | libc::CLOCK_MONOTONIC_COARSE
        | libc::CLOCK_MONOTONIC_RAW
        | libc::CLOCK_BOOTTIME => scheduler::try_with(|scheduler| scheduler.monotonic_clock()),
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => {
            scheduler::try_with(|scheduler| scheduler.wall_clock())
        }
        _ => None,
    };
    let Some(reading) = reading else {
        // The C library's function has been replaced, so this asks the kernel.
        // SAFETY: the kernel writes one `timespec`, for which the caller has room.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, c_long::from(clock), time) as _ };
    };
    let value = libc::timespec {
        tv_sec: reading.as_secs() as _,
        tv_nsec: reading.subsec_nanos() as _,
    };
    // SAFETY: the caller has room for it.
    unsafe { time.cast::<libc::timespec>().write(value) };
    0
}

/// The body of the macro's `getrandom`.
///
/// # Safety
///
/// `buf` points to room for `len` bytes.
pub unsafe fn __getrandom(buf: *mut c_void, len: usize, flags: c_uint) -> isize {
    let Some(bytes) = scheduler::try_with(|scheduler| scheduler.system_random(len)) else {
        // SAFETY: the kernel writes at most `len` bytes, for which the caller has room.
        return unsafe { libc::syscall(libc::SYS_getrandom, buf, len, flags as c_long) as isize };
    };
    if len > 0 {
        // SAFETY: `bytes` is a new allocation of `len` bytes, for which the caller has room.
        unsafe {
            buf.cast::<u8>()
                .copy_from_nonoverlapping(bytes.as_ptr(), len)
        };
    }
    len as isize
}
