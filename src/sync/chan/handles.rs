//! The handles of a channel, which are [`Chan`], [`Receiver`] and [`Sender`], and their errors.

use std::iter::FusedIterator;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use scopeguard::ScopeGuard;

use super::Ticks;
use super::channel::{Channel, Side};
use super::future::{RecvFuture, SendFuture};
use super::select::{SendEnd, send_result};
use crate::runtime::sim::{self, Origin, SwitchPoint};
use crate::runtime::{WaitReason, maybe_yield};
use crate::select;

/// A channel, as in Go: any number of goroutines and threads send and receive through its clones.
///
/// Values arrive in the order in which they were sent, and waiters are served in the order in which
/// they came, except that a goroutine whose worker is stalled is passed over. Only
/// [`close`](Self::close) ends a channel. Dropping handles does not, unless they came from
/// [`channel`](channel()). Handles are equal when they belong to the same channel.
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
            channel: Channel::new(capacity, Origin::here()),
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
        send_result(slot)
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
        sim::switch_point(SwitchPoint::Close);
        let was_open = self.close_without_switching();
        sim::switch_point(SwitchPoint::Close);
        was_open
    }

    /// Like [`close`](Self::close), where not even a simulation may run another goroutine.
    pub(crate) fn close_without_switching(&self) -> bool {
        self.channel.update(|state, wakeups| state.close(wakeups))
    }

    /// A handle that can only receive: Go's `<-chan T`.
    #[must_use]
    pub fn receiver(&self) -> Receiver<T> {
        self.clone().into()
    }
}

impl<T> Clone for Chan<T> {
    fn clone(&self) -> Self {
        Self {
            channel: Arc::clone(&self.channel),
        }
    }
}

/// A handle that can only receive from its channel: Go's `<-chan T`.
///
/// It comes from [`Chan::receiver`], [`channel`](channel()), a timer or a context.
/// Clones share the values between them.
pub struct Receiver<T> {
    pub(super) channel: Arc<Channel<T>>,
    /// What will close the channel, and so must live for as long as anyone can see that.
    closer: Option<Arc<dyn Send + Sync>>,
    /// Whether nothing can ever send or close. A select then leaves the channel alone.
    pub(super) is_nil: bool,
}

impl<T> Receiver<T> {
    pub(super) fn new(channel: Arc<Channel<T>>) -> Self {
        Self {
            channel,
            closer: None,
            is_nil: false,
        }
    }

    /// A receiver that, like its clones, keeps `closer` alive.
    pub(crate) fn closed_by(chan: &Chan<T>, closer: Arc<dyn Send + Sync>) -> Self {
        Self {
            closer: Some(closer),
            ..Self::new(Arc::clone(&chan.channel))
        }
    }

    /// Panics if the channel has crossed into or out of a simulation.
    #[inline]
    pub(crate) fn check_origin(&self) {
        self.channel.state.lock().check_origin();
    }

    /// A receiver that is never ready, and that any number of selects share without contending.
    pub(crate) fn nil() -> Self
    where
        T: Send,
    {
        Self {
            is_nil: true,
            ..Self::new(Channel::new(0, Origin::ANYWHERE))
        }
    }
}

impl Receiver<()> {
    /// Waits for the close of a channel that nothing is sent on. `reason` is what a dump shows.
    pub(crate) fn wait_for_close(&self, reason: WaitReason) {
        self.channel.exchange(Side::Recv, &mut None, reason);
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self {
            channel: Arc::clone(&self.channel),
            closer: self.closer.clone(),
            is_nil: self.is_nil,
        }
    }
}

impl<T> From<Chan<T>> for Receiver<T> {
    fn from(chan: Chan<T>) -> Self {
        Self::new(chan.channel)
    }
}

impl<T> Channel<T> {
    #[inline(always)]
    fn recv(&self) -> Option<T> {
        let mut slot = None;
        self.exchange(Side::Recv, &mut slot, WaitReason::ChanRecv);
        slot
    }
}

