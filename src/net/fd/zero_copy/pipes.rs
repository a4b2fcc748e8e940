//! The kernel pipes that spliced bytes pass through, and the spares that copies share.
//!
//! A pipe is two descriptors, so a copy has one only while bytes are in it. Spares are few, and
//! never more than there are copies in progress, so none is left when the last has ended.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};

use crate::net::fd::sys::zero_copy as sys;
use crate::runtime::primitives::StaticMutex;

/// The most that an unprivileged process may ask for by default.
const PIPE_SIZE: i32 = 1 << 20;
const MAX_SPARES: usize = 16;

struct Pool {
    /// All are empty.
    spares: Vec<KernelPipe>,
    splicers: usize,
}

static POOL: StaticMutex<Pool> = StaticMutex::new(Pool {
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

    pub(super) fn take_pipe(&self) -> io::Result<KernelPipe> {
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
    pub(super) fn fill(&mut self, socket: BorrowedFd<'_>, limit: usize) -> io::Result<()> {
        self.held = sys::splice(socket, self.writer.as_fd(), limit.min(PIPE_SIZE as usize))?;
        Ok(())
    }

    pub(super) fn pour(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let (pipe, held) = (self.reader.as_fd(), self.held);
        self.held -= sys::without_sigpipe(held, || sys::splice(pipe, socket, held))?;
        Ok(())
    }

    /// The bytes that are in it, for when they cannot be spliced on.
    pub(crate) fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.held];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
