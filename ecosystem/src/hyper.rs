//! hyper's tasks and timers on gonet's workers, with no Tokio runtime.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use gonet::net::{AsyncConn, DynConn};
use gonet::{runtime, time};
use hyper::rt::{Executor, Sleep, Timer};
use hyper_util::rt::TokioIo;

/// Gives a conn hyper's I/O traits, by way of Tokio's.
pub fn io(conn: DynConn) -> TokioIo<AsyncConn> {
    TokioIo::new(AsyncConn::new(conn))
}

/// The executor and the timer that hyper's builders ask for.
#[derive(Clone, Copy, Debug)]
pub struct Gonet;

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Gonet {
    fn execute(&self, future: F) {
        runtime::spawn_future(future);
    }
}

impl Timer for Gonet {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(Delay(time::sleep_async(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        self.sleep(deadline.saturating_duration_since(time::now()))
    }
}

/// A wrapper, since a trait of hyper's cannot be implemented for one of gonet's.
struct Delay(time::Sleep);

impl Future for Delay {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl Sleep for Delay {}
