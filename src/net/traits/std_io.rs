//! Conns as std's `Read` and `Write`.

use std::io;

use crate::net::Result;

/// Implements `Read` and `Write` for types that have `Conn`'s methods as their own.
macro_rules! impl_std_io {
    ($($conn:ty),+) => {$(
        impl std::io::Read for $conn {
            #[inline]
            fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
                Ok((*self).read(buf)?)
            }
        }

        impl std::io::Write for $conn {
            #[inline]
            fn write(&mut self, buf: &[u8]) -> std::io::Result<usize> {
                $crate::net::traits::std_io::progress_first((*self).write(buf))
            }

            fn write_vectored(&mut self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                $crate::net::traits::std_io::progress_first((*self).write_vectored(bufs))
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    )+};
}
pub(crate) use impl_std_io;

/// In std an error means that no byte moved. So progress is reported in its place, and the next
/// call meets the passed deadline or the broken conn again.
#[inline]
pub(crate) fn progress_first(result: Result<usize>) -> io::Result<usize> {
    result.or_else(|error| match error.bytes_transferred() {
        0 => Err(error.into()),
        count => Ok(count),
    })
}
