//! What every kind of copy shares: its count, its limit, and the path through a buffer.

use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::net::{Cause, Conn, Error, Result};
use crate::runtime::maybe_yield;
use crate::sync::Mutex;

/// It holds the longest UDP datagram.
pub(super) const BUFFER_SIZE: usize = 64 << 10;

/// What other goroutines can see of a copy while it runs.
#[derive(Default)]
pub(super) struct Meter {
    written: AtomicU64,
    /// Held across each write, until its error has been stored.
    writing: Mutex<()>,
    write_error: OnceLock<Error>,
}

impl Meter {
    pub(super) fn written(&self) -> u64 {
        self.written.load(SeqCst)
    }

    pub(super) fn write_error(&self) -> Option<&Error> {
        self.write_error.get()
    }

    /// Waits for a write that is under way, since that may be about to fail.
    pub(super) fn write_error_when_idle(&self) -> Option<&Error> {
        drop(self.writing.lock());
        self.write_error()
    }
}

/// How far a copy has got.
pub(super) struct Progress<'a> {
    written: u64,
    /// `None` copies to the end.
    wanted: Option<u64>,
    meter: Option<&'a Meter>,
}

impl<'a> Progress<'a> {
    /// Runs `copy` to the source's end, and counts for it in `meter`.
    pub(super) fn metered(
        meter: &'a Meter,
        copy: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        copy(&mut Self {
            written: 0,
            wanted: None,
            meter: Some(meter),
        })
    }

    /// Runs `copy`, which stops at the source's end or when nothing is left, and counts for it.
    pub(super) fn track(
        wanted: Option<u64>,
        copy: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<u64> {
        let mut progress = Self {
            written: 0,
            wanted,
            meter: None,
        };
        let result = copy(&mut progress);
        let Self { written, .. } = progress;
        let error = match result {
            Ok(()) if wanted.is_none_or(|wanted| wanted == written) => return Ok(written),
            Ok(()) => Cause::UnexpectedEof.into(),
            Err(error) => error,
        };
        Err(error.with_bytes_transferred(saturate(written)))
    }

    pub(super) fn left(&self) -> usize {
        saturate(self.wanted.map_or(u64::MAX, |wanted| wanted - self.written))
    }

    pub(super) fn add(&mut self, count: usize) {
        self.written += count as u64;
        if let Some(meter) = self.meter {
            meter.written.store(self.written, SeqCst);
        }
    }

    /// Runs `write`, which writes to the destination, so that the meter sees it.
    pub(super) fn writing<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(meter) = self.meter else {
            return write(self);
        };
        let _writing = meter.writing.lock();
        write(self).inspect_err(|error| drop(meter.write_error.set(error.clone())))
    }

    /// Writes `bytes`, and leaves in the error those that did not go.
    pub(super) fn write(&mut self, dst: &dyn Conn, bytes: &[u8]) -> Result<()> {
        self.writing(|progress| {
            let (count, error) = match dst.write(bytes) {
                Ok(count) if count >= bytes.len() => {
                    progress.add(bytes.len());
                    return Ok(());
                }
                Ok(count) => (count, short_write()),
                Err(error) => (error.bytes_transferred().min(bytes.len()), error),
            };
            progress.add(count);
            Err(error.with_unwritten(bytes[count..].to_vec()))
        })
    }

    /// Copies through a buffer, which is on the heap because a stack keeps the pages it touches.
    pub(super) fn pump(
        &mut self,
        dst: &dyn Conn,
        mut read: impl FnMut(&mut [u8]) -> Result<usize>,
    ) -> Result<()> {
        let mut buf = vec![0; self.left().min(BUFFER_SIZE)];
        while self.left() > 0 {
            let room = self.left().min(buf.len());
            match read(&mut buf[..room])? {
                0 => break,
                count => self.write(dst, &buf[..count])?,
            }
            // A conn of the user's may never wait or yield.
            maybe_yield();
        }
        Ok(())
    }
}

pub(super) fn saturate(count: u64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

pub(super) fn short_write() -> Error {
    io::Error::new(ErrorKind::WriteZero, "short write").into()
}
