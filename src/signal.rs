//! Receiving signals on a channel, or as the end of a context: Go's `os/signal`.
//!
//! ```
//! use gonet::context::Context;
//! use gonet::signal::{self, Signal};
//! use gonet::net;
//!
//! let signals = [Signal::INTERRUPT, Signal::TERMINATE];
//! let (ctx, stop) = signal::notify_context(&Context::background(), &signals)?;
//! let listener = net::listen("tcp", "127.0.0.1:0")?;
//! # stop.stop();
//! while let Ok(conn) = ctx.run(|| listener.accept()) {
//!     gonet::go(move || conn.write(b"hello\n"));
//! }
//! // From here on, a second Ctrl-C ends the process at once.
//! stop.stop();
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The handlers are those of the `signal-hook` crate, so one that was installed before is still
//! called. When a signal's last channel is dropped and its last context is stopped, it has its
//! default action again, provided that it had that before its first subscription. That is so even
//! if other code has added a handler since. Process 1, which no signal can kill, then exits with
//! status 128 plus the signal's number, as a shell would report.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{fmt, io, process, ptr, thread};

use signal_hook::consts::FORBIDDEN;
use signal_hook::iterator::{Handle, Signals};
use signal_hook::low_level::{emulate_default_handler, exit, raise};

use crate::context::{Cancel, Context};
use crate::runtime::primitives::StaticMutex;
use crate::sync::{Chan, Receiver};

/// A signal of the operating system. It prints as in Go, such as `interrupt` or `terminated`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Signal(i32);

macro_rules! signals {
    ($($(#[$doc:meta])* $name:ident = $number:ident, $text:literal;)*) => {
        impl Signal {
            $($(#[$doc])* pub const $name: Self = Self(libc::$number);)*
        }

        impl fmt::Display for Signal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str($text),)*
                    Self(number) => write!(f, "signal {number}"),
                }
            }
        }
    };
}

signals! {
    /// `SIGINT`, which Ctrl-C sends.
    #[doc(alias("SIGINT", "Interrupt"))]
    INTERRUPT = SIGINT, "interrupt";
    /// `SIGTERM`, which service managers and `kill` send.
    #[doc(alias = "SIGTERM")]
    TERMINATE = SIGTERM, "terminated";
    /// `SIGHUP`, which by custom asks a server to reload its settings.
    #[doc(alias = "SIGHUP")]
    HANGUP = SIGHUP, "hangup";
    /// `SIGQUIT`, which Ctrl-\ sends.
    #[doc(alias = "SIGQUIT")]
    QUIT = SIGQUIT, "quit";
    /// `SIGUSR1`.
    #[doc(alias = "SIGUSR1")]
    USER1 = SIGUSR1, "user defined signal 1";
    /// `SIGUSR2`.
    #[doc(alias = "SIGUSR2")]
    USER2 = SIGUSR2, "user defined signal 2";
    /// `SIGCHLD`: a child process has ended or stopped.
    #[doc(alias = "SIGCHLD")]
    CHILD = SIGCHLD, "child exited";
    /// `SIGWINCH`: the terminal has changed its size.
    #[doc(alias = "SIGWINCH")]
    WINDOW_CHANGE = SIGWINCH, "window changed";
}

impl Signal {
    /// The signal that has this number.
    #[must_use]
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// Its number.
    #[must_use]
    pub const fn as_raw(self) -> i32 {
        self.0
    }
}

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
/// until [`Stop::stop`] is called, even after the context has ended. See the [module](self) for an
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
    let stop = Stop {
        cancel,
        subscription,
    };
    Ok((ctx, stop))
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

opaque_debug!(Stop);

static REGISTRY: StaticMutex<SignalRegistry> = StaticMutex::new(SignalRegistry {
    thread: None,
    had_default_action: BTreeMap::new(),
    subscribers: BTreeMap::new(),
    issued: 0,
});

