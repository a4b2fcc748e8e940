//! Opening and reading files so that no worker waits for a disk.
//!
//! Each call first asks the kernel for what it has cached, in a way that fails rather than waits.
//! Only a miss costs a trip to the blocking pool.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IoSliceMut};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::{Errno, ReadWriteFlags};

use crate::runtime::primitives::StaticMutex;
use crate::runtime::{off_worker, spawn_blocking};

/// Without `NONBLOCK`, opening a FIFO would wait for a writer.
const READ: OFlags = OFlags::RDONLY
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);
const LOOK_UP: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The magic numbers of ext4, XFS, Btrfs, F2FS, ZFS, tmpfs, overlayfs, SquashFS and EROFS. Others,
/// such as NFS and FUSE, may ask a server to open, stat or close even a file that is cached.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0x0102_1994,
    0x794C_7630,
    0x7371_7368,
    0xE0F5_E1E2,
];

/// The devices that were found to have a local file system. Asking can itself wait for a server.
static LOCAL_DEVICES: StaticMutex<Vec<u64>> = StaticMutex::new(Vec::new());

/// Which symbolic links [`open`] follows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Links {
    /// Those that stay inside the directory. Any other is not found.
    Inside,
    All,
}

/// An open file or directory.
pub(super) struct Opened {
    /// It is `None` only during the drop.
    file: Option<File>,
    pub(super) metadata: Metadata,
    is_local: bool,
}

impl Opened {
    fn new(file: File, is_local: bool) -> io::Result<Self> {
        Ok(Self {
            metadata: file.metadata()?,
            file: Some(file),
            is_local,
        })
    }

    pub(super) fn file(&self) -> &File {
        self.file.as_ref().expect("it is open until the drop")
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if !self.is_local {
            close(self.file.take());
        }
    }
}

/// Closes `file` in the background, for when that may wait for a server or free blocks on a disk.
pub(super) fn close(file: Option<File>) {
    if let Some(file) = file {
        // If the pool refuses the job, dropping it closes the file here.
        let _ = spawn_blocking(move || drop(file));
    }
}

/// Opens the relative path `name` in `dir`.
pub(super) fn open(dir: &Path, name: &Path, links: Links) -> io::Result<Opened> {
    match open_cached(dir, name) {
        Ok(opened) => Ok(opened),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(error),
        // The path is not cached or may leave `dir`, or the kernel is older than 5.12.
        Err(_) => off_worker(|| open_uncached(dir, name, links)),
    }
}

fn open_cached(dir: &Path, name: &Path) -> io::Result<Opened> {
    let dir = rustix::fs::openat2(CWD, dir, LOOK_UP, Mode::empty(), ResolveFlags::CACHED)?;
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let status = rustix::fs::statx(&dir, "", flags, StatxFlags::empty())?;
    let device = rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor);
    if !LOCAL_DEVICES.lock().contains(&device) {
        return Err(ErrorKind::WouldBlock.into());
    }
    let resolve = ResolveFlags::CACHED | ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
    let file = rustix::fs::openat2(dir, name, READ, Mode::empty(), resolve)?;
    Opened::new(file.into(), true)
}

fn open_uncached(dir: &Path, name: &Path, links: Links) -> io::Result<Opened> {
    let dir_fd = File::from(rustix::fs::open(dir, LOOK_UP, Mode::empty())?);
    if is_local(&dir_fd) {
        let device = dir_fd.metadata()?.dev();
        let mut devices = LOCAL_DEVICES.lock();
        if !devices.contains(&device) {
            devices.push(device);
        }
    }
    let file = File::from(match links {
        Links::Inside => open_inside(dir_fd.into(), dir, name)?,
        Links::All => rustix::fs::openat(dir_fd, name, READ, Mode::empty())?,
    });
    let is_local = is_local(&file);
    Opened::new(file, is_local)
}

/// Resolves the links in `name`, and then walks to the result without following any. So a link that
/// appears in between cannot lead out of `dir`.
fn open_inside(mut parent: OwnedFd, dir: &Path, name: &Path) -> io::Result<OwnedFd> {
    let dir = fs::canonicalize(dir)?;
    let resolved = fs::canonicalize(dir.join(name))?;
    let Ok(inside) = resolved.strip_prefix(dir) else {
        return Err(ErrorKind::NotFound.into());
    };
    let mut names = inside.iter();
    let last = names.next_back().unwrap_or(".".as_ref());
    for name in names {
        parent = rustix::fs::openat(parent, name, LOOK_UP | OFlags::NOFOLLOW, Mode::empty())?;
    }
    let flags = READ | OFlags::NOFOLLOW;
    Ok(rustix::fs::openat(parent, last, flags, Mode::empty())?)
}

fn is_local(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32)))
}

/// Reads at `offset`, which does not move the file's position.
pub(super) fn read_at(file: &File, buf: &mut [u8], offset: u64) -> io::Result<usize> {
    read_cached(file, buf, offset).or_else(|_| off_worker(|| file.read_at(buf, offset)))
}

/// Runs `send`, which has the kernel read `range` of `file`. `sendfile` cannot be told not to wait, so
/// the first and the last byte stand for the rest.
pub(super) fn send<T: Send>(file: &File, range: Range<u64>, send: impl FnOnce() -> T + Send) -> T {
    let is_cached = |offset| read_cached(file, &mut [0], offset).is_ok();
    if is_cached(range.start) && is_cached(range.end.saturating_sub(1)) {
        send()
    } else {
        off_worker(send)
    }
}

fn read_cached(file: &File, buf: &mut [u8], offset: u64) -> rustix::io::Result<usize> {
    let bufs = &mut [IoSliceMut::new(buf)];
    match rustix::io::preadv2(file, bufs, offset, ReadWriteFlags::NOWAIT)? {
        // Linux 5.9 and 5.10 can report a miss as the end of the file.
        0 => Err(Errno::AGAIN),
        count => Ok(count),
    }
}
