//! The system calls that the tests need and std lacks.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::{io, mem, ptr};

use socket2::{Domain, Socket, Type};

/// A resource that the kernel rations.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Descriptors,
    AddressSpace,
    CoreSize,
    Threads,
}

/// Sets a soft limit, as near to `value` as the hard one allows, and returns the old one.
pub fn set_limit(limit: Limit, value: u64) -> u64 {
    let resource = match limit {
        Limit::Descriptors => libc::RLIMIT_NOFILE,
        Limit::AddressSpace => libc::RLIMIT_AS,
        Limit::CoreSize => libc::RLIMIT_CORE,
        Limit::Threads => libc::RLIMIT_NPROC,
    };
    let mut limits = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limits` is a live `rlimit64`.
    check(unsafe { libc::getrlimit64(resource, &raw mut limits) }).unwrap();
    let old = mem::replace(&mut limits.rlim_cur, value.min(limits.rlim_max));
    // SAFETY: as above.
    check(unsafe { libc::setrlimit64(resource, &raw const limits) }).unwrap();
    old
}

/// Waits, without reading, until `socket` has data, a client, an end of stream or an error.
#[track_caller]
pub fn wait_readable(socket: &impl AsFd) {
    // There is no descriptor to poll, and what is sent on loopback has arrived when the call returns.
    if super::is_simulated() {
        return;
    }
    let mut entry = libc::pollfd {
        fd: socket.as_fd().as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the pointer is to one live `pollfd`.
    super::eventually(
        "the socket is readable",
        || unsafe { libc::poll(&raw mut entry, 1, 0) } == 1,
    );
}

/// Sets a socket option to 1.
pub fn switch_on(fd: impl AsFd, level: c_int, option: c_int) -> io::Result<()> {
    let on: c_int = 1;
    let (fd, value) = (fd.as_fd().as_raw_fd(), (&raw const on).cast());
    // SAFETY: the pointer and the length are those of `on`.
    check(unsafe { libc::setsockopt(fd, level, option, value, size_of_val(&on) as _) }).map(drop)
}

/// Signals a child that has not been waited for, whose id is therefore still its own.
pub fn send_signal(child: &Child, signal: c_int) {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::kill(child.id() as libc::pid_t, signal) }).unwrap();
}

/// Makes SIGPIPE fatal again, as it is in a program whose `main` is not Rust's.
pub fn stop_ignoring_sigpipe() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// Makes `command` run as root in network and mount namespaces of its own, with loopback up.
pub(super) fn isolate(command: &mut Command) {
    // SAFETY: the call has no preconditions.
    let uid_map = format!("0 {} 1", unsafe { libc::geteuid() });
    // SAFETY: as above.
    let gid_map = format!("0 {} 1", unsafe { libc::getegid() });
    let enter = move || {
        const OWN: c_int = libc::CLONE_NEWNET | libc::CLONE_NEWNS;
        if unshare(OWN).is_err() {
            unshare(OWN | libc::CLONE_NEWUSER)?;
            write_file(c"/proc/self/setgroups", "deny")?;
            write_file(c"/proc/self/uid_map", &uid_map)?;
            write_file(c"/proc/self/gid_map", &gid_map)?;
        }
        keep_mounts_private()?;
        raise_loopback()
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(enter) };
}

fn unshare(flags: c_int) -> io::Result<c_int> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::unshare(flags) })
}

/// Leaves the descriptor for `exec` to close.
fn write_file(path: &CStr, text: &str) -> io::Result<c_int> {
    // SAFETY: `path` ends in a NUL.
    let fd = check(unsafe { libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC) })?;
    // SAFETY: the pointer and the length are those of a live string.
    check(unsafe { libc::write(fd, text.as_ptr().cast(), text.len()) } as c_int)
}

fn keep_mounts_private() -> io::Result<c_int> {
    let flags = libc::MS_REC | libc::MS_PRIVATE;
    // SAFETY: the path ends in a NUL, and a change of propagation reads no other pointer.
    check(unsafe { libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), flags, ptr::null()) })
}

fn raise_loopback() -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this request reads one `ifreq`.
    check(unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    })
    .map(drop)
}

fn check(status: c_int) -> io::Result<c_int> {
    match status {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(status),
    }
}
