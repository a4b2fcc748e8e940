//! `FdConn`.

use std::fmt;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Instant;

use super::inspect::{Inspected, invalid};
use crate::net::fd::NetFd;
use crate::net::traits::own_methods::impl_with_own_methods;
use crate::net::traits::polled::Polled;
use crate::net::traits::std_io::impl_std_io;
use crate::net::{Addr, Conn, ConversionError, DynConn, Error, Liveness, Result};
use crate::runtime::netpoll::Mode;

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
/// [`duplicate`](Self::duplicate) for one that is shared.
#[doc(alias("os.File", "NewFile", "AsyncFd"))]
pub struct FdConn {
    pub(super) fd: NetFd,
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
            let reopened = file.is_standard_stream().then(|| file.reopen().ok());
            let reopened = reopened.flatten().flatten();
            if reopened.is_none() {
                file.take_over()?;
            }
            Ok((adopt, reopened))
        };
        let name = name_of(fd.as_fd());
        match prepare(fd.as_fd()) {
            Ok((adopt, reopened)) => Ok(Self {
                fd: adopt(reopened.unwrap_or_else(|| fd.into()), name),
            }),
            Err(error) => Err(ConversionError::new(refusal(name, error), fd)),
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
                Ok(None) => return Err(invalid("it is blocking, and others share that flag")),
                Err(error) => return Err(error),
            };
            Ok(adopt(own, name_of(fd)))
        };
        let duplicated = duplicate().map_err(|error| refusal(name_of(fd), error));
        duplicated.map(|fd| Self { fd })
    }

    fn set_deadline_of(&self, modes: &[Mode], t: Option<Instant>) -> Result<()> {
        let result = self.fd.set_deadline(modes, t);
        result.map_err(|error| self.fd.op_error("set", error))
    }
}

fn name_of(fd: BorrowedFd<'_>) -> Addr {
    Addr::Custom {
        network: NETWORK.into(),
        address: format!("fd {}", fd.as_raw_fd()),
    }
}

fn refusal(name: Addr, error: Error) -> Error {
    error.with_op("open", NETWORK, Addr::Nil, name)
}

impl_with_own_methods! {
    impl Conn for FdConn {
        fn read(&self, buf: &mut [u8]) -> Result<usize> {
            self.fd.read(buf).map_err(|error| self.fd.op_error("read", error))
        }

        fn write(&self, buf: &[u8]) -> Result<usize> {
            self.fd.write(buf).map_err(|error| self.fd.op_error("write", error))
        }

        fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
            self.fd.write_vectored(bufs).map_err(|error| self.fd.op_error("writev", error))
        }

        fn close(&self) -> Result<()> {
            self.fd.close().map_err(|error| self.fd.op_error("close", error))
        }

        fn liveness(&self) -> Liveness {
            self.fd.liveness()
        }

        fn local_addr(&self) -> Addr {
            self.fd.local_addr().clone()
        }

        fn remote_addr(&self) -> Addr {
            self.local_addr()
        }

        fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.set_deadline_of(&[Mode::Read, Mode::Write], t)
        }

        fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.set_deadline_of(&[Mode::Read], t)
        }

        fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
            self.set_deadline_of(&[Mode::Write], t)
        }
    }
    trait only {
        fn __polled(&self) -> Polled<'_> {
            Polled::both(&self.fd)
        }
    }
}

impl_std_io!(FdConn, &FdConn);

impl From<FdConn> for DynConn {
    fn from(conn: FdConn) -> Self {
        Self::new(conn)
    }
}

impl AsFd for FdConn {
    /// For an `ioctl` or a terminal's settings. If `O_NONBLOCK` is cleared, calls block the thread.
    /// After a close the number refers to an inert placeholder.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl AsRawFd for FdConn {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for FdConn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FdConn").field(&self.fd).finish()
    }
}
