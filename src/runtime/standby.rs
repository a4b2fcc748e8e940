//! Threads that are started before they have work, so that start-up is all or nothing.

use std::sync::mpsc;
use std::{io, process, thread};

use super::os;

type Service = Box<dyn FnOnce() + Send>;

/// A thread that waits for [`Standby::run`], and exits if the `Standby` is dropped instead.
pub(super) struct Standby(mpsc::Sender<Service>);

impl Standby {
    pub(super) fn spawn(name: String) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Service>();
        thread::Builder::new()
            .name(name)
            .spawn(move || {
                if let Ok(service) = receiver.recv() {
                    // Whatever waits on a service that has died would hang for good.
                    let _abort = scopeguard::guard((), |()| process::abort());
                    service();
                }
            })
            .map_err(|error| os::explain("cannot start a thread", &error))?;
        Ok(Self(sender))
    }

    /// Hands the thread its work, which must never return.
    pub(super) fn run(self, service: impl FnOnce() + Send + 'static) {
        self.0
            .send(Box::new(service))
            .expect("a standby thread waits for its work");
    }
}
