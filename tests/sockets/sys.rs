//! The system calls that these tests need and socket2 lacks.
#![allow(unsafe_code)]

use std::io;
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

/// Makes a system call fail with `EPERM` on the calling thread, from now on.
pub(crate) fn forbid(syscall: libc::c_long) -> io::Result<()> {
    let mut filter = [
        // The number of the call is the first word of `seccomp_data`.
        (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        (libc::BPF_JMP | libc::BPF_JEQ, 1, syscall as u32),
        (
            libc::BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        (libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ]
    .map(|(code, jf, k)| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    });
    let program = libc::sock_fprog {
        len: 4,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: this request takes no pointer.
    unsafe {
        libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            1_usize,
            0_usize,
            0_usize,
            0_usize,
        )
    };
    // SAFETY: `program` and the instructions that it points to are live.
    match unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            libc::SECCOMP_MODE_FILTER as usize,
            &raw const program,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
