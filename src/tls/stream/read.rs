//! From the transport, through rustls, to the reader.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use rustls::Connection;

use super::{Link, Stream, is_resumable};
use crate::context::Context;
use crate::net::{Cause, Error, Liveness, Result};
use crate::runtime::{maybe_yield, no_yield};
use crate::tls::error::{HEADER_LEN, invalid_data};

const OP: &str = "read";

/// The buffer starts small, for the many conns that are idle, and doubles when a read fills it.
const MIN_BUFFER: usize = 2 << 10;
const MAX_BUFFER: usize = 64 << 10;
/// More steps than the longest record takes, so that no slow neighbour comes between the parts of one
/// that has arrived. A peer that sends only records with no data still cannot keep the worker.
const STEPS_BETWEEN_YIELDS: u64 = 16;
/// How many reads `liveness` spends on a peer that sends records with no data in them.
const MAX_PROBES: usize = 16;
/// Ends such a read if the transport was wrong to call itself readable.
const PROBE_LIMIT: Duration = Duration::from_secs(1);

/// Bytes from the transport that rustls has not had yet.
#[derive(Default)]
pub(super) struct Incoming {
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The header of the peer's first record has been checked.
    has_begun: bool,
    /// What ended the stream, for every read after the data that came before it.
    failure: Option<Error>,
    position: RecordPosition,
    /// The stream may end between records with no `close_notify`.
    accepts_bare_end: bool,
    /// It has done so.
    has_ended: bool,
}

/// How far rustls has got in the current record, which it does not tell.
#[derive(Default)]
struct RecordPosition {
    header: [u8; HEADER_LEN],
    offset: usize,
}

impl RecordPosition {
    fn advance(&mut self, mut bytes: &[u8]) {
        while let Some(&next) = bytes.first() {
            let mut count = 1;
            match self.header.get_mut(self.offset) {
                Some(byte) => *byte = next,
                None => count = bytes.len().min(self.record_len() - self.offset),
            }
            bytes = &bytes[count..];
            self.offset += count;
            if self.offset == self.record_len() {
                self.offset = 0;
            }
        }
    }

    fn record_len(&self) -> usize {
        let [.., high, low] = self.header;
        HEADER_LEN + usize::from(u16::from_be_bytes([high, low]))
    }
}