/// Gives a handle with a `channel` field what [`Chan`] and [`Receiver`] have in common.
macro_rules! impl_receiving_handle {
    ($handle:ident) => {
        impl<T: Send> $handle<T> {
            /// Waits for a value. `None` means that the channel is closed and drained.
            #[inline(always)]
            pub fn recv(&self) -> Option<T> {
                self.channel.recv()
            }

            /// Receives a value if that needs no wait.
            ///
            /// # Errors
            ///
            /// If the channel is empty, or closed and drained.
            pub fn try_recv(&self) -> Result<T, TryRecvError> {
                let mut slot = None;
                if !self.channel.try_exchange(Side::Recv, &mut slot) {
                    return Err(TryRecvError::Empty);
                }
                slot.ok_or(TryRecvError::Closed)
            }

            /// Waits for a value, but no longer than `timeout`.
            ///
            /// # Errors
            ///
            /// If no value comes in time, or the channel is closed and drained.
            pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
                let (channel, mut slot) = (&self.channel, None);
                channel.state.lock().check_origin();
                // A value that is there already wins over a timeout of zero, and needs no timer.
                if channel.update(|state, wakeups| state.attempt(Side::Recv, &mut slot, wakeups)) {
                    maybe_yield();
                    return slot.ok_or(RecvTimeoutError::Closed);
                }
                let timer = Receiver::scheduled(Ticks::once(timeout));
                select! {
                    recv(self) -> value => value.ok_or(RecvTimeoutError::Closed),
                    recv(timer) => Err(RecvTimeoutError::Timeout),
                }
            }

            /// Like [`recv`](Self::recv), for async code on any executor.
            ///
            /// The future takes a value only in the poll that returns it, so dropping it loses
            /// none. For the same reason it does not count as a waiting receiver: on an unbuffered
            /// channel, `try_send` fails although the future is pending. A goroutine or thread
            /// that waits to receive is served before a future.
            pub fn recv_async(&self) -> impl Future<Output = Option<T>> {
                RecvFuture::new(self)
            }

            /// Receives until the channel is closed and drained: Go's `for v := range ch`.
            pub fn iter(&self) -> Iter<'_, T> {
                Iter(&self.channel)
            }

            /// How many values are in the buffer.
            #[must_use]
            pub fn len(&self) -> usize {
                self.channel.state.with(|state| state.buffer.len())
            }

            /// Whether the buffer is empty, as that of an unbuffered channel always is.
            #[must_use]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many values the buffer can hold.
            #[doc(alias = "capacity")]
            #[must_use]
            pub fn cap(&self) -> usize {
                self.channel.state.with(|state| state.capacity)
            }
        }

        impl<'a, T: Send> IntoIterator for &'a $handle<T> {
            type Item = T;
            type IntoIter = Iter<'a, T>;

            fn into_iter(self) -> Self::IntoIter {
                self.iter()
            }
        }

        impl<T: Send> IntoIterator for $handle<T> {
            type Item = T;
            type IntoIter = IntoIter<T>;

            fn into_iter(self) -> Self::IntoIter {
                IntoIter(self.into())
            }
        }

        impl<T> PartialEq for $handle<T> {
            fn eq(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.channel, &other.channel)
            }
        }

        impl<T> Eq for $handle<T> {}

        impl<T> std::hash::Hash for $handle<T> {
            fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
                Arc::as_ptr(&self.channel).hash(hasher);
            }
        }

        impl<T> fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($handle))
                    .field(&self.channel)
                    .finish()
            }
        }

        // No user code runs while a channel is being changed, so no panic leaves it half changed.
        impl<T> std::panic::UnwindSafe for $handle<T> {}
        impl<T> std::panic::RefUnwindSafe for $handle<T> {}
    };
}

impl_receiving_handle!(Chan);
impl_receiving_handle!(Receiver);

/// Receives from a borrowed channel until it is closed and drained.
#[derive(Debug)]
#[must_use = "an iterator receives nothing until it is consumed"]
pub struct Iter<'a, T>(&'a Channel<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.0.recv()
    }
}

impl<T> FusedIterator for Iter<'_, T> {}

/// Receives from a channel until it is closed and drained.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.0.channel.recv()
    }
}

impl<T> FusedIterator for IntoIter<T> {}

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
    let discards = scopeguard::guard(chan.clone(), |chan| {
        chan.close();
        // A queued request may hold the `Sender` for its reply, whose receiver waits for that drop.
        drop(
            chan.channel
                .state
                .with(|state| mem::take(&mut state.buffer)),
        );
    });
    let receiver = Receiver::closed_by(&chan, Arc::new(discards));
    let closes: CloseOnDrop<T> = scopeguard::guard(chan, |chan| _ = chan.close());
    (Sender(Arc::new(closes)), receiver)
}

type CloseOnDrop<T> = ScopeGuard<Chan<T>, fn(Chan<T>)>;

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
        self.0.send(value)
    }

    /// As [`Chan::try_send`].
    ///
    /// # Errors
    ///
    /// If the channel is full or closed. The error holds the value.
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.0.try_send(value)
    }

    /// As [`Chan::send_async`].
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub fn send_async(&self, value: T) -> impl Future<Output = Result<(), SendError<T>>> {
        self.0.send_async(value)
    }

    /// Closes the channel now, for every clone, as [`Chan::close`] does.
    pub fn close(&self) -> bool {
        self.0.close()
    }
}

impl<T: Send> SendEnd for Sender<T> {
    type Item = T;

    fn channel(&self) -> Option<&Channel<T>> {
        Some(&self.0.channel)
    }
}

impl<T: Send> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.0.channel).finish()
    }
}

/// A send found the channel closed, where Go would panic. It holds the value that was not sent.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("send on closed channel")]
pub struct SendError<T>(pub T);

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SendError(..)")
    }
}

/// Why [`Chan::try_send`](Chan::try_send) gave its value back.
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

/// Why [`Chan::try_recv`](Chan::try_recv) has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TryRecvError {
    /// Nothing is buffered, and no sender is waiting.
    #[error("receive on empty channel")]
    Empty,
    /// The channel is closed and drained.
    #[error("receive on closed channel")]
    Closed,
}

/// Why [`Chan::recv_timeout`](Chan::recv_timeout) has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecvTimeoutError {
    /// No value came in time.
    #[error("receive timed out")]
    Timeout,
    /// The channel is closed and drained.
    #[error("receive on closed channel")]
    Closed,
}
