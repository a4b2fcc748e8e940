//! What a client's commands do.

use std::collections::HashSet;
use std::sync::Arc;

use crate::broker::Broker;
use crate::outbox::Outbox;
use crate::reply::Reply;
use crate::store::Store;

const MAX_CHANNELS: usize = 1024;
const MAX_CHANNEL_NAME: usize = 1024;
/// How much of an unknown command's name an error repeats.
const MAX_QUOTED: usize = 128;

/// One client's state. Dropping it ends its subscriptions.
pub(crate) struct Client<'a> {
    store: &'a Store,
    broker: &'a Broker,
    outbox: Arc<Outbox>,
    channels: HashSet<Vec<u8>>,
}

impl<'a> Client<'a> {
    pub(crate) fn new(store: &'a Store, broker: &'a Broker, outbox: Arc<Outbox>) -> Self {
        Self {
            store,
            broker,
            outbox,
            channels: HashSet::new(),
        }
    }

    pub(crate) fn is_subscribed(&self) -> bool {
        !self.channels.is_empty()
    }

    /// Runs a command, and queues what it answers.
    pub(crate) fn execute(&mut self, name: &[u8], args: &[Vec<u8>]) {
        let quoted = name[..name.len().min(MAX_QUOTED)].escape_ascii();
        let reply = match (&name.to_ascii_uppercase()[..], args) {
            (b"SUBSCRIBE", [_, ..]) => return args.iter().for_each(|name| self.subscribe(name)),
            // A subscriber takes whatever arrives for a message, so this has the shape of one.
            (b"PING", [] | [_]) if self.is_subscribed() => {
                Reply::Array(vec![Reply::bulk(b"pong"), Reply::bulk(&args.concat())])
            }
            _ if self.is_subscribed() => Reply::error(format!(
                "Can't execute '{quoted}': only SUBSCRIBE and PING are allowed in this context"
            )),
            (b"PING", []) => Reply::Status("PONG"),
            (b"PING" | b"ECHO", [text]) => Reply::bulk(text),
            (b"GET", [key]) => self.store.get(key),
            (b"SET", [key, value]) => self.store.set(key, value),
            (b"SET", [_, _, ..]) => Reply::error("SET takes no options"),
            (b"DEL", [_, ..]) => self.store.delete(args),
            (b"INCR", [key]) => self.store.increment(key),
            (b"PUBLISH", [channel, text]) => Reply::count(self.broker.publish(channel, text)),
            (
                b"PING" | b"ECHO" | b"GET" | b"SET" | b"DEL" | b"INCR" | b"PUBLISH" | b"SUBSCRIBE",
                _,
            ) => Reply::error(format!("wrong number of arguments for '{quoted}' command")),
            _ => Reply::error(format!("unknown command '{quoted}'")),
        };
        self.outbox.push(&reply);
    }

    fn subscribe(&mut self, channel: &[u8]) {
        let is_full = self.channels.len() == MAX_CHANNELS && !self.channels.contains(channel);
        if is_full || channel.len() > MAX_CHANNEL_NAME {
            self.outbox.push(&Reply::error(format!(
                "the limit is {MAX_CHANNELS} channels, with names of {MAX_CHANNEL_NAME} bytes"
            )));
            return;
        }
        self.channels.insert(channel.to_vec());
        let confirmation = Reply::Array(vec![
            Reply::bulk(b"subscribe"),
            Reply::bulk(channel),
            Reply::count(self.channels.len()),
        ]);
        self.broker.subscribe(channel, &self.outbox, &confirmation);
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        for channel in &self.channels {
            self.broker.unsubscribe(channel, &self.outbox);
        }
    }
}