impl Incoming {
    pub(super) fn check_intact(&self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    pub(super) fn fail(&mut self, failure: Error) {
        self.failure = Some(failure);
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(super) fn begin(&mut self) {
        self.has_begun = true;
    }

    /// Waits for the next `N` bytes and leaves them unread, or returns `None` if the stream ends.
    pub(super) fn peek<const N: usize>(&mut self, link: &Link<'_>) -> Result<Option<&[u8; N]>> {
        while self.unread.len() < N {
            let end = self.unread.end;
            self.buffer.resize(MIN_BUFFER.max(end + N), 0);
            match link.read(&mut self.buffer[end..])? {
                0 => break,
                count => self.unread.end += count,
            }
        }
        Ok(self.buffer[self.unread.clone()].first_chunk())
    }

    /// Offers the unread bytes to `read`, which returns how many it took.
    pub(super) fn consume(
        &mut self,
        read: impl FnOnce(&mut &[u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let unread = &self.buffer[self.unread.clone()];
        let count = read(&mut &*unread)?;
        self.position.advance(&unread[..count]);
        self.unread.start += count;
        Ok(())
    }

    /// Reads the transport if nothing is left, and returns false at the end of its stream.
    pub(super) fn fill(&mut self, link: &Link<'_>) -> Result<bool> {
        if self.unread.is_empty() {
            if self.unread.end == self.buffer.len() {
                let size = (2 * self.buffer.len()).clamp(MIN_BUFFER, MAX_BUFFER);
                self.buffer.resize(size, 0);
            }
            self.unread = 0..0;
            self.unread.end = link.read(&mut self.buffer)?;
        }
        Ok(!self.unread.is_empty())
    }

    /// Gives rustls as much as it takes at once.
    fn feed(&mut self, session: &mut Connection, is_write_closed: bool) -> Result<()> {
        self.consume(|bytes| session.read_tls(bytes))?;
        let mut process = || session.process_new_packets().map(drop);
        let processed = if is_write_closed {
            // A debug build of rustls asserts that it needs no alert after `close_notify`, which
            // a bad record from the peer disproves.
            panic::catch_unwind(AssertUnwindSafe(process))
                .unwrap_or_else(|_| Err(rustls::Error::General("bad record".into())))
        } else {
            process()
        };
        processed.map_err(invalid_data)
    }
}

impl Stream {
    pub(in crate::tls) fn add_received(&self, bytes: &[u8]) {
        let incoming = &mut *self.incoming.lock();
        incoming.buffer = [&incoming.buffer[incoming.unread.clone()], bytes].concat();
        incoming.unread = 0..incoming.buffer.len();
    }

    #[cfg(feature = "http")]
    pub(in crate::tls) fn accept_bare_eof(&self) {
        self.incoming.lock().accepts_bare_end = true;
    }

    pub(in crate::tls) fn read(self: &Arc<Self>, buf: &mut [u8]) -> Result<usize> {
        let result = self.while_open(OP, || {
            if buf.is_empty() {
                return Ok(0);
            }
            self.handshake_for(OP, &self.read_deadline)?;
            let mut incoming = self.lock(OP, &self.incoming)?;
            self.check(OP, &self.read_deadline)?;
            let mut steps = 0u64;
            loop {
                match self.read_buffered(&mut incoming, buf) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    result => {
                        self.has_read.store(true, Relaxed);
                        return result.map_err(|error| self.error(OP, error));
                    }
                }
                incoming.check_intact()?;
                no_yield(|| self.receive_and_reply(&self.link(), &mut incoming))?;
                steps += 1;
                if steps.is_multiple_of(STEPS_BETWEEN_YIELDS) {
                    maybe_yield();
                }
            }
        });
        maybe_yield();
        result
    }

    /// Fills `buf` from all the records that have arrived, and does not read the transport.
    pub(super) fn read_buffered(
        self: &Arc<Self>,
        incoming: &mut Incoming,
        buf: &mut [u8],
    ) -> io::Result<usize> {
        if incoming.has_ended {
            return Ok(0);
        }
        let mut filled = self.session().reader().read(buf)?;
        while (1..buf.len()).contains(&filled)
            && !incoming.unread.is_empty()
            && incoming.failure.is_none()
        {
            // It cannot wait or fail while there are unread bytes.
            let _ = self.receive_and_reply(&self.link(), incoming);
            match self.session().reader().read(&mut buf[filled..]) {
                Ok(count @ 1..) => filled += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // The next read finds the same end.
                _ => break,
            }
        }
        Ok(filled)
    }

    /// Decrypts what has arrived, since a session ticket is not data and `close_notify` is the end.
    pub(in crate::tls) fn liveness(self: &Arc<Self>) -> Liveness {
        let mut idle = self.state().and_then(|_| self.incoming.try_lock());
        for _ in 0..MAX_PROBES {
            let below = self.transport.liveness();
            if below == Liveness::Dead || self.closed.load(SeqCst) {
                return Liveness::Dead;
            }
            let Some(incoming) = &mut idle else {
                return Liveness::Unknown;
            };
            if incoming.failure.is_some() {
                return Liveness::Dead;
            }
            let Ok(session) = self.session().process_new_packets() else {
                return Liveness::Dead;
            };
            if session.peer_has_closed() {
                return Liveness::Dead;
            } else if session.plaintext_bytes_to_read() > 0 {
                return Liveness::Readable;
            } else if incoming.unread.is_empty() && below != Liveness::Readable {
                return below;
            }
            match self.receive_available(incoming) {
                Err(error) if is_resumable(&error) => break,
                Err(error) => incoming.failure = Some(error),
                Ok(()) => {}
            }
        }
        Liveness::Readable
    }

    /// Takes in what has arrived, whatever the read deadline and the caller's context.
    fn receive_available(self: &Arc<Self>, incoming: &mut Incoming) -> Result<()> {
        let (limit, _) = Context::background().with_timeout(PROBE_LIMIT);
        self.read_deadline.while_cleared(
            |t| self.transport.set_read_deadline(t),
            || limit.run_alone(|| self.receive_and_reply(&self.link(), incoming)),
        )
    }

    pub(super) fn receive_and_reply(
        self: &Arc<Self>,
        link: &Link<'_>,
        incoming: &mut Incoming,
    ) -> Result<()> {
        if self.receive(OP, link, incoming)? {
            self.overdue.store(true, SeqCst);
            self.send_overdue();
        }
        Ok(())
    }

    /// Moves some bytes from the transport into the session, and returns whether it has a reply.
    ///
    /// An error is the transport's. One that ends the stream is left in `incoming`.
    pub(super) fn receive(
        &self,
        op: &'static str,
        link: &Link<'_>,
        incoming: &mut Incoming,
    ) -> Result<bool> {
        if !incoming.fill(link)? {
            incoming.has_ended = incoming.accepts_bare_end && incoming.position.offset == 0;
            incoming.failure = Some(self.error(op, Cause::UnexpectedEof));
            return Ok(false);
        }
        let mut session = self.session();
        let fed = incoming.feed(&mut session, self.write_closed.load(SeqCst));
        let has_reply = session.wants_write();
        drop(session);
        incoming.failure = fed.err().map(|error| self.error(op, error));
        Ok(has_reply)
    }
}
