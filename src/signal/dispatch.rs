//! The thread that takes signals from their handlers and gives them to subscribers.
//!
//! `signal-hook` cannot remove a handler. So when a signal has no subscriber left, the thread
//! carries out its default action.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{io, ptr, thread};

use signal_hook::consts::FORBIDDEN;
use signal_hook::iterator::{Handle, Signals};
use signal_hook::low_level::{emulate_default_handler, raise};

use super::Signal;
use crate::runtime::primitives::StaticMutex;

static REGISTRY: StaticMutex<Registry> = StaticMutex::new(Registry {
    thread: None,
    had_default_action: BTreeMap::new(),
    subscribers: BTreeMap::new(),
    issued: 0,
});

struct Registry {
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
pub(super) struct Subscription(u64);

impl Subscription {
    /// `deliver` runs on the thread, and must not wait.
    pub(super) fn new(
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

    pub(super) fn end(self) {
        // It is dropped after the lock is released, since it may hold a user's cause.
        let _subscriber = REGISTRY.lock().subscribers.remove(&self.0);
    }
}

fn start_thread() -> io::Result<Handle> {
    let mut signals = Signals::new([0; 0])?;
    let handle = signals.handle();
    thread::Builder::new()
        .name("gonet-signal".into())
        .spawn(move || signals.forever().map(Signal::from_raw).for_each(dispatch))?;
    Ok(handle)
}

fn dispatch(signal: Signal) {
    let registry = REGISTRY.lock();
    let subscribers = registry.subscribers.values();
    let subscribers = Vec::from_iter(
        subscribers
            .filter(|one| one.signals.contains(&signal))
            .cloned(),
    );
    let is_default = subscribers.is_empty() && registry.had_default_action[&signal];
    drop(registry);
    if is_default {
        take_default_action(signal.as_raw());
    }
    subscribers.iter().for_each(|one| (one.deliver)(signal));
}

fn take_default_action(number: i32) {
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
