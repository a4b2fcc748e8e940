//! What hyper reads and writes, with the counts that the client needs.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};

use crate::http::wire::Wire;
use crate::net::{self, DynConn};

/// Only the conn's current user touches this. It is shared because hyper owns what it is given.
pub(super) struct Link {
    wire: Wire,
    /// The wire's conn.
    pub(super) conn: DynConn,
    /// How many more bytes may be read. hyper skips any number of 1xx responses, so the limit on a
    /// head is enforced here, where it covers them too.
    allowance: AtomicUsize,
    has_sent: AtomicBool,
    is_broken: AtomicBool,
}

impl Link {
    pub(super) fn new(conn: DynConn) -> Self {
        let wire = Wire::new(conn);
        Self {
            conn: wire.conn(),
            wire,
            allowance: usize::MAX.into(),
            has_sent: false.into(),
            is_broken: false.into(),
        }
    }

    pub(super) fn allowance(&self) -> usize {
        self.allowance.load(SeqCst)
    }

    /// Reads beyond the allowance stay pending, and raising it wakes nobody.
    pub(super) fn allow(&self, bytes: usize) {
        self.allowance.store(bytes, SeqCst);
    }

    /// Whether anything has been written since the last call.
    pub(super) fn take_has_sent(&self) -> bool {
        self.has_sent.swap(false, SeqCst)
    }

    /// Whether some of what hyper has written is still to go out, or never will.
    pub(super) fn has_unsent(&self) -> bool {
        self.is_broken.load(SeqCst) || self.wire.is_blocked()
    }

    /// A server may send its response and close without reading the whole request. The failure of
    /// the write is held back so that this response is read. If there is none, the read fails.
    fn hold_back<T>(&self, written: Poll<net::Result<T>>) -> Poll<io::Result<T>> {
        match written {
            Poll::Ready(Err(error))
                if matches!(
                    error.kind(),
                    ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                ) =>
            {
                self.is_broken.store(true, SeqCst);
                Poll::Pending
            }
            written => written.map_err(Into::into),
        }
    }
}

pub(super) struct Io(pub(super) Arc<Link>);

impl Read for Io {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let (link, allowance) = (&self.0, self.0.allowance());
        if allowance == 0 {
            return Poll::Pending;
        }
        let read = link
            .wire
            .poll_read(cx, buf.remaining().min(allowance), |bytes| {
                link.allow(allowance.saturating_sub(bytes.len()));
                buf.put_slice(bytes);
            });
        read.map_err(Into::into)
    }
}

impl Write for Io {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = self.0.wire.poll_write(cx, buf);
        if matches!(written, Poll::Ready(Ok(_))) {
            self.0.has_sent.store(true, SeqCst);
        }
        self.0.hold_back(written)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.hold_back(self.0.wire.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
