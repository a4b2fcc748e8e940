//! The handshake, which any caller may start, and any other carry on if that one gives up.
//!
//! It checks that the peer speaks TLS at all. A server may then read the client's hello, and make its
//! session with the configuration for that client. From there on both ends exchange flights.

use std::sync::Arc;

use rustls::server::{Accepted, AcceptedAlert, Acceptor};
use rustls::{AlertDescription, Connection, ContentType, ProtocolVersion};

use super::close::LINGER;
use super::deadline::Deadline;
use super::read::Incoming;
use super::write::Outgoing;
use super::{Link, Stream, is_resumable};
use crate::context::Context;
use crate::net::{Cause, Error, Result};
use crate::tls::error::{HEADER_LEN, invalid_data};
use crate::tls::{ClientHello, ConnectionState, RecordHeaderError, ServerConfig};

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

/// How far a server has got with the client's hello.
pub(super) struct PendingHello {
    config: ServerConfig,
    acceptor: Acceptor,
    /// The whole hello, while the configuration is being chosen.
    accepted: Option<Accepted>,
}

impl PendingHello {
    pub(super) fn new(config: ServerConfig) -> Box<Self> {
        Box::new(Self {
            config,
            acceptor: Acceptor::default(),
            accepted: None,
        })
    }
}

/// Like [`Stream::receive`], these return only errors after which the handshake may be resumed, and
/// leave any other in `incoming`.
impl Stream {
    /// Reads the first header before rustls does, which would answer another protocol with an alert.
    fn check_first_header(&self, link: &Link<'_>, incoming: &mut Incoming) -> Result<()> {
        let Some(&header) = incoming.peek::<HEADER_LEN>(link)? else {
            incoming.fail(self.error(OP, Cause::UnexpectedEof));
            return Ok(());
        };
        incoming.begin();
        if !matches!(
            header[0].into(),
            ContentType::Handshake | ContentType::Alert
        ) {
            incoming.fail(self.error(OP, invalid_data(RecordHeaderError::new(header))));
        }
        Ok(())
    }

    /// Takes one step towards the session: reads more of the hello, or chooses the configuration.
    fn accept_hello(
        &self,
        link: &Link<'_>,
        hello: &mut PendingHello,
        incoming: &mut Incoming,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let step = match hello.accepted.take() {
            Some(accepted) => self.start_session(hello, accepted, outgoing),
            None if !incoming.fill(link)? => Err(Cause::UnexpectedEof.into()),
            None => read_hello(hello, incoming, outgoing),
        };
        match step {
            Err(interruption) if hello.accepted.is_some() => return Err(interruption),
            Err(failure) => incoming.fail(self.error(OP, failure)),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Puts `accepted` back if the caller's context interrupts the choice.
    fn start_session(
        &self,
        hello: &mut PendingHello,
        accepted: Accepted,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        let chosen = hello.config.for_client(&ClientHello {
            message: accepted.client_hello(),
            transport: &self.transport,
        });
        let mut config = match chosen {
            Ok(config) => config,
            Err(error) => {
                if is_resumable(&error) && Context::current().err().is_some() {
                    hello.accepted = Some(accepted);
                } else {
                    outgoing.push(&fatal_alert(AlertDescription::InternalError));
                }
                return Err(error);
            }
        };
        // The session handles the hello as it is made, which is too late for `reject_early_data`.
        if config.max_early_data_size > 0 {
            Arc::make_mut(&mut config).max_early_data_size = 0;
        }
        let session = accepted.into_connection(config);
        self.set_session(session.map_err(|why| refuse(why, outgoing))?.into());
        Ok(())
    }
}

fn read_hello(
    hello: &mut PendingHello,
    incoming: &mut Incoming,
    outgoing: &mut Outgoing,
) -> Result<()> {
    incoming.consume(|bytes| hello.acceptor.read_tls(bytes))?;
    let accepted = hello.acceptor.accept();
    hello.accepted = accepted.map_err(|why| refuse(why, outgoing))?;
    Ok(())
}

/// Queues the alert, and returns the error.
fn refuse((error, mut alert): (rustls::Error, AcceptedAlert), outgoing: &mut Outgoing) -> Error {
    let mut record = Vec::new();
    let written = alert.write_all(&mut record);
    written.expect("a Vec takes every write");
    outgoing.push(&record);
    invalid_data(error)
}

/// An unencrypted record, for a failure that comes before there is a session to make one.
fn fatal_alert(description: AlertDescription) -> [u8; 7] {
    [ContentType::Alert.into(), 3, 3, 0, 2, 2, description.into()]
}
