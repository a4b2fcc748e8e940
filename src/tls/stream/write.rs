//! From the writer, through rustls, to the transport.
//!
//! A record that has been encrypted has used up its sequence number, and must reach the peer
//! before any other. So its bytes count as written, as bytes in a socket's buffer do, and only
//! a few records at a time are encrypted, so that little is counted before it has left.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustls::Connection;

use super::{Link, Stream, is_resumable};
use crate::net::traits::Probe;
use crate::net::{Error, Result};
use crate::runtime::{Builder, maybe_yield};

const OP: &str = "write";

/// The most plain text that is encrypted for one write of the transport. With the headers and tags
/// of its four records, it fits in the 64 KiB that the kernel passes down as one packet.
pub(super) const MAX_BATCH: usize = 63 << 10;
/// The plain text in a full record. rustls fills each record of a batch but the last.
const FULL_RECORD: usize = 16 << 10;
/// The largest buffer that is kept between writes.
const MAX_KEPT: usize = 16 << 10;
/// rustls lists all the slices that it is given anew for each batch.
const MAX_SLICES: usize = 1024;

/// Records that the transport has not taken yet.
#[derive(Default)]
pub(super) struct Outgoing {
    unsent: Vec<u8>,
    /// Some of the application's data has been encrypted.
    has_written: bool,
    /// The length of the `close_notify` record, once there is one.
    close_notify_len: usize,
    /// The transport's last error, if nothing can be sent after it.
    failure: Option<Error>,
}

