//! The replies and messages that are on their way to one client.

use std::mem;
use std::time::Duration;

use gonet::net::DynConn;
use gonet::sync::{Cond, Mutex};
use gonet::time;

use crate::reply::Reply;

/// With this much queued, the client's own requests wait.
const HIGH_WATER: usize = 4 << 20;
/// Publishers do not wait, so a subscriber with this much queued is dropped.
const MAX_QUEUED: usize = 8 << 20;

/// Whatever is queued during one write goes out in the next, which is what makes pipelining pay.
pub(crate) struct Outbox {
    conn: DynConn,
    queue: Mutex<Queue>,
    changed: Cond,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    closed: bool,
}

impl Outbox {
    pub(crate) fn new(conn: DynConn) -> Self {
        Self {
            conn,
            queue: Mutex::default(),
            changed: Cond::new(),
        }
    }

    /// Queues `reply` without waiting for the client. Returns `false` if the client is gone.
    pub(crate) fn push(&self, reply: &Reply) -> bool {
        let mut queue = self.queue.lock();
        if queue.closed {
            return false;
        }
        if queue.bytes.len() >= MAX_QUEUED {
            drop(queue);
            self.drop_client(&format!("{MAX_QUEUED} bytes are waiting for it"));
            return false;
        }
        reply.encode(&mut queue.bytes);
        self.changed.broadcast();
        true
    }

    /// Waits until the client has caught up. Returns `false` if it is gone.
    pub(crate) fn wait_for_room(&self) -> bool {
        let is_full = |queue: &mut Queue| queue.bytes.len() >= HIGH_WATER && !queue.closed;
        !self.changed.wait_while(self.queue.lock(), is_full).closed
    }

    /// Takes no more. What is queued is still delivered.
    pub(crate) fn close(&self) {
        self.queue.lock().closed = true;
        self.changed.broadcast();
    }

    /// Writes until the outbox is closed and empty, or a write fails or outlasts `timeout`.
    pub(crate) fn deliver(&self, timeout: Duration) {
        while let Some(batch) = self.next_batch() {
            let armed = self.conn.set_write_deadline(time::from_now(timeout));
            if let Err(error) = armed.and_then(|()| self.conn.write(&batch)) {
                return self.drop_client(&error.to_string());
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<u8>> {
        let is_idle = |queue: &mut Queue| queue.bytes.is_empty() && !queue.closed;
        let batch = mem::take(&mut self.changed.wait_while(self.queue.lock(), is_idle).bytes);
        self.changed.broadcast();
        (!batch.is_empty()).then_some(batch)
    }

    /// Closing the conn wakes both of the client's goroutines.
    fn drop_client(&self, reason: &str) {
        self.close();
        if self.conn.close().is_ok() {
            eprintln!("dropped {}: {reason}", self.conn.remote_addr());
        }
    }
}