struct SignalRegistry {
    thread: Option<Handle>,
    /// For each signal that has been asked for, as it was before the first time.
    had_default_action: BTreeMap<Signal, bool>,
    subscribers: BTreeMap<u64, Arc<Subscriber>>,
    issued: u64,
}

struct Subscriber {
    signals: Vec<Signal>,
    deliver: Box<dyn Fn(Signal) + Send + Sync>,
}

/// Names a subscriber, which stays until [`end`](Self::end) is called.
#[derive(Clone, Copy)]
struct Subscription(u64);

impl Subscription {
    /// `deliver` runs on the thread, and must not wait.
    fn new(
        signals: &[Signal],
        deliver: impl Fn(Signal) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        crate::runtime::sim::refuse("signals")?;
        if signals.is_empty() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "no signal to wait for",
            ));
        }
        let mut registry = REGISTRY.lock();
        // Every signal is checked before any gets a handler.
        for &signal in signals {
            let is_default = has_default_action(signal)?;
            registry
                .had_default_action
                .entry(signal)
                .or_insert(is_default);
        }
        let thread = match &registry.thread {
            Some(thread) => thread,
            None => registry.thread.insert(start_thread()?),
        };
        for signal in signals {
            thread.add_signal(signal.as_raw())?;
        }
        registry.issued += 1;
        let (id, signals, deliver) = (registry.issued, signals.to_vec(), Box::new(deliver));
        registry
            .subscribers
            .insert(id, Arc::new(Subscriber { signals, deliver }));
        Ok(Self(id))
    }

    fn end(self) {
        // It is dropped after the lock is released, since it may hold a user's cause.
        let _subscriber = REGISTRY.lock().subscribers.remove(&self.0);
    }
}

/// Starts the thread that takes signals from their handlers and gives them to subscribers.
fn start_thread() -> io::Result<Handle> {
    let mut signals = Signals::new([0; 0])?;
    let handle = signals.handle();
    thread::Builder::new()
        .name("gonet-signal".into())
        .spawn(move || signals.forever().map(Signal::from_raw).for_each(dispatch))?;
    Ok(handle)
}

/// `signal-hook` cannot remove a handler, so a signal that has no subscriber left has its default
/// action carried out here.
fn dispatch(signal: Signal) {
    let registry = REGISTRY.lock();
    let mut subscribers = Vec::from_iter(registry.subscribers.values().cloned());
    subscribers.retain(|subscriber| subscriber.signals.contains(&signal));
    let is_default = subscribers.is_empty() && registry.had_default_action[&signal];
    drop(registry);
    if is_default {
        take_default_action(signal.as_raw());
    }
    for subscriber in subscribers {
        (subscriber.deliver)(signal);
    }
}

fn take_default_action(number: i32) {
    use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};

    // The kernel takes no default action for the first process of a container.
    if process::id() == 1 {
        const HARMLESS: [i32; 7] = [
            SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH,
        ];
        if !HARMLESS.contains(&number) {
            exit(128 + number);
        }
        return;
    }
    // `signal-hook` does not know some signals, such as the real-time ones. They end the process.
    if emulate_default_handler(number).is_err() {
        // SAFETY: `SIG_DFL` installs no code.
        unsafe { libc::signal(number, libc::SIG_DFL) };
        _ = raise(number);
    }
}

/// Whether the signal is neither handled nor ignored. It fails for one that cannot be handled.
fn has_default_action(signal: Signal) -> io::Result<bool> {
    let (number, mut action) = (signal.as_raw(), MaybeUninit::<libc::sigaction>::zeroed());
    // SAFETY: with no new action, it only writes the current one to `action`.
    let status = unsafe { libc::sigaction(number, ptr::null(), action.as_mut_ptr()) };
    if status != 0 || FORBIDDEN.contains(&number) {
        let message = format!("signal {number} cannot be handled");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    // SAFETY: all zeroes is a valid `sigaction`, and so is what the call wrote.
    Ok(unsafe { action.assume_init() }.sa_sigaction == libc::SIG_DFL)
}
