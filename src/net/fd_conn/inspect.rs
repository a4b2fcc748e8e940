//! Finding out what a descriptor is, and making it non-blocking without harming its other users.

use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, FileType, OFlags, Stat};

use crate::net::fd::Kind;
use crate::net::{Error, Result};

/// The major number of `/dev/ptmx`, `/dev/tty` and `/dev/console`. Opening one of them again can
/// give another terminal.
const TERMINAL_ALIASES: u32 = 5;

/// A descriptor that can be polled.
pub(super) struct Inspected<'a> {
    fd: BorrowedFd<'a>,
    stat: Stat,
    flags: OFlags,
    pub(super) kind: Kind,
}

impl<'a> Inspected<'a> {
    pub(super) fn of(fd: BorrowedFd<'a>) -> Result<Self> {
        let stat = fs::fstat(fd).map_err(failed("fstat"))?;
        let unpollable = |what| {
            invalid(format!(
                "{what} cannot be polled: use it inside gonet::blocking"
            ))
        };
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            // A file of the kernel's own, such as an eventfd, may claim to be regular.
            FileType::RegularFile if is_anonymous(fd) => Kind::Other,
            FileType::RegularFile => return Err(unpollable("a regular file")),
            FileType::Directory => return Err(unpollable("a directory")),
            FileType::BlockDevice => return Err(unpollable("a block device")),
            FileType::Socket => Kind::Socket,
            FileType::Fifo => Kind::Pipe,
            _ => Kind::Other,
        };
        let flags = fs::fcntl_getfl(fd).map_err(failed("fcntl"))?;
        Ok(Self {
            fd,
            stat,
            flags,
            kind,
        })
    }

    pub(super) fn is_standard_stream(&self) -> bool {
        let streams = [
            fs::fstat(io::stdin()),
            fs::fstat(io::stdout()),
            fs::fstat(io::stderr()),
        ];
        let mut streams = streams.into_iter().flatten();
        streams.any(|stat| (stat.st_dev, stat.st_ino) == (self.stat.st_dev, self.stat.st_ino))
    }

    fn is_null_device(&self) -> bool {
        FileType::from_raw_mode(self.stat.st_mode) == FileType::CharacterDevice
            && self.stat.st_rdev == fs::makedev(1, 3)
    }

    pub(super) fn never_blocks(&self) -> bool {
        self.kind == Kind::Socket || self.flags.contains(OFlags::NONBLOCK) || self.is_null_device()
    }

    pub(super) fn take_over(&self) -> Result<()> {
        if !self.never_blocks() {
            fs::fcntl_setfl(self.fd, self.flags | OFlags::NONBLOCK).map_err(failed("fcntl"))?;
        }
        rustix::io::fcntl_setfd(self.fd, rustix::io::FdFlags::CLOEXEC).map_err(failed("fcntl"))
    }

    /// A non-blocking description of the same file, unless opening it would make another file.
    pub(super) fn reopen(&self) -> Result<Option<OwnedFd>> {
        let is_terminal = self.fd.is_terminal() && fs::major(self.stat.st_rdev) != TERMINAL_ALIASES;
        if self.kind != Kind::Pipe && !is_terminal {
            return Ok(None);
        }
        let path = format!("/proc/self/fd/{}", self.fd.as_raw_fd());
        let flags = self.flags & OFlags::ACCMODE | OFlags::NONBLOCK | OFlags::NOCTTY;
        let own = fs::open(path, flags | OFlags::CLOEXEC, fs::Mode::empty());
        let own = own.map_err(failed("open"))?;
        // A pipe's packet mode cannot be asked for in `open`.
        fs::fcntl_setfl(&own, self.flags | OFlags::NONBLOCK).map_err(failed("fcntl"))?;
        Ok(Some(own))
    }
}

fn is_anonymous(fd: BorrowedFd<'_>) -> bool {
    const ANON_INODE_FS_MAGIC: fs::FsWord = 0x0904_1934;
    fs::fstatfs(fd).is_ok_and(|system| system.f_type == ANON_INODE_FS_MAGIC)
}

fn failed(syscall: &'static str) -> impl Fn(rustix::io::Errno) -> Error {
    move |errno| Error::syscall(syscall, errno.into())
}

pub(super) fn invalid(reason: impl Into<String>) -> Error {
    io::Error::new(ErrorKind::InvalidInput, reason.into()).into()
}
