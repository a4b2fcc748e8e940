//! The bytes that a protocol has encoded, until the conn has taken them.

use std::task::{Context, Poll, ready};

use crate::http::wire::Wire;
use crate::net;

#[derive(Default)]
pub(super) struct WriteBuffer {
    /// It is emptied only once all of it has been written.
    pub(super) bytes: Vec<u8>,
    written: usize,
}

impl WriteBuffer {
    /// Writes all of the bytes.
    pub(super) fn poll_flush(
        &mut self,
        wire: &Wire,
        cx: &mut Context<'_>,
    ) -> Poll<net::Result<()>> {
        if self.bytes.is_empty() {
            return Poll::Ready(Ok(()));
        }
        while let rest @ [_, ..] = &self.bytes[self.written..] {
            self.written += ready!(wire.poll_write(cx, rest))?;
        }
        ready!(wire.poll_flush(cx))?;
        self.bytes.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }
}
