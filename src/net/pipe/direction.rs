//! What the pipes share: a direction's deadline and lock, and their addresses.

use std::io;

use crate::context::Context;
use crate::net::{Addr, Deadline, Error, Result};
use crate::runtime::{interrupted, maybe_yield};
use crate::select;
use crate::sync::{Chan, Mutex};

pub(super) const NETWORK: &str = "pipe";

pub(super) fn pipe_addr(address: impl Into<String>) -> Addr {
    Addr::Custom {
        network: NETWORK.to_owned(),
        address: address.into(),
    }
}

/// What the peer of an aborted end reads.
pub(super) fn reset() -> Error {
    io::Error::from_raw_os_error(libc::ECONNRESET).into()
}

pub(super) fn check_context() -> Result<()> {
    interrupted().map_or(Ok(()), |why| Err(Error::interrupted(why)))
}

/// The reading or the writing of one end.
pub(super) struct Direction {
    pub(super) deadline: Deadline,
    lock: Mutex<()>,
}

impl Direction {
    pub(super) fn new() -> Self {
        Self {
            deadline: Deadline::new(),
            lock: Mutex::new(()),
        }
    }

    /// Fails if the deadline has passed or the caller's context has ended.
    pub(super) fn check(&self) -> Result<()> {
        self.deadline.check()?;
        check_context()
    }

    /// Runs `call` when no other does. That one is bound by the same deadline and the same close,
    /// so neither is watched here.
    pub(super) fn exclusively(&self, call: impl FnOnce() -> Result<usize>) -> Result<usize> {
        // A free lock is taken even under an ended context, so that `call` can rank a close above it.
        let locked = self.lock.lock_unless(interrupted);
        let result = match locked {
            Ok(_alone) => call(),
            Err(interrupt) => Err(Error::interrupted(interrupt)),
        };
        maybe_yield();
        result
    }

    /// Writes all of `buf` under the lock, by calling `send` with the rest at least once.
    pub(super) fn write_all(
        &self,
        buf: &[u8],
        send: impl Fn(&[u8]) -> Result<usize>,
    ) -> Result<usize> {
        self.exclusively(|| {
            let mut written = 0;
            loop {
                let sent = send(&buf[written..]);
                written += sent.map_err(|error| error.with_bytes_transferred(written))?;
                if written == buf.len() {
                    return Ok(written);
                }
                maybe_yield();
            }
        })
    }

    /// Waits for `event`, the deadline or the end of the caller's context.
    pub(super) fn wait(&self, event: &Chan<()>) {
        let ctx = Context::current();
        select! {
            recv(event) => {}
            recv(self.deadline.chan()) => {}
            recv(ctx.done()) => {}
        }
    }
}
