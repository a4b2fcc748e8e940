//! Ending a stream with `close_notify`, which tells the peer that nothing was cut off.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Stream;
use super::shared::is_pause;
use super::write::Outgoing;
use crate::context::Context;
use crate::net::{Cause, Result};
use crate::runtime::Builder;
use crate::time;

const OP: &str = "close";

/// How long a last alert waits for a peer that is not reading.
pub(super) const LINGER: Duration = Duration::from_secs(5);
/// Most closes are over by this time, and so need no goroutine to [`drain`](Stream::drain).
const DRAIN_AFTER: Duration = Duration::from_millis(10);

impl Stream {
    pub(in crate::tls) fn close_write(self: &Arc<Self>) -> Result<()> {
        self.as_writer(OP, |outgoing| self.shut(outgoing))
    }

    pub(in crate::tls) fn close(self: &Arc<Self>) -> Result<()> {
        if self.closed.swap(true, SeqCst) {
            return Err(self.error(OP, Cause::Closed));
        }
        let is_orderly = self.state().is_some() && self.writes.load(SeqCst) == 0;
        let notified = if is_orderly {
            // A blocked read must not wait out the linger. It will report the close, not a timeout.
            let _ = self.transport.set_read_deadline(Some(Instant::now()));
            self.take_leave()
        } else {
            Ok(())
        };
        self.transport.close()?;
        // As with a socket, it is no failure to close on a peer that has gone.
        notified.or_else(|error| if is_pause(&error) { Err(error) } else { Ok(()) })
    }

    /// The transport is aborted even after a close has begun, which ends that close's wait.
    pub(in crate::tls) fn abort(&self) -> Result<()> {
        let was_closed = self.closed.swap(true, SeqCst);
        let aborted = self.transport.abort();
        match was_closed {
            true => Err(self.error(OP, Cause::Closed)),
            false => aborted,
        }
    }

    /// Does for a dropped conn what a close would, without parking the caller. The transport is
    /// dropped afterwards.
    pub(in crate::tls) fn abandon(self: &Arc<Self>) {
        if self.state().is_some() && !self.closed.swap(true, SeqCst) {
            let stream = Arc::clone(self);
            // If it cannot start, the peer sees a truncated stream, which errs on the safe side.
            let _ = Builder::new()
                .name("tls close")
                .go(move || stream.take_leave());
        }
    }

    /// Sends `close_notify` within [`LINGER`], whatever the write deadline and the caller's context.
    fn take_leave(self: &Arc<Self>) -> Result<()> {
        let until = time::from_now(LINGER);
        let _ = self.transport.set_write_deadline(until);
        // That may be refused, or replaced by a `set_deadline` that began before the close.
        let (linger, cancel) = Context::background().with_deadline(until);
        let (stream, ctx) = (Arc::clone(self), linger.clone());
        let draining = time::after_func(DRAIN_AFTER, move || ctx.run(|| stream.drain()));
        scopeguard::defer! {
            draining.stop();
            cancel.cancel();
        }
        linger.run_alone(|| self.shut(&mut *self.turn(OP, &self.outgoing)?))
    }

    /// Discards what arrives, since a peer that is not reading may be waiting to write, or may be
    /// closing too.
    fn drain(&self) {
        // Once this is free, the reads that the close had to wake have gone.
        let Ok(_incoming) = self.turn(OP, &self.incoming) else {
            return;
        };
        let _ = self.transport.set_read_deadline(time::from_now(LINGER));
        let _ = io::copy(&mut &self.transport, &mut io::sink());
    }

    fn shut(&self, outgoing: &mut Outgoing) -> Result<()> {
        self.shut.store(true, SeqCst);
        self.session.lock().send_close_notify();
        self.flush(outgoing)
    }
}
