//! The operations that the arms of a `select!` stand for, and what may name their channels.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::channel::Channel;
use super::node::Node;
use super::state::Side;
use super::{Chan, Receiver, SendError};

/// What a `recv` arm accepts.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot receive from `{Self}`",
    label = "expected a `Chan` or a `Receiver`, or a reference to or an `Option` of one",
    note = "the channel of a timer is `timer.chan()`, that of a context `ctx.done()`, and that of a `WaitGroup` or a `JoinHandle` `finished()`"
)]
pub trait RecvEnd {
    /// The type of the channel's values.
    type Item;

    /// `None` disables the arm.
    fn channel(&self) -> Option<&Channel<Self::Item>>;
}

/// What a `send` arm accepts.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot send on `{Self}`",
    label = "expected a `Chan` or a `Sender`, or a reference to or an `Option` of one"
)]
pub trait SendEnd {
    /// The type of the channel's values.
    type Item;

    /// `None` disables the arm.
    fn chan(&self) -> Option<&Chan<Self::Item>>;
}

impl<T> RecvEnd for Receiver<T> {
    type Item = T;

    fn channel(&self) -> Option<&Channel<T>> {
        (!self.is_nil).then_some(&self.channel)
    }
}

impl<T> RecvEnd for Chan<T> {
    type Item = T;

    fn channel(&self) -> Option<&Channel<T>> {
        Some(&self.channel)
    }
}

impl<T> RecvEnd for Channel<T> {
    type Item = T;

    fn channel(&self) -> Option<&Self> {
        Some(self)
    }
}

impl<T> SendEnd for Chan<T> {
    type Item = T;

    fn chan(&self) -> Option<&Self> {
        Some(self)
    }
}

macro_rules! look_through_wrappers {
    ($end:ident::$method:ident -> $found:ident) => {
        look_through_wrappers!($end::$method -> $found: &C, &mut C, Box<C>, Rc<C>, Arc<C>);

        impl<C: $end> $end for Option<C> {
            type Item = C::Item;

            fn $method(&self) -> Option<&$found<C::Item>> {
                self.as_ref()?.$method()
            }
        }
    };
    ($end:ident::$method:ident -> $found:ident: $($pointer:ty),*) => {$(
        impl<C: $end> $end for $pointer {
            type Item = C::Item;

            fn $method(&self) -> Option<&$found<C::Item>> {
                C::$method(self)
            }
        }
    )*};
}

look_through_wrappers!(RecvEnd::channel -> Channel);
look_through_wrappers!(SendEnd::chan -> Chan);

/// Where an operation writes its result if it is the one chosen.
enum Outcome<'a, T> {
    Received(&'a mut Option<Option<T>>),
    Sent(&'a mut Option<Result<(), SendError<T>>>),
}

/// A send or a receive that a select may carry out.
pub struct Operation<'a, T> {
    /// `None` if the operation is disabled, as it is once it has been carried out.
    pub(super) channel: Option<&'a Channel<T>>,
    /// Full for a send and empty for a receive, until the operation is carried out.
    pub(super) slot: &'a mut Option<T>,
    pub(super) node: Node<T>,
    outcome: Outcome<'a, T>,
}

impl<'a, T> Operation<'a, T> {
    /// A receive, by way of `slot`, which must be empty.
    #[inline]
    pub fn recv(
        channel: Option<&'a Channel<T>>,
        slot: &'a mut Option<T>,
        outcome: &'a mut Option<Option<T>>,
    ) -> Self {
        Self {
            channel: channel.filter(|_| slot.is_none()),
            slot,
            node: Node::new(),
            outcome: Outcome::Received(outcome),
        }
    }

    /// A send of the value in `slot`, which stays there unless the send is chosen.
    #[inline]
    pub fn send(
        chan: Option<&'a Chan<T>>,
        slot: &'a mut Option<T>,
        outcome: &'a mut Option<Result<(), SendError<T>>>,
    ) -> Self {
        Self {
            channel: chan.filter(|_| slot.is_some()).map(|chan| &*chan.channel),
            slot,
            node: Node::new(),
            outcome: Outcome::Sent(outcome),
        }
    }

    #[inline]
    pub(super) fn target(&self) -> (&'a Channel<T>, Side) {
        let side = match self.outcome {
            Outcome::Received(_) => Side::Recv,
            Outcome::Sent(_) => Side::Send,
        };
        let channel = self.channel.expect("a disabled operation makes no arm");
        (channel, side)
    }

    #[inline]
    pub(super) fn write_outcome(&mut self) {
        self.channel = None;
        let value = self.slot.take();
        match &mut self.outcome {
            Outcome::Received(outcome) => **outcome = Some(value),
            Outcome::Sent(outcome) => **outcome = Some(SendError::if_left(value)),
        }
    }
}

impl<T> fmt::Debug for Operation<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").finish_non_exhaustive()
    }
}
