//! The system calls that these tests need and socket2 lacks.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};

pub(crate) fn is_close_on_exec(fd: BorrowedFd<'_>) -> bool {
    // SAFETY: the descriptor is open, and this command takes no pointer.
    unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFD) == libc::FD_CLOEXEC }
}

/// The backlog of a listener, which `TCP_INFO` gives in place of `tcpi_sacked`.
pub(crate) fn backlog(listener: BorrowedFd<'_>) -> u32 {
    let mut words = [0_u32; 8];
    let mut len = size_of_val(&words) as libc::socklen_t;
    let (fd, info) = (listener.as_raw_fd(), words.as_mut_ptr().cast());
    // SAFETY: the pointer and the length are those of a live array.
    let status =
        unsafe { libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, info, &raw mut len) };
    assert_eq!(status, 0);
    words[7]
}
