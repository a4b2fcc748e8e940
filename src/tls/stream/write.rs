//! From the writer, through rustls, to the transport.
//!
//! A record that has been encrypted has used up its sequence number, and must reach the peer
//! before any other. So its bytes count as written, as bytes in a socket's buffer do, and one
//! record at a time is encrypted, so that little is counted before it has left.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustls::Connection;

use super::Stream;
use super::shared::is_pause;
use crate::net::{Error, Result};
use crate::runtime::{Builder, maybe_yield};

const OP: &str = "write";

/// The most plain text that a record holds.
pub(super) const MAX_RECORD: usize = 16 << 10;
/// rustls lists all the slices that it is given anew for each record.
const MAX_SLICES: usize = 1024;

/// Records that the transport has not taken yet.
#[derive(Default)]
pub(super) struct Outgoing {
    unsent: Vec<u8>,
    /// The transport's last error, if nothing can be sent after it.
    failure: Option<Error>,
}

impl Outgoing {
    pub(super) fn is(&self, bytes: &[u8]) -> bool {
        self.unsent == bytes
    }

    /// Takes over what `session` has to send.
    pub(super) fn collect(&mut self, session: &mut Connection) {
        while session.wants_write() {
            let moved = session.write_tls(&mut self.unsent);
            moved.expect("a Vec takes every write");
        }
    }
}

impl Stream {
    pub(in crate::tls) fn write(self: &Arc<Self>, mut bufs: &mut [IoSlice<'_>]) -> Result<usize> {
        let mut written = 0;
        let result = self.as_writer(OP, |outgoing| {
            if self.shut.load(SeqCst) {
                let shut = io::Error::new(ErrorKind::BrokenPipe, "tls: protocol is shutdown");
                return Err(self.error(OP, shut));
            }
            // First, or each write that timed out would leave one more record waiting.
            if self.overdue.load(SeqCst) {
                self.flush(outgoing)?;
            }
            IoSlice::advance_slices(&mut bufs, 0);
            while !bufs.is_empty() {
                self.check(OP, &self.write_deadline)?;
                let count = self.encrypt(&bufs[..bufs.len().min(MAX_SLICES)], outgoing)?;
                let sent = self.send(outgoing);
                if outgoing.failure.is_none() {
                    written += count;
                }
                sent?;
                IoSlice::advance_slices(&mut bufs, count);
            }
            Ok(())
        });
        result.map_err(|error| error.with_bytes_transferred(written))?;
        Ok(written)
    }

    /// Runs `call` with the handshake done and the writing side to itself.
    pub(super) fn as_writer(
        self: &Arc<Self>,
        op: &'static str,
        call: impl FnOnce(&mut Outgoing) -> Result<()>,
    ) -> Result<()> {
        maybe_yield();
        // Counted before `closed` is read, so that a close either sees this call or stops it.
        self.writes.fetch_add(1, SeqCst);
        scopeguard::defer! { self.writes.fetch_sub(1, SeqCst); }
        self.while_open(op, || {
            self.handshake_for(op, &self.write_deadline)?;
            let mut outgoing = self.turn(op, &self.outgoing)?;
            self.check(op, &self.write_deadline)?;
            call(&mut outgoing).inspect_err(|_| self.send_overdue())
        })
    }

    /// Makes a record of the start of `bufs`, and returns how many of their bytes it holds.
    fn encrypt(&self, bufs: &[IoSlice<'_>], outgoing: &mut Outgoing) -> Result<usize> {
        outgoing.failure.clone().map_or(Ok(()), Err)?;
        let mut session = self.session.lock();
        let count = session.writer().write_vectored(bufs);
        outgoing.collect(&mut session);
        drop(session);
        count.map_err(|error| self.error(OP, error))
    }

    /// Sends all that is waiting, here and in the session.
    pub(super) fn flush(&self, outgoing: &mut Outgoing) -> Result<()> {
        outgoing.collect(&mut self.session.lock());
        self.send(outgoing)
    }

    /// Sends what has been collected. After a pause the rest is kept, and is overdue.
    pub(super) fn send(&self, outgoing: &mut Outgoing) -> Result<()> {
        let sent = match &outgoing.failure {
            Some(failure) => Err(failure.clone()),
            None if outgoing.unsent.is_empty() => Ok(0),
            None => self.transport.write(&outgoing.unsent),
        };
        match &sent {
            Err(error) if is_pause(error) => {
                drop(outgoing.unsent.drain(..error.bytes_transferred()))
            }
            _ => {
                outgoing.unsent.clear();
                outgoing.failure = sent.clone().err();
            }
        }
        self.overdue.store(!outgoing.unsent.is_empty(), SeqCst);
        // The transport counted encrypted bytes, which mean nothing to the caller.
        sent.map(drop)
            .map_err(|error| error.with_bytes_transferred(0))
    }

    /// Starts a goroutine to send what is overdue, if the write deadline allows.
    ///
    /// A stream has at most two: one that is sending, and one queued to try again after it.
    pub(super) fn send_overdue(self: &Arc<Self>) {
        let is_due = self.overdue.load(SeqCst)
            && self.state().is_some()
            && !self.closed.load(SeqCst)
            && !self.write_deadline.has_passed();
        if !is_due || self.sender_queued.swap(true, SeqCst) {
            return;
        }
        let stream = Arc::clone(self);
        let sender = Builder::new().name("tls sender").go(move || {
            let mut outgoing = stream.outgoing.lock();
            stream.sender_queued.store(false, SeqCst);
            // The next write meets the same error, and has a caller to report it to.
            let _ = stream.flush(&mut outgoing);
        });
        if sender.is_err() {
            self.sender_queued.store(false, SeqCst);
        }
    }
}
