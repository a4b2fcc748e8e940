//! Serving a connection, with a goroutine that reads and executes, and one that writes.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use gonet::context::Context;
use gonet::io::BufReader;
use gonet::net::{self, DynConn};
use gonet::runtime::{self, Builder};
use gonet::{defer, time};

use crate::broker::Broker;
use crate::client::Client;
use crate::outbox::Outbox;
use crate::reply::Reply;
use crate::request;
use crate::store::Store;

/// How long a client has to hang up after the last reply.
const LINGER: Duration = Duration::from_secs(1);

/// What all clients share.
pub(crate) struct Server {
    store: Store,
    broker: Broker,
    idle: Duration,
    /// Ends the wait for a client, and for a client's next request.
    pub(crate) draining: Context,
    /// Ends every other read and write.
    pub(crate) halted: Context,
}

impl Server {
    pub(crate) fn new(idle: Duration, draining: Context, halted: Context) -> Self {
        Self {
            store: Store::default(),
            broker: Broker::default(),
            idle,
            draining,
            halted,
        }
    }

    pub(crate) fn serve(&self, c: &DynConn) {
        match self.halted.run(|| self.converse(c)) {
            // Whoever closed the conn has said why.
            Err(error) if !error.is_closed() => eprintln!("{error}"),
            _ => {}
        }
    }

    fn converse(&self, c: &DynConn) -> net::Result<()> {
        let outbox = Arc::new(Outbox::new(c.clone()));
        runtime::scope(|s| {
            Builder::new().go_scoped(s, || self.halted.run(|| outbox.deliver(self.idle)))?;
            defer! { outbox.close() }
            match self.answer_requests(c, &outbox) {
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    outbox.push(&Reply::error(format!("Protocol error: {error}")));
                    Ok(())
                }
                result => result,
            }
        })?;

        // Closing with input unread sends a reset, which can destroy the replies on their way.
        c.close_write()?;
        c.set_read_deadline(time::from_now(LINGER))?;
        let _ = io::copy(&mut &*c, &mut io::sink());
        Ok(())
    }

    fn answer_requests(&self, c: &DynConn, outbox: &Arc<Outbox>) -> net::Result<()> {
        let mut reader = BufReader::new(c.clone());
        let mut client = Client::new(&self.store, &self.broker, Arc::clone(outbox));
        while outbox.wait_for_room() {
            let deadline = time::from_now(self.idle).filter(|_| !client.is_subscribed());
            c.set_read_deadline(deadline)?;
            if !self.request_begins(&mut reader)? {
                break;
            }
            if let [name, args @ ..] = &request::read(&mut reader)?[..] {
                client.execute(name, args);
            }
        }
        Ok(())
    }

    /// Waits for the first byte of a request, unless the client hangs up or the server drains.
    fn request_begins(&self, reader: &mut BufReader) -> net::Result<bool> {
        match self.draining.run(|| reader.peek(1)) {
            Err(error) if error.is_canceled() => Ok(false),
            first => Ok(first?.is_some()),
        }
    }
}
