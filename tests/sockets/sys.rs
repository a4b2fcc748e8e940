//! The system calls that these tests need and socket2 lacks.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};

use gonet::net::Credentials;

pub(crate) fn is_cloexec(fd: impl AsFd) -> bool {
    // SAFETY: the command takes no argument.
    let flags = unsafe { libc::fcntl(fd.as_fd().as_raw_fd(), libc::F_GETFD) };
    assert_ne!(flags, -1);
    flags & libc::FD_CLOEXEC != 0
}

pub(crate) fn own_credentials() -> Credentials {
    Credentials {
        pid: std::process::id(),
        // SAFETY: the call has no preconditions.
        uid: unsafe { libc::geteuid() },
        // SAFETY: as above.
        gid: unsafe { libc::getegid() },
    }
}

/// Takes every capability from the calling thread.
pub(crate) fn drop_capabilities() {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, none) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: these are the header and the two sets of three masks that version 3 takes.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), none.as_ptr()) };
    assert_eq!(result, 0);
}
