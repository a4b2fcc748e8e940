//! Who listens on which channel.

use std::collections::HashMap;
use std::sync::Arc;

use gonet::sync::Mutex;

use crate::outbox::Outbox;
use crate::reply::Reply;

#[derive(Default)]
pub(crate) struct Broker {
    channels: Mutex<HashMap<Vec<u8>, Vec<Arc<Outbox>>>>,
}

impl Broker {
    /// Queues `confirmation` under the lock, so that exactly the later messages follow it.
    pub(crate) fn subscribe(&self, channel: &[u8], outbox: &Arc<Outbox>, confirmation: &Reply) {
        let mut channels = self.channels.lock();
        let listeners = channels.entry(channel.to_vec()).or_default();
        if !listeners.iter().any(|other| Arc::ptr_eq(other, outbox)) {
            listeners.push(Arc::clone(outbox));
        }
        outbox.push(confirmation);
    }

    pub(crate) fn unsubscribe(&self, channel: &[u8], outbox: &Arc<Outbox>) {
        let mut channels = self.channels.lock();
        if let Some(listeners) = channels.get_mut(channel) {
            listeners.retain(|other| !Arc::ptr_eq(other, outbox));
            if listeners.is_empty() {
                channels.remove(channel);
            }
        }
    }

    /// Returns how many subscribers the message was queued for. It waits for none of them.
    pub(crate) fn publish(&self, channel: &[u8], text: &[u8]) -> usize {
        let message = Reply::Array([b"message", channel, text].map(Reply::bulk).into());
        let channels = self.channels.lock();
        let listeners = channels.get(channel).into_iter().flatten();
        listeners.filter(|outbox| outbox.push(&message)).count()
    }
}
