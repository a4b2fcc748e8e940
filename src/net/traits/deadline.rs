//! `Deadline`: one direction's deadline, for conns that are built on channels.

use std::fmt;
use std::time::{Duration, Instant};

use crate::net::{Error, Result};
use crate::runtime::Nanos;
use crate::sync::{Receiver, Ticks};

/// A [deadline](crate::net::Conn#deadlines) that `select!` can wait for.
///
/// A conn that is built on channels has one for reading and one for writing. Each call
/// [`check`](Self::check)s it, waits with [`chan`](Self::chan) as an arm, and starts over if that
/// arm is chosen. That follows the rules: a call fails after the deadline even if data is waiting,
/// and does not fail if the deadline is extended before it has woken.
///
/// ```
/// use gonet::net::{self, Deadline};
/// use gonet::{select, sync::Chan, time};
/// use std::time::Duration;
///
/// fn next_frame(frames: &Chan<Vec<u8>>, deadline: &Deadline) -> net::Result<Vec<u8>> {
///     loop {
///         deadline.check()?;
///         select! {
///             recv(frames) -> frame => return frame.ok_or_else(net::Error::closed),
///             recv(deadline.chan()) => {}
///         }
///     }
/// }
///
/// let (frames, deadline) = (Chan::new(1), Deadline::new());
/// deadline.set(time::from_now(Duration::from_millis(5)));
/// assert!(next_frame(&frames, &deadline).unwrap_err().is_timeout());
///
/// deadline.set(None);
/// frames.send(vec![7]).unwrap();
/// assert_eq!(next_frame(&frames, &deadline)?, [7]);
/// # Ok::<(), net::Error>(())
/// ```
///
/// Clones are handles to one deadline. It has a timer only while a call waits for it.
#[doc(alias = "pipeDeadline")]
#[derive(Clone)]
pub struct Deadline(Receiver<Instant>);

impl Deadline {
    /// A deadline that is not set.
    #[must_use]
    pub fn new() -> Self {
        let deadline = Self(Receiver::scheduled(always_from(Nanos::NEVER)));
        deadline.set(None);
        deadline
    }

    /// Moves the deadline, for calls that wait for it as well as later ones. `None` clears it.
    ///
    /// It neither waits nor yields.
    pub fn set(&self, t: Option<Instant>) {
        self.0.reschedule(t.map(Nanos::from).map(always_from));
    }

    /// Fails if the deadline has passed. It neither waits nor yields.
    ///
    /// # Errors
    ///
    /// [`Error::timeout`].
    pub fn check(&self) -> Result<()> {
        if self.0.is_due() {
            return Err(Error::timeout());
        }
        Ok(())
    }

    /// A channel that yields the deadline to every receiver for as long as it has passed.
    ///
    /// It is the same channel after every [`set`](Self::set), and is never closed.
    #[doc(alias("wait", "done"))]
    #[must_use]
    pub fn chan(&self) -> &Receiver<Instant> {
        &self.0
    }
}

fn always_from(next: Nanos) -> Ticks {
    Ticks {
        next,
        period: Some(Duration::ZERO),
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deadline")
            .field("passed", &self.0.is_due())
            .finish_non_exhaustive()
    }
}
