//! The ways in which a channel operation fails.

use std::fmt;

/// A send found the channel closed, where Go would panic. It holds the value that was not sent.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("send on closed channel")]
pub struct SendError<T>(pub T);

impl<T> SendError<T> {
    /// The result of a finished send, which has failed if its value is still there.
    #[inline]
    pub(super) fn if_left(value: Option<T>) -> Result<(), Self> {
        value.map_or(Ok(()), |value| Err(Self(value)))
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SendError(..)")
    }
}

/// Why [`Chan::try_send`](super::Chan::try_send) gave its value back.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TrySendError<T> {
    /// The buffer has no room, and no receiver is waiting.
    #[error("send on full channel")]
    Full(T),
    /// The channel is closed.
    #[error("send on closed channel")]
    Closed(T),
}

impl<T> TrySendError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Full(value) | Self::Closed(value)) = self;
        value
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

/// Why [`Chan::try_recv`](super::Chan::try_recv) has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TryRecvError {
    /// Nothing is buffered, and no sender is waiting.
    #[error("receive on empty channel")]
    Empty,
    /// The channel is closed and drained.
    #[error("receive on closed channel")]
    Closed,
}

/// Why [`Chan::recv_timeout`](super::Chan::recv_timeout) has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecvTimeoutError {
    /// No value came in time.
    #[error("receive timed out")]
    Timeout,
    /// The channel is closed and drained.
    #[error("receive on closed channel")]
    Closed,
}
