//! Tokio's I/O traits for [`AsyncConn`].

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::AsyncConn;
use crate::net::Cause;

/// Needs the `tokio` feature.
impl AsyncRead for AsyncConn {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Spare capacity has to be zeroed for each read, and may be far more than one can fill.
        const MAX_ZEROED: usize = 64 << 10;

        let zeroed = buf.initialized().len() - buf.filled().len();
        let room = buf.initialize_unfilled_to(buf.remaining().min(zeroed.max(MAX_ZEROED)));
        let count = ready!(AsyncConn::poll_read(self.get_mut(), cx, room))?;
        buf.advance(count);
        Poll::Ready(Ok(()))
    }
}

/// Needs the `tokio` feature. Shutting down a conn that has no half-close only flushes it.
impl AsyncWrite for AsyncConn {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        AsyncConn::poll_write(self.get_mut(), cx, buf).map_err(Into::into)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        AsyncConn::poll_write_vectored(self.get_mut(), cx, bufs).map_err(Into::into)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncConn::poll_flush(self.get_mut(), cx).map_err(Into::into)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(match ready!(self.get_mut().poll_close_write(cx)) {
            Err(error) if !matches!(error.cause(), Cause::Unsupported) => Err(error.into()),
            _ => Ok(()),
        })
    }
}
