//! The start of a handshake: checking that the peer speaks TLS, and choosing a server's session.

use std::sync::Arc;

use rustls::server::{Accepted, AcceptedAlert, Acceptor};
use rustls::{AlertDescription, ContentType};

use super::Stream;
use super::link::Link;
use super::read::Incoming;
use super::shared::is_resumable;
use super::write::Outgoing;
use crate::context::Context;
use crate::net::{Cause, Error, Result};
use crate::tls::error::{HEADER_LEN, invalid_data};
use crate::tls::{ClientHello, RecordHeaderError, ServerConfig};

const OP: &str = "handshake";

/// How far a server whose configuration depends on the client has got with the client's hello.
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
    pub(super) fn check_first_header(
        &self,
        link: &Link<'_>,
        incoming: &mut Incoming,
    ) -> Result<()> {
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
    pub(super) fn accept_hello(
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
