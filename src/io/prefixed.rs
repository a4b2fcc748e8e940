//! A conn with bytes put back in front of its stream.

use std::collections::VecDeque;
use std::io::Read;
use std::task::Poll;
use std::time::Instant;

use crate::context::Context;
use crate::net::traits::polled::{PollRead, Polled};
use crate::net::{Conn, Deadline, Liveness, Result};
use crate::runtime::maybe_yield;
use crate::runtime::netpoll::{WatchId, Watcher};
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

    /// `None` once the prefix has been used up. `check` can fail the read before it takes anything.
    fn read_prefix(
        &self,
        buf: &mut [u8],
        check: impl FnOnce() -> Result<()>,
    ) -> Option<Result<usize>> {
        let mut prefix = self.prefix.lock();
        (!prefix.is_empty()).then(|| {
            self.read_deadline.check().and_then(|()| check())?;
            let count = prefix.read(buf)?;
            if prefix.is_empty() {
                prefix.shrink_to_fit();
            }
            Ok(count)
        })
    }
}

impl<C: Conn> Conn for Prefixed<C> {
    crate::embed!(Conn from self.inner, except read, close, liveness, set_read_deadline, __polled);

    fn read(&self, buf: &mut [u8]) -> Result<usize> {
        let check_context = || {
            Context::current()
                .err()
                .map_or(Ok(()), |error| Err(error.into()))
        };
        let from_prefix = self.read_prefix(buf, check_context);
        let Some(result) = from_prefix else {
            return self.inner.read(buf);
        };
        maybe_yield();
        result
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

    fn __polled(&self) -> Polled<'_> {
        let inner = self.inner.__polled();
        Polled {
            read: inner.read.and(Some(self)),
            write: inner.write,
            original: None,
        }
    }
}

impl<C: Conn> PollRead for Prefixed<C> {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        match self.read_prefix(buf, || Ok(())) {
            Some(read) => Poll::Ready(read),
            None => self.inner.__polled().reader().poll_read(watcher, buf),
        }
    }

    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()> {
        if !self.prefix.lock().is_empty() {
            return Poll::Ready(());
        }
        self.inner.__polled().reader().poll_readable(watcher)
    }

    fn unwatch_read(&self, id: WatchId) {
        self.inner.__polled().reader().unwatch_read(id);
    }
}
