//! What every kind of copy shares: its count, its limit, and the path through a buffer.

use std::io::{self, ErrorKind};

use crate::net::{Cause, Conn, Error, Result};
use crate::runtime::maybe_yield;

/// It holds the longest UDP datagram.
pub(super) const BUFFER_SIZE: usize = 64 << 10;

/// How far a copy has got.
pub(super) struct Progress {
    written: u64,
    /// `None` copies to the end.
    wanted: Option<u64>,
}

impl Progress {
    /// Runs `copy`, which stops at the source's end or when nothing is left, and counts for it.
    pub(super) fn track(
        wanted: Option<u64>,
        copy: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<u64> {
        let mut progress = Self { written: 0, wanted };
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
    }

    /// Writes `bytes`, and leaves in the error those that did not go.
    pub(super) fn write(&mut self, dst: &dyn Conn, bytes: &[u8]) -> Result<()> {
        let (count, error) = match dst.write(bytes) {
            Ok(count) if count >= bytes.len() => {
                self.add(bytes.len());
                return Ok(());
            }
            Ok(count) => (count, short_write()),
            Err(error) => (error.bytes_transferred().min(bytes.len()), error),
        };
        self.add(count);
        Err(error.with_unwritten(bytes[count..].to_vec()))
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

fn short_write() -> Error {
    io::Error::new(ErrorKind::WriteZero, "short write").into()
}
