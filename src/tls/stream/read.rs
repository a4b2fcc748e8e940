//! From the transport, through rustls, to the reader.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustls::Connection;

use super::Stream;
use super::shared::is_pause;
use crate::context::Context;
use crate::net::{Cause, DynConn, Error, Liveness, Result};
use crate::runtime::maybe_yield;

const OP: &str = "read";

/// The buffer starts small, for the many conns that are idle, and doubles when a read fills it.
const MIN_BUFFER: usize = 2 << 10;
const MAX_BUFFER: usize = 32 << 10;
/// How many reads `liveness` spends on a peer that sends records with no data in them.
const MAX_PROBES: usize = 16;
/// Ends such a read if the transport was wrong to call itself readable.
const PROBE_LIMIT: Duration = Duration::from_secs(1);

/// Bytes from the transport that rustls has not had yet.
#[derive(Default)]
pub(super) struct Incoming {
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// What ended the stream, for every read after the data that came before it.
    failure: Option<Error>,
}

impl Incoming {
    pub(super) fn check_intact(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Reads the transport if nothing is left, and returns false at the end of its stream.
    fn fill(&mut self, transport: &DynConn) -> Result<bool> {
        if self.unread.is_empty() {
            if self.unread.end == self.buffer.len() {
                let size = (2 * self.buffer.len()).clamp(MIN_BUFFER, MAX_BUFFER);
                self.buffer.resize(size, 0);
            }
            self.unread = 0..0;
            self.unread.end = transport.read(&mut self.buffer)?;
        }
        Ok(!self.unread.is_empty())
    }

    /// Gives rustls as much as it takes at once.
    fn feed(&mut self, session: &mut Connection, is_shut: bool) -> io::Result<()> {
        self.unread.start += session.read_tls(&mut &self.buffer[self.unread.clone()])?;
        let mut process = || session.process_new_packets().map(drop);
        let processed = if is_shut {
            // A debug build of rustls asserts that it needs no alert after `close_notify`, which
            // a bad record from the peer disproves.
            panic::catch_unwind(AssertUnwindSafe(process))
                .unwrap_or_else(|_| Err(rustls::Error::General("bad record".into())))
        } else {
            process()
        };
        processed.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }
}

impl Stream {
    pub(in crate::tls) fn add_received(&self, bytes: &[u8]) {
        let incoming = &mut *self.incoming.lock();
        incoming.buffer = [&incoming.buffer[incoming.unread.clone()], bytes].concat();
        incoming.unread = 0..incoming.buffer.len();
    }

    pub(in crate::tls) fn read(self: &Arc<Self>, buf: &mut [u8]) -> Result<usize> {
        maybe_yield();
        self.while_open(OP, || {
            self.handshake_for(OP, &self.read_deadline)?;
            let mut incoming = self.turn(OP, &self.incoming)?;
            self.check(OP, &self.read_deadline)?;
            loop {
                match self.session.lock().reader().read(buf) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    result => return result.map_err(|error| self.error(OP, error)),
                }
                incoming.check_intact()?;
                self.receive_and_reply(&mut incoming)?;
            }
        })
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
            let Ok(session) = self.session.lock().process_new_packets() else {
                return Liveness::Dead;
            };
            if session.peer_has_closed() {
                return Liveness::Dead;
            } else if session.plaintext_bytes_to_read() > 0 {
                return Liveness::Readable;
            } else if incoming.unread.is_empty() && below != Liveness::Readable {
                return below;
            }
            match self.probe(incoming) {
                Err(error) if is_pause(&error) => break,
                Err(error) => incoming.failure = Some(error),
                Ok(()) => {}
            }
        }
        Liveness::Readable
    }

    /// Takes in what has arrived, whatever the read deadline and the caller's context.
    fn probe(self: &Arc<Self>, incoming: &mut Incoming) -> Result<()> {
        let (limit, _) = Context::background().with_timeout(PROBE_LIMIT);
        self.read_deadline.lift_for(
            |t| self.transport.set_read_deadline(t),
            || limit.run_alone(|| self.receive_and_reply(incoming)),
        )
    }

    fn receive_and_reply(self: &Arc<Self>, incoming: &mut Incoming) -> Result<()> {
        if self.receive(OP, incoming)? {
            self.overdue.store(true, SeqCst);
            self.send_overdue();
        }
        Ok(())
    }

    /// Moves some bytes from the transport into the session, and returns whether it has a reply.
    ///
    /// An error is the transport's. One that ends the stream is left in `incoming`.
    pub(super) fn receive(&self, op: &'static str, incoming: &mut Incoming) -> Result<bool> {
        if !incoming.fill(&self.transport)? {
            incoming.failure = Some(self.error(op, Cause::UnexpectedEof));
            return Ok(false);
        }
        let mut session = self.session.lock();
        let fed = incoming.feed(&mut session, self.shut.load(SeqCst));
        let has_reply = session.wants_write();
        drop(session);
        incoming.failure = fed.err().map(|error| self.error(op, error));
        Ok(has_reply)
    }
}
