//! From the transport, through rustls, to the reader.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustls::Connection;

use super::Stream;
use super::shared::protocol_error;
use crate::net::{Cause, DynConn, Error, Result};

const OP: &str = "read";

/// The buffer starts small, for the many conns that are idle, and doubles when a read fills it.
const MIN_BUFFER: usize = 2 << 10;
const MAX_BUFFER: usize = 32 << 10;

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
    fn feed(&mut self, session: &mut Connection) -> io::Result<()> {
        self.unread.start += session.read_tls(&mut &self.buffer[self.unread.clone()])?;
        session.process_new_packets().map_err(protocol_error)?;
        Ok(())
    }
}

impl Stream {
    pub(in crate::tls) fn add_received(&self, bytes: &[u8]) {
        let incoming = &mut *self.incoming.lock();
        incoming.buffer = [&incoming.buffer[incoming.unread.clone()], bytes].concat();
        incoming.unread = 0..incoming.buffer.len();
    }

    pub(in crate::tls) fn read(self: &Arc<Self>, buf: &mut [u8]) -> Result<usize> {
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
                if self.receive(OP, &mut incoming)? {
                    self.overdue.store(true, SeqCst);
                    self.send_overdue();
                }
            }
        })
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
        let fed = incoming.feed(&mut session);
        let has_reply = session.wants_write();
        drop(session);
        incoming.failure = fed.err().map(|error| self.error(op, error));
        Ok(has_reply)
    }
}
