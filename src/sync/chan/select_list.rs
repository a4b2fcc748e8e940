//! [`Select`]: a select whose arms are known only at run time.

use std::fmt;

use super::SendError;
use super::channel::Channel;
use super::select::{Arm, Operation, RecvEnd, SendEnd, select_among};

/// A [`select!`](crate::select) over a list of channels that is known only at run time.
///
/// Each arm has a function that turns its result into the select's, and only the chosen arm's is
/// called. An arm takes whatever an arm of `select!` does, so the channels may differ in type. Of
/// the arms that are ready, one is chosen at random. Unlike `select!`, it allocates for each arm.
///
/// ```
/// use gonet::sync::{Chan, Select};
/// use gonet::time;
/// use std::time::Duration;
///
/// let replicas = Vec::from_iter((0..5).map(|_| Chan::new(1)));
/// replicas[3].send("pong").unwrap();
///
/// let timeout = time::after(Duration::from_secs(30));
/// let mut select = Select::new();
/// for (index, replica) in replicas.iter().enumerate() {
///     select.recv(replica, move |reply| Ok((index, reply)));
/// }
/// select.recv(&timeout, |_| Err("timed out"));
/// assert_eq!(select.wait(), Ok((3, Some("pong"))));
/// ```
#[doc(alias = "SelectCase", alias = "reflect")]
#[must_use = "nothing is sent or received until `wait` or `try_wait`"]
pub struct Select<'a, R>(Vec<Box<dyn ListedArm<R> + 'a>>);

impl<'a, R> Select<'a, R> {
    /// A select with no arms.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds an arm that receives from `chan`. `then` gets `None` if it is closed and drained.
    ///
    /// `chan` is a `Chan`, a `Receiver`, or anything else that a `recv` arm of `select!` takes.
    pub fn recv<C: RecvEnd>(
        &mut self,
        chan: &'a C,
        then: impl FnOnce(Option<C::Item>) -> R + 'a,
    ) -> &mut Self {
        self.0.push(Box::new(RecvEntry {
            channel: chan.channel(),
            slot: None,
            outcome: None,
            then,
        }));
        self
    }

    /// Adds an arm that sends `value` on `chan`. The value is dropped unless the arm is chosen.
    ///
    /// `chan` is a `Chan`, a `Sender`, or anything else that a `send` arm of `select!` takes.
    pub fn send<C: SendEnd>(
        &mut self,
        chan: &'a C,
        value: C::Item,
        then: impl FnOnce(Result<(), SendError<C::Item>>) -> R + 'a,
    ) -> &mut Self {
        self.0.push(Box::new(SendEntry {
            chan,
            slot: Some(value),
            outcome: None,
            then,
        }));
        self
    }

    /// Waits until an arm is ready and carries it out. With no arms, it waits for ever.
    #[expect(clippy::missing_panics_doc, reason = "it cannot panic")]
    pub fn wait(self) -> R {
        self.run(true).expect("a select that waits chooses an arm")
    }

    /// Carries out an arm if one is ready, as a `select!` with `default` does.
    pub fn try_wait(self) -> Option<R> {
        self.run(false)
    }

    fn run(mut self, may_park: bool) -> Option<R> {
        let mut operations = Vec::from_iter(self.0.iter_mut().map(|entry| entry.operation()));
        let arms = operations.iter_mut().map(|operation| operation.arm());
        select_among(arms.collect(), may_park);
        drop(operations);
        self.0.into_iter().find_map(ListedArm::finish)
    }
}

impl<R> Default for Select<'_, R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<R> fmt::Debug for Select<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select")
            .field("arms", &self.0.len())
            .finish()
    }
}

/// One arm, with the places that its operation borrows.
trait ListedArm<R> {
    fn operation(&mut self) -> Box<dyn AnyOperation + '_>;

    /// Calls the arm's function if the arm was chosen.
    fn finish(self: Box<Self>) -> Option<R>;
}

trait AnyOperation {
    fn arm(&mut self) -> Option<Arm<'_>>;
}

impl<T> AnyOperation for Operation<'_, T> {
    fn arm(&mut self) -> Option<Arm<'_>> {
        Operation::arm(self)
    }
}

struct RecvEntry<'a, T, F> {
    channel: Option<&'a Channel<T>>,
    slot: Option<T>,
    outcome: Option<Option<T>>,
    then: F,
}

impl<T, R, F: FnOnce(Option<T>) -> R> ListedArm<R> for RecvEntry<'_, T, F> {
    fn operation(&mut self) -> Box<dyn AnyOperation + '_> {
        Box::new(Operation::recv(
            self.channel,
            &mut self.slot,
            &mut self.outcome,
        ))
    }

    fn finish(self: Box<Self>) -> Option<R> {
        self.outcome.map(self.then)
    }
}

struct SendEntry<'a, C: SendEnd, F> {
    chan: &'a C,
    slot: Option<C::Item>,
    outcome: Option<Result<(), SendError<C::Item>>>,
    then: F,
}

impl<C: SendEnd, R, F: FnOnce(Result<(), SendError<C::Item>>) -> R> ListedArm<R>
    for SendEntry<'_, C, F>
{
    fn operation(&mut self) -> Box<dyn AnyOperation + '_> {
        Box::new(Operation::send(
            self.chan.chan(),
            &mut self.slot,
            &mut self.outcome,
        ))
    }

    fn finish(self: Box<Self>) -> Option<R> {
        self.outcome.map(self.then)
    }
}
