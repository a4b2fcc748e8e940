//! Two descriptors as one conn.

use std::io::IoSlice;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use super::FdConn;
use crate::net::traits::polled::{PollWrite, Polled};
use crate::net::{Addr, Conn, DynConn, Result};
use crate::runtime::go_detached;
use crate::runtime::netpoll::{WatchId, Watcher};

impl FdConn {
    /// One conn that reads from `reader` and writes to `writer`, such as a child's standard output
    /// and input. Its `close_write` closes `writer`, and its `close_read` closes `reader`.
    #[must_use]
    pub fn join(reader: Self, writer: Self) -> DynConn {
        DynConn::new(Joined {
            reader,
            writer: Arc::new(writer),
        })
    }
}

struct Joined {
    reader: FdConn,
    writer: Arc<FdConn>,
}

impl Conn for Joined {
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

impl PollWrite for Joined {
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
