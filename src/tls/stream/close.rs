//! Ending a stream with `close_notify`, which tells the peer that nothing was cut off.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustls::{Connection, ProtocolVersion};

use super::write::Outgoing;
use super::{Link, Stream, is_resumable};
use crate::context::Context;
use crate::net::{Cause, Conn, Liveness, Result};
use crate::runtime::Builder;
use crate::time;

const OP: &str = "close";

/// How long a last alert, and the data before it, wait for a peer that is not reading.
pub(super) const LINGER: Duration = Duration::from_secs(5);
/// Most closes are over by this time, and so need no goroutine to [`drain`](Stream::drain).
const DRAIN_AFTER: Duration = Duration::from_millis(10);
/// How many reads a close spends on input that has arrived already, and the size of each.
const MAX_DISCARDS: usize = 16;
const DISCARD_SIZE: usize = 4 << 10;

impl Stream {
    pub(in crate::tls) fn close_write(self: &Arc<Self>) -> Result<()> {
        self.as_writer(OP, || {
            self.check_established()?;
            let mut outgoing = self.lock(OP, &self.outgoing)?;
            self.allow_time_for_close_notify();
            self.send_close_notify(&self.link(), &mut outgoing)
        })
    }

    pub(super) fn check_established(&self) -> Result<()> {
        if self.state().is_none() {
            let reason = "tls: CloseWrite called before handshake complete";
            return Err(self.error(OP, io::Error::other(reason)));
        }
        Ok(())
    }

    pub(super) fn allow_time_for_close_notify(&self) {
        if self.write_deadline.has_passed() {
            // Later writes fail before they reach the transport, so this need not be undone.
            let _ = self.transport.set_write_deadline(time::from_now(LINGER));
        }
    }

    pub(in crate::tls) fn close(self: &Arc<Self>) -> Result<()> {
        if self.closed.swap(true, SeqCst) {
            return Err(self.error(OP, Cause::Closed));
        }
        let is_orderly = self.state().is_some() && self.writes.load(SeqCst) == 0;
        let finished = if is_orderly {
            // A blocked read must not wait out the linger. It will report the close, not a timeout.
            let _ = self.transport.set_read_deadline(Some(time::now()));
            self.linger()
        } else {
            Ok(())
        };
        self.transport.close()?;
        finished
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
    pub(in crate::tls) fn close_in_background(self: &Arc<Self>) {
        if self.state().is_some() && !self.closed.swap(true, SeqCst) {
            let stream = Arc::clone(self);
            // If it cannot start, the peer sees a truncated stream, which errs on the safe side.
            let _ = Builder::new().name("tls close").go(move || stream.linger());
        }
    }

    /// Runs [`finish`](Self::finish) for up to [`LINGER`], whatever the write deadline and the
    /// caller's context.
    fn linger(self: &Arc<Self>) -> Result<()> {
        // This comes first, since `drain` hides the input that shows a peer to be still writing.
        let expects_input = self.may_have_unread_input();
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
        linger.run_alone(|| self.finish(expects_input))
    }

    /// Sends `close_notify`, and makes sure that closing the transport will lose no data.
    ///
    /// TCP answers input that a closed socket has not read with a reset, which discards whatever is
    /// still unacknowledged. So if there may be such input, this waits for the acknowledgement.
    fn finish(&self, expects_input: bool) -> Result<()> {
        let mut outgoing = self.lock(OP, &self.outgoing)?;
        let risks_loss = expects_input && outgoing.has_written_intact();
        let allowed = match self.send_close_notify(&self.link(), &mut outgoing) {
            Ok(()) => outgoing.close_notify_len(),
            Err(error) if is_resumable(&error) => return Err(error),
            // As with a socket, it is no failure to close on a peer that has gone.
            Err(_) => 0,
        };
        let Some(probe) = self.transport.__probe().0.filter(|_| risks_loss) else {
            return Ok(());
        };
        let delivered = probe.wait_for_delivery(allowed);
        self.discard_available();
        if !delivered.map_err(|error| self.error(OP, error))? {
            let reason = "connection reset before the peer had received all data";
            return Err(self.error(OP, io::Error::new(ErrorKind::ConnectionReset, reason)));
        }
        Ok(())
    }

    fn may_have_unread_input(&self) -> bool {
        let mut session = self.session();
        let state = session.process_new_packets();
        if state.is_ok_and(|state| state.peer_has_closed()) {
            return false;
        }
        // A server can send tickets at any time, but sends none long after both a ticket and data.
        let expects_tickets = matches!(&*session, Connection::Client(client)
            if client.protocol_version() == Some(ProtocolVersion::TLSv1_3)
                && (client.tls13_tickets_received() == 0 || !self.has_read.load(SeqCst)));
        drop(session);
        expects_tickets || self.transport.liveness() != Liveness::Idle
    }

    /// Discards what has arrived, so that the peer is not sent a reset for it.
    fn discard_available(&self) {
        // Whoever has the lock is reading already.
        let Some(_incoming) = self.incoming.try_lock() else {
            return;
        };
        let _ = self.transport.set_read_deadline(None);
        for _ in 0..MAX_DISCARDS {
            let is_waiting = matches!(
                self.transport.liveness(),
                Liveness::Readable | Liveness::Dead
            );
            if !is_waiting || !matches!(self.transport.read(&mut vec![0; DISCARD_SIZE]), Ok(1..)) {
                break;
            }
        }
    }

    /// Discards what arrives, since a peer that is not reading may be waiting to write, or may be
    /// closing too.
    fn drain(&self) {
        // Once this is free, the reads that the close had to wake have gone.
        let Ok(_incoming) = self.lock(OP, &self.incoming) else {
            return;
        };
        let _ = self.transport.set_read_deadline(time::from_now(LINGER));
        let _ = io::copy(&mut &self.transport, &mut io::sink());
    }

    pub(super) fn send_close_notify(&self, link: &Link<'_>, outgoing: &mut Outgoing) -> Result<()> {
        self.write_closed.store(true, SeqCst);
        outgoing.collect_close_notify(&mut self.session());
        self.send(link, outgoing)
    }
}
