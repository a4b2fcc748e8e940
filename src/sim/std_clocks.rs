//! Making std's clocks follow virtual time.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_void};

use crate::runtime::sim::{Clocks, std_clocks};

/// Makes `Instant::now`, `elapsed` and `SystemTime::now` follow virtual time inside every simulation
/// of this binary. Other threads keep the real clocks.
///
/// Without it, only [`time::now`](crate::time::now) does. Use it for code that you cannot change, such
/// as a dependency, once in each test binary and never in a library.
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
/// It defines the C function `clock_gettime` in the binary. Virtual time stands still while a
/// goroutine blocks the thread or watches the clock, so std's `sleep` still takes real time, and
/// its `recv_timeout` and `wait_timeout` may never time out. Keep them out of a simulation.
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
        };
    };
}

/// The body of the macro's `clock_gettime`.
///
/// # Safety
///
/// `time` points to room for a `timespec`.
pub unsafe fn __clock_gettime(clock: c_int, time: *mut c_void) -> c_int {
    let reading = std_clocks().and_then(|Clocks { monotonic, wall }| match clock {
        libc::CLOCK_MONOTONIC
        | libc::CLOCK_MONOTONIC_COARSE
        | libc::CLOCK_MONOTONIC_RAW
        | libc::CLOCK_BOOTTIME => Some(monotonic),
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Some(wall),
        _ => None,
    });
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