impl Outgoing {
    pub(super) fn check_intact(&self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    pub(super) fn is(&self, bytes: &[u8]) -> bool {
        self.unsent == bytes
    }

    /// Whether there has been data, and no write has reported the transport broken.
    pub(super) fn has_written_intact(&self) -> bool {
        self.has_written && self.failure.is_none()
    }

    pub(super) fn close_notify_len(&self) -> usize {
        self.close_notify_len
    }

    pub(super) fn push(&mut self, record: &[u8]) {
        self.unsent.extend(record);
    }

    /// Takes over what `session` has to send, and then its `close_notify`, which it makes only once.
    pub(super) fn collect_close_notify(&mut self, session: &mut Connection) {
        self.collect(session);
        let before = self.unsent.len();
        session.send_close_notify();
        self.collect(session);
        self.close_notify_len += self.unsent.len() - before;
    }

    /// Writes what has been collected, and leaves it for [`Stream::settle`] to remove.
    fn write_to(&self, link: &Link<'_>) -> Result<usize> {
        self.check_intact()?;
        if self.unsent.is_empty() {
            return Ok(0);
        }
        link.write(&self.unsent)
    }

    /// How much of a batch of `count` bytes the peer can decrypt, if the transport took only `taken`
    /// bytes of its records. It is too low if the configuration asks for smaller records.
    fn readable_part(&self, count: usize, taken: usize) -> usize {
        let mut records = count.div_ceil(FULL_RECORD);
        let mut end = 0;
        while let [_, _, _, high, low, ..] = self.unsent[end..] {
            end += 5 + usize::from(u16::from_be_bytes([high, low]));
            if end > taken {
                records = records.saturating_sub(1);
            }
        }
        count.min(records * FULL_RECORD)
    }

    /// Like [`collect`](Self::collect), but first offers it to a `link` that never waits, which
    /// spares a copy.
    fn send_or_collect(&mut self, session: &mut Connection, link: &Link<'_>) {
        while self.unsent.is_empty() && link.watcher.is_some() && session.wants_write() {
            if let Err(error) = session.write_tls(&mut &*link) {
                let error = Error::from(error);
                if !is_resumable(&error) {
                    self.failure = Some(error);
                }
                break;
            }
        }
        self.collect(session);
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
        IoSlice::advance_slices(&mut bufs, 0);
        if bufs.is_empty() {
            return self.write_nothing();
        }
        let mut written = 0;
        let result = self.as_writer(OP, || {
            self.handshake_for(OP, &self.write_deadline)?;
            let mut outgoing = self.lock(OP, &self.outgoing)?;
            self.check_writable()?;
            // First, or each write that timed out would leave one more record waiting.
            if self.overdue.load(SeqCst) {
                self.flush(&self.link(), &mut outgoing)?;
            }
            while !bufs.is_empty() {
                self.check(OP, &self.write_deadline)?;
                let count = self.encrypt(bufs, &self.link(), &mut outgoing)?;
                let sent = outgoing.write_to(&self.link());
                written += match &sent {
                    Err(error) if !is_resumable(error) => {
                        outgoing.readable_part(count, error.bytes_transferred())
                    }
                    _ => count,
                };
                self.settle(sent, &mut outgoing)?;
                IoSlice::advance_slices(&mut bufs, count);
            }
            Ok(())
        });
        result.map_err(|error| error.with_bytes_transferred(written))?;
        Ok(written)
    }

    /// As on TCP, an empty write sends nothing, and fails if a longer one would fail at once.
    fn write_nothing(&self) -> Result<usize> {
        maybe_yield();
        self.check_writable()?;
        if let Some(outgoing) = self.outgoing.try_lock() {
            outgoing.check_intact()?;
        }
        if self.has_hung_up() {
            return Err(self.error(OP, io::Error::from_raw_os_error(libc::EPIPE)));
        }
        Ok(0)
    }

    fn check_writable(&self) -> Result<()> {
        self.check(OP, &self.write_deadline)?;
        self.check_not_shut_down()
    }

    pub(super) fn check_not_shut_down(&self) -> Result<()> {
        if self.write_closed.load(SeqCst) {
            let reason = "tls: protocol is shutdown";
            return Err(self.error(OP, io::Error::new(ErrorKind::BrokenPipe, reason)));
        }
        Ok(())
    }

    /// Runs `call` as a write that a close can cut short, and has what it leaves unsent sent later.
    pub(super) fn as_writer(
        self: &Arc<Self>,
        op: &'static str,
        call: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // Counted before `closed` is read, so that a close either sees this call or stops it.
        self.writes.fetch_add(1, SeqCst);
        let counted = scopeguard::guard((), |()| {
            self.writes.fetch_sub(1, SeqCst);
        });
        let result = self.while_open(op, || call().inspect_err(|_| self.send_overdue()));
        drop(counted);
        maybe_yield();
        result
    }

    /// Makes records of the start of `bufs`, and returns how many of their bytes they hold.
    pub(super) fn encrypt(
        &self,
        bufs: &[IoSlice<'_>],
        link: &Link<'_>,
        outgoing: &mut Outgoing,
    ) -> Result<usize> {
        outgoing.check_intact()?;
        let mut session = self.session();
        outgoing.has_written = true;
        let count = session
            .writer()
            .write_vectored(&bufs[..bufs.len().min(MAX_SLICES)]);
        outgoing.send_or_collect(&mut session, link);
        drop(session);
        count.map_err(|error| self.error(OP, error))
    }

    /// Sends all that is waiting, here and in the session.
    pub(super) fn flush(&self, link: &Link<'_>, outgoing: &mut Outgoing) -> Result<()> {
        if let Some(session) = self.session.get() {
            outgoing.collect(&mut session.lock());
        }
        self.send(link, outgoing)
    }

    /// Sends what has been collected.
    pub(super) fn send(&self, link: &Link<'_>, outgoing: &mut Outgoing) -> Result<()> {
        self.settle(outgoing.write_to(link), outgoing)
    }

    /// Removes what was sent. After a timeout or a cancellation the rest is kept, and is overdue.
    fn settle(&self, sent: Result<usize>, outgoing: &mut Outgoing) -> Result<()> {
        match &sent {
            Err(error) if is_resumable(error) => {
                drop(outgoing.unsent.drain(..error.bytes_transferred()))
            }
            _ => {
                outgoing.unsent.clear();
                if outgoing.unsent.capacity() > MAX_KEPT {
                    outgoing.unsent = Vec::new();
                }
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
            let _ = stream.flush(&stream.link(), &mut outgoing);
        });
        if sender.is_err() {
            self.sender_queued.store(false, SeqCst);
        }
    }
}
