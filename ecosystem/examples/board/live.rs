//! What the server pushes: news of uploads as server-sent events, and a chat over WebSockets.

use std::io::Write;
use std::time::Duration;

use gonet::context::Context;
use gonet::http::{self, Method, Request, ResponseWriter};
use gonet::sync::{Chan, Mutex};
use gonet::{defer, net, runtime, select, time};
use gonet_ecosystem::websocket::{Message, Upgrader, Writer};
use serde_json::{Value, json};

use crate::Board;

const MAX_MESSAGE: usize = 4096;
const MAX_QUEUED: usize = 256;
/// The pause after each of a user's messages, so that nobody can fill the others' queues.
const CHAT_PAUSE: Duration = Duration::from_millis(100);
/// How long a stream or socket may be quiet. A proxy would close one that stayed so.
const HEARTBEAT: Duration = Duration::from_secs(20);
const GOING_AWAY: u16 = 1001;
const TRY_AGAIN_LATER: u16 = 1013;

impl Board {
    pub(crate) fn stream_news(&self, w: &mut ResponseWriter, r: &Request) -> http::Result<()> {
        self.user(r)?;
        w.set_header("content-type", "text/event-stream")?;
        w.set_header("cache-control", "no-store")?;
        if r.method() == Method::HEAD {
            return Ok(());
        }
        let inbox = self.news.subscribe();
        defer! { self.news.unsubscribe(&inbox) }
        let shutdown = r.shutdown_context();
        loop {
            w.flush()?;
            select! {
                recv(inbox) -> news => match news {
                    // JSON has no line breaks, with which a user's text could forge an event.
                    Some(json) => write!(w, "data: {json}\n\n")?,
                    None => return Ok(()),
                },
                recv(time::after(HEARTBEAT)) => w.write_all(b":\n\n")?,
                recv(r.context().done()) => return Ok(()),
                recv(shutdown.done()) => return Ok(()),
            }
        }
    }

    pub(crate) fn chat(&self, w: &mut ResponseWriter, r: &Request) -> http::Result<()> {
        let user = self.user(r)?;
        self.chats.add(1);
        defer! { self.chats.done() }
        runtime::scope(|s| {
            let inbox = self.room.subscribe();
            defer! { self.room.unsubscribe(&inbox) }
            // It refuses the pages of other sites, whose sockets would carry the user's cookie too.
            let upgrader = Upgrader::new().max_message_size(MAX_MESSAGE);
            let (mut reader, writer) = upgrader.upgrade(w, r)?;
            let (lines, shutdown) = (inbox.clone(), r.shutdown_context());
            s.go(move || send_lines(&writer, &lines, &shutdown));
            while let Some(Message::Text(text)) = reader.recv()? {
                self.room.publish(&json!({ "user": user, "text": text }));
                time::sleep(CHAT_PAUSE);
            }
            Ok(())
        })
    }
}

/// Once this has closed the socket, or failed, the socket's reader ends too.
fn send_lines(writer: &Writer, lines: &Chan<String>, shutdown: &Context) -> net::Result<()> {
    loop {
        select! {
            recv(lines) -> line => match line {
                Some(line) => writer.send(line)?,
                None => return writer.close(TRY_AGAIN_LATER, ""),
            },
            recv(time::after(HEARTBEAT)) => writer.ping()?,
            recv(shutdown.done()) => return writer.close(GOING_AWAY, ""),
        }
    }
}

/// Passes each message to every subscriber. One that falls behind is dropped, and delays nobody.
#[derive(Default)]
pub(crate) struct Topic {
    inboxes: Mutex<Vec<Chan<String>>>,
}

impl Topic {
    pub(crate) fn publish(&self, message: &Value) {
        let json = message.to_string();
        for inbox in self.inboxes.lock().iter() {
            if inbox.try_send(json.clone()).is_err() {
                inbox.close();
            }
        }
    }

    fn subscribe(&self) -> Chan<String> {
        let inbox = Chan::new(MAX_QUEUED);
        self.inboxes.lock().push(inbox.clone());
        inbox
    }

    fn unsubscribe(&self, inbox: &Chan<String>) {
        self.inboxes.lock().retain(|other| other != inbox);
        inbox.close();
    }
}
