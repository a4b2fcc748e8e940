//! Moving bytes to a socket without bringing them into the process: `splice` and `sendfile`.
//!
//! Neither call takes `MSG_DONTWAIT`, so both are made only on sockets that are not
//! [exposed](super::NetFd::expose). Where one cannot be made, or its answer cannot be trusted, the
//! result is `None`, nothing has been consumed, and an ordinary read or write should take over.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};

use super::net_fd::{Intent, NetFd};
use super::sigpipe::without_sigpipe;
use super::sys;
use crate::net::Result;
use crate::runtime;
use crate::runtime::primitives::StaticMutex;

/// The most that one `sendfile` is asked for, so that a deadline is looked at between calls.
const MAX_SENDFILE: usize = 4 << 20;

impl NetFd {
    /// Waits for data, and returns a pipe with from 1 to `limit` bytes of it.
    ///
    /// `splice` stops at urgent data, and then reports the end of the stream or `EAGAIN` although
    /// more is waiting. So the end is left for an ordinary read to find, as is a socket that may
    /// have urgent data.
    pub(crate) fn splice_in(&self, splicer: &Splicer, limit: usize) -> Result<Option<KernelPipe>> {
        self.lock(Intent::Read)?.retry("splice", |socket| {
            let Ok(mut pipe) = splicer.take_pipe() else {
                return Ok(None);
            };
            let filled = self.unless_exposed(|| pipe.fill(socket.as_fd(), limit));
            if pipe.held() > 0 {
                return Ok(Some(pipe));
            }
            splicer.give_back(pipe);
            match filled {
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                    if self.poll.is_unusual() {
                        return Ok(None);
                    }
                    Err(error)
                }
                Some(Err(error)) if !is_unsupported(&error) => Err(error),
                _ => Ok(None),
            }
        })
    }

    /// Writes all that is in `pipe` under one lock. An error or `None` leaves the rest there.
    pub(crate) fn splice_out(&self, pipe: &mut KernelPipe) -> Result<Option<()>> {
        let locked = self.lock(Intent::Write)?;
        while pipe.held() > 0 {
            let poured = locked.retry("splice", |socket| {
                supported(self.unless_exposed(|| pipe.pour(socket.as_fd())))
            });
            if poured?.is_none() {
                return Ok(None);
            }
            runtime::maybe_yield();
        }
        Ok(Some(()))
    }

    /// Waits for room, and sends up to `limit` bytes of `file`. A count of 0 is the file's end.
    pub(crate) fn send_file(&self, file: &File, limit: usize) -> Result<Option<usize>> {
        let len = limit.min(MAX_SENDFILE);
        self.lock(Intent::Write)?.retry("sendfile", |socket| {
            // Whatever the socket's flags, the call waits for the disk.
            runtime::off_worker(|| self.sendfile(socket.as_fd(), file, len))
        })
    }

    /// A future's form of [`send_file`](Self::send_file), whose caller must keep it off a worker if
    /// it may wait for the disk. A count of 0 also means that the call does not suit the file.
    #[cfg(feature = "http")]
    pub(crate) fn poll_send_file(
        &self,
        watcher: runtime::netpoll::Watcher<'_>,
        file: &File,
        len: usize,
    ) -> std::task::Poll<Result<usize>> {
        let sent = self.poll_io(
            runtime::netpoll::Mode::Write,
            watcher,
            "sendfile",
            |socket| self.sendfile(socket.as_fd(), file, len),
        );
        sent.map_ok(|count| count.unwrap_or(0))
    }

    fn sendfile(
        &self,
        socket: BorrowedFd<'_>,
        file: &File,
        len: usize,
    ) -> io::Result<Option<usize>> {
        // With no offset, the file's position advances by exactly what was sent.
        let call = || without_sigpipe(len, || Ok(rustix::fs::sendfile(socket, file, None, len)?));
        supported(self.unless_exposed(call))
    }
}

fn supported<T>(result: Option<io::Result<T>>) -> io::Result<Option<T>> {
    match result {
        Some(Err(error)) if is_unsupported(&error) => Ok(None),
        result => result.transpose(),
    }
}

/// How the kernel, or a sandbox, says that the call does not suit these descriptors.
fn is_unsupported(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EINVAL | libc::ENOSYS | libc::EOPNOTSUPP | libc::EPERM | libc::ESPIPE)
    )
}

/// The most that an unprivileged process may ask for by default.
const PIPE_SIZE: i32 = 1 << 20;
const MAX_SPARES: usize = 16;

/// A pipe is two descriptors, so a copy has one only while bytes are in it. Spares are few, and
/// never more than there are copies in progress, so none is left when the last has ended.
struct SparePipes {
    /// All are empty.
    spares: Vec<KernelPipe>,
    splicers: usize,
}

static POOL: StaticMutex<SparePipes> = StaticMutex::new(SparePipes {
    spares: Vec::new(),
    splicers: 0,
});

/// A copy in progress, which may borrow pipes.
pub(crate) struct Splicer(());

impl Splicer {
    pub(crate) fn new() -> Self {
        POOL.lock().splicers += 1;
        Self(())
    }

    fn take_pipe(&self) -> io::Result<KernelPipe> {
        let spare = POOL.lock().spares.pop();
        spare.map_or_else(KernelPipe::open, Ok)
    }

    /// Keeps the pipe for the next that needs one, unless it has bytes in it.
    pub(crate) fn give_back(&self, pipe: KernelPipe) {
        let mut pool = POOL.lock();
        if pipe.held == 0 && pool.spares.len() < pool.splicers.min(MAX_SPARES) {
            pool.spares.push(pipe);
        }
    }
}

impl Drop for Splicer {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        pool.splicers -= 1;
        let keep = pool.splicers.min(pool.spares.len());
        let surplus = pool.spares.split_off(keep);
        drop(pool);
        drop(surplus);
    }
}

pub(crate) struct KernelPipe {
    reader: PipeReader,
    writer: PipeWriter,
    held: usize,
}

impl KernelPipe {
    fn open() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        sys::try_resize_pipe(writer.as_fd(), PIPE_SIZE);
        Ok(Self {
            reader,
            writer,
            held: 0,
        })
    }

    /// How many bytes are in it.
    pub(crate) fn held(&self) -> usize {
        self.held
    }

    /// Takes up to `limit` bytes into the pipe, which is empty.
    fn fill(&mut self, socket: BorrowedFd<'_>, limit: usize) -> io::Result<()> {
        self.held = sys::splice(socket, self.writer.as_fd(), limit.min(PIPE_SIZE as usize))?;
        Ok(())
    }

    fn pour(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let (pipe, held) = (self.reader.as_fd(), self.held);
        self.held -= without_sigpipe(held, || sys::splice(pipe, socket, held))?;
        Ok(())
    }

    /// The bytes that are in it, for when they cannot be spliced on.
    pub(crate) fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.held];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
