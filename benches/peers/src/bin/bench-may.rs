//! The blocking programs on may's coroutines.

#[path = "../blocking/mod.rs"]
mod blocking;

use may::coroutine::JoinHandle;
use may::net;
use may::sync::{Mutex, mpsc};

fn main() -> anyhow::Result<()> {
    let args = harness::Args::from_env()?;
    let main = spawn(move || blocking::run(&args));
    main.join().expect("the program does not panic")
}

fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    may::go!(f)
}

/// may has no bounded channel, so its senders never wait.
fn channel<T>(_capacity: usize) -> (mpsc::Sender<T>, mpsc::Receiver<T>) {
    mpsc::channel()
}
