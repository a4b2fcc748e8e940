//! The receiving half of a channel's interface, and the handle that has nothing else.

use std::iter::FusedIterator;
use std::sync::Arc;
use std::time::Duration;

use super::channel::Channel;
use super::state::Side;
use super::{Chan, RecvTimeoutError, Ticks, TryRecvError};
use crate::runtime::{WaitReason, maybe_yield};
use crate::select;

/// A handle that can only receive from its channel: Go's `<-chan T`.
///
/// It comes from [`Chan::receiver`], [`channel`](super::channel()), a timer or a context.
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
            ..Self::new(Channel::nil())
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
    pub(super) fn recv(&self) -> Option<T> {
        let mut slot = None;
        self.exchange(Side::Recv, &mut slot, WaitReason::ChanRecv);
        slot
    }

    pub(super) fn try_recv(&self) -> Result<T, TryRecvError> {
        let mut slot = None;
        if self.try_exchange(Side::Recv, &mut slot) {
            slot.ok_or(TryRecvError::Closed)
        } else {
            Err(TryRecvError::Empty)
        }
    }

    pub(super) fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.state.lock().check_origin();
        // A value that is there already wins over a timeout of zero, and needs no timer.
        let mut slot = None;
        if self.update(|state, wakeups| state.attempt(Side::Recv, &mut slot, wakeups)) {
            maybe_yield();
            return slot.ok_or(RecvTimeoutError::Closed);
        }
        select! {
            recv(self) -> value => value.ok_or(RecvTimeoutError::Closed),
            recv(Receiver::scheduled(Ticks::once(timeout))) => Err(RecvTimeoutError::Timeout),
        }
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
            pub fn try_recv(&self) -> Result<T, super::TryRecvError> {
                self.channel.try_recv()
            }

            /// Waits for a value, but no longer than `timeout`.
            ///
            /// # Errors
            ///
            /// If no value comes in time, or the channel is closed and drained.
            pub fn recv_timeout(
                &self,
                timeout: std::time::Duration,
            ) -> Result<T, super::RecvTimeoutError> {
                self.channel.recv_timeout(timeout)
            }

            /// Like [`recv`](Self::recv), for async code on any executor.
            ///
            /// The future takes a value only in the poll that returns it, so dropping it loses
            /// none. For the same reason it does not count as a waiting receiver: on an unbuffered
            /// channel, `try_send` fails although the future is pending. A goroutine or thread
            /// that waits to receive is served before a future.
            pub fn recv_async(&self) -> impl Future<Output = Option<T>> {
                super::future::RecvFuture::new(&*self.channel)
            }

            /// Receives until the channel is closed and drained: Go's `for v := range ch`.
            pub fn iter(&self) -> super::Iter<'_, T> {
                super::Iter(&self.channel)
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
            type IntoIter = super::Iter<'a, T>;

            fn into_iter(self) -> Self::IntoIter {
                self.iter()
            }
        }

        impl<T: Send> IntoIterator for $handle<T> {
            type Item = T;
            type IntoIter = super::IntoIter<T>;

            fn into_iter(self) -> Self::IntoIter {
                super::IntoIter(self.into())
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

        impl<T> std::fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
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
pub(super) use impl_receiving_handle;

impl_receiving_handle!(Receiver);

/// Receives from a borrowed channel until it is closed and drained.
#[derive(Debug)]
#[must_use = "an iterator receives nothing until it is consumed"]
pub struct Iter<'a, T>(pub(super) &'a Channel<T>);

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
pub struct IntoIter<T>(pub(super) Receiver<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.0.channel.recv()
    }
}

impl<T> FusedIterator for IntoIter<T> {}
