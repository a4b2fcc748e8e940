//! The handshake, which any caller may start, and any other carry on if that one gives up.

use rustls::{Connection, ProtocolVersion};

use super::Stream;
use super::close::LINGER;
use super::deadline::Deadline;
use super::hello::PendingHello;
use super::link::Link;
use super::write::Outgoing;
use crate::context::Context;
use crate::net::Result;
use crate::tls::ConnectionState;

const OP: &str = "handshake";

/// The record that a TLS 1.3 client makes on reading the start of the server's flight.
const CHANGE_CIPHER_SPEC: &[u8] = &[20, 3, 3, 0, 1, 1];

impl Stream {
    pub(in crate::tls) fn handshake(&self) -> Result<()> {
        if self.state().is_some() {
            return Ok(());
        }
        self.while_open(OP, || {
            self.exchange_flights(&self.link(), &mut *self.lock(OP, &self.handshaking)?)
        })
    }

    /// Carries the handshake on, for the holder of `handshaking`, whose value `pending` is.
    pub(super) fn exchange_flights(
        &self,
        link: &Link<'_>,
        pending: &mut Option<Box<PendingHello>>,
    ) -> Result<()> {
        if self.state().is_some() {
            return Ok(());
        }
        let (mut incoming, mut outgoing) = (self.incoming.lock(), self.outgoing.lock());
        incoming.check_intact()?;
        loop {
            if pending.is_none() && self.send_flight(link, &mut outgoing)? {
                return Ok(());
            }
            match pending {
                _ if !incoming.has_begun() => self.check_first_header(link, &mut incoming)?,
                Some(hello) => self.accept_hello(link, hello, &mut incoming, &mut outgoing)?,
                None => drop(self.receive(OP, link, &mut incoming)?),
            }
            pending.take_if(|_| self.session.get().is_some());
            if let Err(failure) = incoming.check_intact() {
                // The failure matters more than whether its alert could be sent.
                let (linger, _) = Context::background().with_timeout(LINGER);
                let _ = linger.run(|| self.flush(link, &mut outgoing));
                return Err(failure);
            }
        }
    }

    /// Completes the handshake for a read or a write, within that call's own deadline.
    pub(super) fn handshake_for(&self, op: &'static str, deadline: &Deadline) -> Result<()> {
        while self.state().is_none() {
            self.check(op, deadline)?;
            deadline.interrupting(|| self.handshake()).transpose()?;
        }
        Ok(())
    }

    /// Sends what the peer is waiting for, and returns whether the handshake is complete.
    fn send_flight(&self, link: &Link<'_>, outgoing: &mut Outgoing) -> Result<bool> {
        let mut session = self.session();
        outgoing.collect(&mut session);
        let settled = ConnectionState::of(&session, self.server_name.as_deref());
        let can_wait = has_only_tickets_left(&session) || outgoing.is(CHANGE_CIPHER_SPEC);
        drop(session);
        // The peer is not waiting for those, and may be writing. Over a transport without a
        // buffer, a write from here would then never end.
        if !can_wait {
            self.send(link, outgoing)?;
        }
        if let Some(settled) = settled {
            self.state.get_or_init(|| settled);
        }
        Ok(self.state().is_some())
    }
}

/// All that a TLS 1.3 server says after the client's last flight is tickets for resuming.
fn has_only_tickets_left(session: &Connection) -> bool {
    matches!(session, Connection::Server(_))
        && !session.is_handshaking()
        && session.protocol_version() == Some(ProtocolVersion::TLSv1_3)
}
