//! The two ways to subscribe to signals.

use std::sync::Arc;
use std::{fmt, io};

use super::Signal;
use super::dispatch::Subscription;
use crate::context::{Cancel, Context};
use crate::sync::{Chan, Receiver};

/// How many signals a channel keeps for a receiver that is busy.
const BACKLOG: usize = 64;

/// A channel that receives each of `signals` in place of its default action.
///
/// That lasts until the last handle of the channel is dropped, which is Go's `signal.Stop`. Every
/// subscriber gets every signal. The channel keeps 64 that have not been received and drops later
/// ones, and a signal that repeats before it has been delivered may arrive only once.
///
/// ```no_run
/// use gonet::signal::{self, Signal};
///
/// for _ in signal::notify(&[Signal::HANGUP])? {
///     println!("reloading");
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If `signals` is empty or has one that cannot be handled, such as `SIGKILL`, or if the system
/// refuses the thread or the two descriptors that the first call needs.
#[doc(alias = "Notify")]
pub fn notify(signals: &[Signal]) -> io::Result<Receiver<Signal>> {
    let chan = Chan::new(BACKLOG);
    let sender = chan.clone();
    let subscription = Subscription::new(signals, move |signal| _ = sender.try_send(signal))?;
    let guard = scopeguard::guard(subscription, |subscription| subscription.end());
    Ok(Receiver::closed_by(&chan, Arc::new(guard)))
}

/// A child of `parent` that is cancelled when one of `signals` arrives.
///
/// Its [`cause`](Context::cause) then names the signal. As in Go, the signals have no other effect
/// until [`Stop::stop`] is called, even after the context has ended. See the [module](super) for an
/// example.
///
/// # Errors
///
/// As [`notify`].
#[doc(alias = "NotifyContext")]
pub fn notify_context(parent: &Context, signals: &[Signal]) -> io::Result<(Context, Stop)> {
    let (ctx, cancel) = parent.with_cancel();
    let on_signal = cancel.clone();
    let subscription = Subscription::new(signals, move |signal| {
        on_signal.cancel_with_cause(format!("{signal} signal received"));
    })?;
    Ok((
        ctx,
        Stop {
            cancel,
            subscription,
        },
    ))
}

/// Ends a [`notify_context`]. Dropping it does not.
#[derive(Clone)]
pub struct Stop {
    cancel: Cancel,
    subscription: Subscription,
}

impl Stop {
    /// Cancels the context, and gives its signals their default action again, unless another
    /// channel or context of this module subscribes to them.
    pub fn stop(&self) {
        self.cancel.cancel();
        self.subscription.end();
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stop").finish_non_exhaustive()
    }
}
