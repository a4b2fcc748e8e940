//! `Chan`: the handle that serves both ends of a channel.

use std::sync::Arc;

use super::receiver::impl_receiving_handle;
use super::state::{Channel, Side};
use super::{Receiver, SendError, TrySendError};

/// A channel, as in Go: any number of goroutines and threads send and receive through its clones.
///
/// Values arrive in the order in which they were sent, and waiters are served in the order in which
/// they came. Only [`close`](Self::close) ends a channel; dropping handles does not. Handles are
/// equal when they belong to the same channel.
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
            channel: Arc::new(Channel::new(capacity, None)),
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
        self.channel.exchange(Side::Send, &mut slot);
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

    /// Closes the channel, and returns `false` if it was closed already.
    ///
    /// Sends fail from now on, those that are waiting included. Receivers get what is buffered and
    /// then `None`. It neither waits nor yields, so it suits a destructor.
    pub fn close(&self) -> bool {
        let waiters = self.channel.0.with(|state| state.close());
        waiters.iter().flatten().for_each(|waiter| waiter.unpark());
        waiters.is_some()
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
