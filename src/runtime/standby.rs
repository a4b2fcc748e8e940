//! The runtime's own threads.

use std::sync::mpsc;
use std::{io, process, thread};

use super::sys;

type Service = Box<dyn FnOnce() + Send>;

/// Starts a thread that serves the whole process, so its output belongs to no one test.
pub(crate) fn spawn_thread(name: String, f: impl FnOnce() + Send + 'static) -> io::Result<()> {
    sys::on_bare_thread(|| thread::Builder::new().name(name).spawn(f).map(drop))
        .and_then(|spawned| spawned)
        .map_err(|error| sys::explain("cannot start a thread", &error))
}

/// A thread that is started before it has work, so that start-up is all or nothing. It waits for
/// [`Standby::run`], and exits if the `Standby` is dropped instead.
pub(crate) struct Standby(mpsc::Sender<Service>);

impl Standby {
    pub(crate) fn spawn(name: String) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Service>();
        spawn_thread(name, move || {
            if let Ok(service) = receiver.recv() {
                // Whatever waits on a service that has died would hang for good.
                let _abort = scopeguard::guard((), |()| process::abort());
                service();
            }
        })?;
        Ok(Self(sender))
    }

    /// Hands the thread its work, which must never return.
    pub(crate) fn run(self, service: impl FnOnce() + Send + 'static) {
        self.0
            .send(Box::new(service))
            .expect("a standby thread waits for its work");
    }
}
