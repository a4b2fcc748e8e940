//! A pipe, a terminal or a device as a conn.

use std::io::{self, IoSlice, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use rustix::fs::{self, FileType, OFlags, Stat};

use super::convert::fd_addr;
use super::error::failed;
use super::fd::{FdKind, NetFd};
use super::socket::{conn_methods, descriptor_traits};
use super::traits::{PollWrite, Polled, impl_std_io};
use super::{Addr, Conn, ConversionError, DynConn, Error, Result};
use crate::runtime::go_detached;
use crate::runtime::netpoll::{WatchId, Watcher};

const NETWORK: &str = "file";

/// Any descriptor that can be polled, as a conn: a pipe, a child's standard streams, a terminal, a
/// FIFO, a TUN device, an eventfd.
///
/// Its calls park only the caller, and deadlines, `close` and
/// [`Context::run`](crate::context::Context::run) end them, as with Go's `os.File`. A write to a
/// pipe with no reader fails with `BrokenPipe`, and raises no `SIGPIPE`.
///
/// ```
/// use gonet::{net::FdConn, time};
/// use std::process::{Command, Stdio};
/// use std::time::Duration;
///
/// let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// let input = FdConn::new(child.stdin.take().unwrap())?;
/// let output = FdConn::new(child.stdout.take().unwrap())?;
/// output.set_deadline(time::from_now(Duration::from_secs(30)))?;
///
/// input.write(b"hello")?;
/// input.close()?;
/// assert_eq!(std::io::read_to_string(output)?, "hello");
/// gonet::blocking(|| child.wait())?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # `O_NONBLOCK`
///
/// That flag belongs to the open file description, which every duplicate of a descriptor shares,
/// in this process and in others. Setting it on standard input can make `println!` panic, and can
/// break the shell. So [`new`](Self::new) is for a descriptor that is yours alone, and
/// [`duplicate`](Self::duplicate) for one that is shared. If the flag is cleared through `as_fd`,
/// calls block the thread.
#[doc(alias("os.File", "NewFile", "AsyncFd"))]
pub struct FdConn {
    fd: NetFd,
}

impl FdConn {
    /// Takes over `fd`, and makes it non-blocking and close-on-exec.
    ///
    /// If it is a pipe or terminal that one of this process's standard streams is also on, it is
    /// opened again as by [`duplicate`](Self::duplicate) where that is possible.
    ///
    /// # Errors
    ///
    /// `fd` is a regular file, a directory or a block device. Those cannot be polled, so use them
    /// inside [`blocking`](crate::blocking). The error gives `fd` back unchanged.
    pub fn new<T: AsFd + Into<OwnedFd>>(fd: T) -> std::result::Result<Self, ConversionError<T>> {
        let prepare = |fd: BorrowedFd<'_>| {
            let file = Inspected::of(fd)?;
            let adopt = NetFd::reserve_file(file.kind)?;
            let reopened = match file.is_standard_stream() {
                true => file.reopen().unwrap_or(None),
                false => None,
            };
            if reopened.is_none() {
                file.take_over()?;
            }
            Ok((adopt, reopened))
        };
        let name = fd_addr(NETWORK, fd.as_fd());
        match prepare(fd.as_fd()) {
            Ok((adopt, reopened)) => Ok(Self {
                fd: adopt(reopened.unwrap_or_else(|| fd.into()), name),
            }),
            Err(error) => Err(ConversionError {
                error: refusal(name, error),
                input: fd,
            }),
        }
    }

    /// A conn on the same file as `fd`, which stays the caller's and keeps its flags.
    ///
    /// A pipe, a FIFO or a terminal is opened again through `/proc`, which gives it a description
    /// of its own. Bytes that std's `Stdin` has buffered already are not seen.
    ///
    /// ```no_run
    /// use gonet::{net::FdConn, time};
    /// use std::time::Duration;
    ///
    /// let stdin = FdConn::duplicate(std::io::stdin())?;
    /// stdin.set_read_deadline(time::from_now(Duration::from_secs(10)))?;
    /// let count = stdin.read(&mut [0; 256])?;
    /// # Ok::<(), gonet::net::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`new`](Self::new), or the process has no descriptor to spare, or `fd` is blocking
    /// and cannot be opened again, as a TUN device or another user's terminal cannot.
    #[doc(alias("stdin", "dup"))]
    pub fn duplicate(fd: impl AsFd) -> Result<Self> {
        let fd = fd.as_fd();
        let duplicate = || {
            let file = Inspected::of(fd)?;
            let adopt = NetFd::reserve_file(file.kind)?;
            let own = match file.reopen() {
                Ok(Some(own)) => own,
                _ if file.never_blocks() => fd.try_clone_to_owned()?,
                Ok(None) => {
                    return Err(Error::invalid_input(
                        "it is blocking, and others share that flag",
                    ));
                }
                Err(error) => return Err(error),
            };
            Ok(adopt(own, fd_addr(NETWORK, fd)))
        };
        let duplicated = duplicate().map_err(|error| refusal(fd_addr(NETWORK, fd), error));
        duplicated.map(|fd| Self { fd })
    }

    /// One conn that reads from `reader` and writes to `writer`, such as a child's standard output
    /// and input. Its `close_write` closes `writer`, and its `close_read` closes `reader`.
    #[must_use]
    pub fn join(reader: Self, writer: Self) -> DynConn {
        DynConn::new(JoinedFds {
            reader,
            writer: Arc::new(writer),
        })
    }
}

