//! `Link`: the transport, as one call on a stream uses it.
//!
//! Every step of a stream can be resumed after a timeout. So a poll runs the same code as a blocking
//! call, over a link that times out wherever the transport is not ready.

use std::cell::Cell;
use std::io::IoSlice;
use std::task::Poll;

use super::shared::is_resumable;
use crate::net::{Conn, DynConn, Error, Result};
use crate::runtime::netpoll::Watcher;

pub(super) struct Link<'a> {
    transport: &'a DynConn,
    watcher: Option<Watcher<'a>>,
    was_pending: Cell<bool>,
}

impl<'a> Link<'a> {
    pub(super) fn blocking(transport: &'a DynConn) -> Self {
        Self {
            transport,
            watcher: None,
            was_pending: Cell::new(false),
        }
    }

    /// Runs `step` over a link that never waits. `transport` must be one that can be polled.
    pub(super) fn poll<T>(
        transport: &'a DynConn,
        watcher: Watcher<'a>,
        step: impl FnOnce(&Self) -> Result<T>,
    ) -> Poll<Result<T>> {
        let link = Self {
            watcher: Some(watcher),
            ..Self::blocking(transport)
        };
        match step(&link) {
            Err(error) if link.was_pending.get() && is_resumable(&error) => Poll::Pending,
            result => Poll::Ready(result),
        }
    }

    pub(super) fn read(&self, buf: &mut [u8]) -> Result<usize> {
        match self.watcher {
            None => self.transport.read(buf),
            Some(watcher) => self.now(self.transport.__polled().reader().poll_read(watcher, buf)),
        }
    }

    /// Writes all of `buf`, or fails and says how far it got.
    pub(super) fn write(&self, buf: &[u8]) -> Result<usize> {
        let Some(watcher) = self.watcher else {
            return self.transport.write(buf);
        };
        let (writer, mut written) = (self.transport.__polled().writer(), 0);
        while written < buf.len() {
            let count = self.now(writer.poll_write(watcher, &[IoSlice::new(&buf[written..])]));
            written += count.map_err(|error| error.with_bytes_transferred(written))?;
        }
        Ok(written)
    }

    fn now<T>(&self, polled: Poll<Result<T>>) -> Result<T> {
        match polled {
            Poll::Ready(result) => result,
            Poll::Pending => {
                self.was_pending.set(true);
                Err(Error::timeout())
            }
        }
    }
}
