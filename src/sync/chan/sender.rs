//! [`channel`]: a channel that is closed when either end has no handle left.

use std::sync::Arc;
use std::{fmt, mem};

use super::arm::SendEnd;
use super::{Chan, Receiver, SendError, TrySendError};

/// A channel that closes when its last [`Sender`] or its last [`Receiver`] is dropped.
///
/// A producer that returns early or panics then ends its consumers' loops, and a consumer that does
/// so makes the producers' sends fail. The last receiver also drops the values that are still
/// queued. In all else it is a [`Chan`] of that `capacity`.
///
/// ```
/// use gonet::{go, sync};
///
/// let (results, collected) = sync::channel(0);
/// for n in 1..=3 {
///     go!([results] results.send(n * n));
/// }
/// drop(results);
/// assert_eq!(collected.iter().sum::<u32>(), 14);
/// ```
#[must_use]
pub fn channel<T: Send + 'static>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let chan = Chan::new(capacity);
    let receiver = Receiver::closed_by(&chan, Arc::new(DiscardOnDrop(chan.clone())));
    (Sender(Arc::new(CloseOnDrop(chan))), receiver)
}

struct CloseOnDrop<T: Send>(Chan<T>);

impl<T: Send> Drop for CloseOnDrop<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A queued request may hold the `Sender` for its reply, whose receiver waits until that is dropped.
struct DiscardOnDrop<T: Send>(Chan<T>);

impl<T: Send> Drop for DiscardOnDrop<T> {
    fn drop(&mut self) {
        self.0.close();
        let state = &self.0.channel.state;
        drop(state.with(|state| mem::take(&mut state.buffer)));
    }
}

/// The sending end of a [`channel`]: Go's `chan<- T`. Dropping the last clone closes the channel.
pub struct Sender<T: Send>(Arc<CloseOnDrop<T>>);

impl<T: Send> Sender<T> {
    /// As [`Chan::send`].
    ///
    /// # Errors
    ///
    /// If the channel is closed first, as it is once no receiver is left. The error holds the value.
    #[inline(always)]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.0.0.send(value)
    }

    /// As [`Chan::try_send`].
    ///
    /// # Errors
    ///
    /// If the channel is full or closed. The error holds the value.
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.0.0.try_send(value)
    }

    /// As [`Chan::send_async`].
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub fn send_async(&self, value: T) -> impl Future<Output = Result<(), SendError<T>>> {
        self.0.0.send_async(value)
    }

    /// Closes the channel now, for every clone, as [`Chan::close`] does.
    pub fn close(&self) -> bool {
        self.0.0.close()
    }
}

impl<T: Send> SendEnd for Sender<T> {
    type Item = T;

    fn chan(&self) -> Option<&Chan<T>> {
        Some(&self.0.0)
    }
}

impl<T: Send> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.0.0.channel).finish()
    }
}