fn refusal(name: Addr, error: Error) -> Error {
    error.with_op("open", NETWORK, Addr::Nil, name)
}

conn_methods!(FdConn, remote_addr = local_addr);
descriptor_traits!(FdConn);
impl_std_io!(FdConn, &FdConn);

struct JoinedFds {
    reader: FdConn,
    writer: Arc<FdConn>,
}

impl Conn for JoinedFds {
    crate::embed!(Conn from self.reader, except
        write, write_vectored, close, abort, close_read, close_write, remote_addr, set_deadline,
        set_write_deadline, __polled);

    fn write(&self, buf: &[u8]) -> Result<usize> {
        self.writer.write(buf)
    }

    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
        self.writer.write_vectored(bufs)
    }

    /// This and `set_deadline` succeed while either half is open.
    fn close(&self) -> Result<()> {
        self.reader.close().or(self.writer.close())
    }

    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
        (self.reader.set_deadline(t)).or(self.writer.set_deadline(t))
    }

    fn close_read(&self) -> Result<()> {
        self.reader.close()
    }

    fn close_write(&self) -> Result<()> {
        self.writer.close()
    }

    fn remote_addr(&self) -> Addr {
        self.writer.local_addr()
    }

    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.writer.set_write_deadline(t)
    }

    fn __polled(&self) -> Polled<'_> {
        Polled {
            write: Some(self),
            ..self.reader.__polled()
        }
    }
}

impl PollWrite for JoinedFds {
    fn poll_write(&self, watcher: Watcher<'_>, bufs: &[IoSlice<'_>]) -> Poll<Result<usize>> {
        self.writer.fd.poll_write(watcher, bufs)
    }

    fn poll_flush(&self, watcher: Watcher<'_>) -> Poll<Result<()>> {
        self.writer.fd.poll_flush(watcher)
    }

    /// A close waits for the calls in progress, so it is made on a goroutine.
    fn poll_close_write(&self, _: Watcher<'_>) -> Poll<Result<()>> {
        let writer = Arc::clone(&self.writer);
        go_detached(Some("close"), Location::caller(), move || {
            drop(writer.close())
        });
        Poll::Ready(Ok(()))
    }

    fn unwatch_write(&self, id: WatchId) {
        self.writer.fd.unwatch_write(id);
    }
}

/// The major number of `/dev/ptmx`, `/dev/tty` and `/dev/console`. Opening one of them again can
/// give another terminal.
const TERMINAL_ALIASES: u32 = 5;

/// A descriptor that can be polled.
struct Inspected<'a> {
    fd: BorrowedFd<'a>,
    stat: Stat,
    flags: OFlags,
    kind: FdKind,
}

impl<'a> Inspected<'a> {
    fn of(fd: BorrowedFd<'a>) -> Result<Self> {
        let stat = fs::fstat(fd).map_err(failed("fstat"))?;
        let unpollable = |what| {
            Error::invalid_input(format!(
                "{what} cannot be polled: use it inside gonet::blocking"
            ))
        };
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            // A file of the kernel's own, such as an eventfd, may claim to be regular.
            FileType::RegularFile if is_anonymous(fd) => FdKind::Other,
            FileType::RegularFile => return Err(unpollable("a regular file")),
            FileType::Directory => return Err(unpollable("a directory")),
            FileType::BlockDevice => return Err(unpollable("a block device")),
            FileType::Socket => FdKind::Socket,
            FileType::Fifo => FdKind::Pipe,
            _ => FdKind::Other,
        };
        let flags = fs::fcntl_getfl(fd).map_err(failed("fcntl"))?;
        Ok(Self {
            fd,
            stat,
            flags,
            kind,
        })
    }

    fn is_standard_stream(&self) -> bool {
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

    fn never_blocks(&self) -> bool {
        self.kind == FdKind::Socket
            || self.flags.contains(OFlags::NONBLOCK)
            || self.is_null_device()
    }

    fn take_over(&self) -> Result<()> {
        if !self.never_blocks() {
            fs::fcntl_setfl(self.fd, self.flags | OFlags::NONBLOCK).map_err(failed("fcntl"))?;
        }
        rustix::io::fcntl_setfd(self.fd, rustix::io::FdFlags::CLOEXEC).map_err(failed("fcntl"))
    }

    /// A non-blocking description of the same file, unless opening it would make another file.
    fn reopen(&self) -> Result<Option<OwnedFd>> {
        let is_terminal = self.fd.is_terminal() && fs::major(self.stat.st_rdev) != TERMINAL_ALIASES;
        if self.kind != FdKind::Pipe && !is_terminal {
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
