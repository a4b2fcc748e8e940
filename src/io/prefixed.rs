//! A conn with bytes put back in front of its stream.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Instant;

use crate::context::Context;
use crate::net::{Conn, Deadline, Liveness, Result};
use crate::runtime::maybe_yield;
use crate::runtime::primitives::StaticMutex;

pub(super) struct Prefixed<C> {
    inner: C,
    prefix: StaticMutex<VecDeque<u8>>,
    /// A copy of the inner conn's, which is not asked while the prefix lasts.
    read_deadline: Deadline,
}

impl<C> Prefixed<C> {
    pub(super) fn new(prefix: Vec<u8>, inner: C) -> Self {
        Self {
            inner,
            prefix: StaticMutex::new(prefix.into()),
            read_deadline: Deadline::new(),
        }
    }
}

impl<C: Conn> Conn for Prefixed<C> {
    crate::embed!(Conn from self.inner, except read, close, liveness, set_read_deadline);

    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        maybe_yield();
        let mut prefix = self.prefix.lock();
        if prefix.is_empty() {
            drop(prefix);
            return self.inner.read(buf);
        }
        self.read_deadline.check()?;
        Context::current().err().map_or(Ok(()), Err)?;
        let count = prefix.read(buf)?;
        if prefix.is_empty() {
            prefix.shrink_to_fit();
        }
        Ok(count)
    }

    fn close(&self) -> Result<()> {
        *self.prefix.lock() = VecDeque::new();
        self.inner.close()
    }

    fn liveness(&self) -> Liveness {
        match self.inner.liveness() {
            Liveness::Idle if !self.prefix.lock().is_empty() => Liveness::Readable,
            other => other,
        }
    }

    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.read_deadline.set(t);
        self.inner.set_read_deadline(t)
    }
}
