//! `Chan`: the handle that serves both ends of a channel.

use std::sync::Arc;

use super::channel::Channel;
use super::future::SendFuture;
use super::receiver::impl_receiving_handle;
use super::state::Side;
use super::{Receiver, SendError, TrySendError};
use crate::runtime::WaitReason;

/// A channel, as in Go: any number of goroutines and threads send and receive through its clones.
///
/// Values arrive in the order in which they were sent, and waiters are served in the order in which
/// they came, except that a goroutine whose worker is stuck is passed over. Only
/// [`close`](Self::close) ends a channel. Dropping handles does not, unless they came from
/// [`channel`](super::channel()). Handles are equal when they belong to the same channel.
///
/// ```
/// use gonet::{go, sync::Chan};
///
/// let squares = Chan::new(0);
/// go!([squares] {
///     for n in 1..=3 {
///         squares.send(n * n).unwrap();
///     }
///     squares.close();
/// });
/// assert_eq!(squares.iter().collect::<Vec<_>>(), [1, 4, 9]);
/// ```
#[doc(alias = "chan", alias = "channel")]
pub struct Chan<T> {
    pub(super) channel: Arc<Channel<T>>,
}

impl<T: Send> Chan<T> {
    /// A channel that buffers up to `capacity` values. With 0, a send waits for its receiver.
    ///
    /// At most 4 KiB of the buffer is allocated at first, and the rest as it fills.
    #[doc(alias = "make")]
    #[must_use]
    pub fn new(capacity: usize) -> Self {
        Self {
            channel: Channel::new(capacity),
        }
    }

    /// Waits until a receiver or the buffer has taken `value`.
    ///
    /// # Errors
    ///
    /// If the channel is closed first. The error holds the value.
    #[inline(always)]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let mut slot = Some(value);
        self.channel
            .exchange(Side::Send, &mut slot, WaitReason::ChanSend);
        SendError::if_left(slot)
    }

    /// Sends `value` if that needs no wait.
    ///
    /// # Errors
    ///
    /// If the channel is full or closed. The error holds the value.
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let mut slot = Some(value);
        let done = self.channel.try_exchange(Side::Send, &mut slot);
        match slot {
            None => Ok(()),
            Some(value) if done => Err(TrySendError::Closed(value)),
            Some(value) => Err(TrySendError::Full(value)),
        }
    }

    /// Like [`send`](Self::send), for async code on any executor.
    ///
    /// Dropping the future before it is ready drops the value, and the next sender gets its place.
    /// On a buffered channel the value has then not been sent. On an unbuffered one, a receiver may
    /// have taken it since the last poll.
    ///
    /// # Errors
    ///
    /// If the channel is closed first. The error holds the value.
    pub fn send_async(&self, value: T) -> impl Future<Output = Result<(), SendError<T>>> {
        SendFuture::new(&self.channel, value)
    }

    /// Closes the channel, and returns `false` if it was closed already.
    ///
    /// Sends fail from now on, those that are waiting included. Receivers get what is buffered and
    /// then `None`. It neither waits nor yields, so it suits a destructor.
    pub fn close(&self) -> bool {
        self.channel.update(|state, wakeups| state.close(wakeups))
    }

    /// A handle that can only receive: Go's `<-chan T`.
    #[must_use]
    pub fn receiver(&self) -> Receiver<T> {
        self.clone().into()
    }
}

impl_receiving_handle!(Chan);

impl<T> Clone for Chan<T> {
    fn clone(&self) -> Self {
        Self {
            channel: Arc::clone(&self.channel),
        }
    }
}
