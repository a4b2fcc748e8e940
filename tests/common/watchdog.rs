//! Turning a hang into a failure that shows what every goroutine was doing.

use std::any::Any;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, Once};
use std::time::Duration;
use std::{panic, thread};

use gonet::runtime;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The harness files a worker's output under whichever test started the workers, so these are
/// shown again beside the test that fails.
static WORKER_PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Runs `body` on a plain thread, and fails with a dump of the goroutines if it hangs.
pub fn watchdog<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    record_worker_panics();
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::Builder::new()
        .name(test_name())
        .spawn(move || {
            let _running = running;
            body()
        })
        .unwrap();
    if ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
        show_worker_panics();
        panic!("hung for {TIME_LIMIT:?}:\n{}", runtime::dump());
    }
    thread.join().unwrap_or_else(|payload| {
        show_worker_panics();
        panic::resume_unwind(payload)
    })
}

/// The text of a panic's payload.
pub fn panic_message(payload: &Box<dyn Any + Send>) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .expect("the payload is text")
}

/// The harness names each test's thread for the test, and [`watchdog`] passes the name on.
pub(super) fn test_name() -> String {
    thread::current().name().unwrap_or("a test").to_owned()
}

fn record_worker_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if runtime::worker_index().is_some() {
                WORKER_PANICS.lock().unwrap().push(info.to_string());
            }
            report(info);
        }));
    });
}

fn show_worker_panics() {
    for message in WORKER_PANICS.lock().unwrap().iter() {
        eprintln!("a goroutine of this test or another {message}");
    }
}
