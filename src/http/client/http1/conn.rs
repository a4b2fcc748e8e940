//! One HTTP/1 conn, which whoever holds it drives.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::Version;
use hyper::client::conn::http1::{Builder, Connection, SendRequest};

use super::link::{Io, Link};
use super::outgoing::Outgoing;
use crate::http::client::owned::Owned;
use crate::http::client::signal::Signal;
use crate::http::{Error, Result};
use crate::io::BufReader;
use crate::net::{DynConn, Liveness};

/// hyper panics if a response has more fields than a `HeaderMap` can hold.
const MAX_FIELDS: usize = 10_000;
/// What hyper's buffers may grow to, unless the limit on a head needs more.
const MAX_BUFFER: usize = 256 << 10;
/// How often one poll goes round before it lets the caller's neighbours run.
const MAX_ROUNDS: usize = 16;

/// The most that the head of a response may have.
#[derive(Clone, Copy)]
pub(in crate::http::client) struct HeadLimits {
    pub(in crate::http::client) bytes: usize,
    /// `None` is hyper's own limit of 100, the only one for which it need not fill two tables before
    /// it parses each response.
    pub(in crate::http::client) fields: Option<usize>,
}

pub(in crate::http::client) struct Conn {
    pub(super) sender: SendRequest<Outgoing>,
    pub(super) link: Arc<Link>,
    pub(super) max_head: usize,
    /// That of the last response. A conn that has had one may have died while idle.
    pub(super) version: Option<Version>,
    /// Whether a request with a body is in progress. The kernel may still hold some of that body.
    pub(super) is_uploading: bool,
    /// `None` once hyper has finished with the conn.
    connection: Option<Connection<Io, Outgoing>>,
    /// Whether it finished with an error.
    pub(super) has_failed: bool,
    /// What hyper had read ahead by then.
    unread: Bytes,
    /// hyper is always polled with this, whoever polls. So the wakes between its own parts cost
    /// little, and none goes to an earlier user of the conn.
    waker: Waker,
    signal: Arc<Signal>,
    /// The pool's.
    watcher: Waker,
    owned: Owned,
}

impl Conn {
    /// `watcher` is woken when the conn is dropped, and as [`watch`](Self::watch) says.
    pub(in crate::http::client) fn new(
        socket: DynConn,
        limits: HeadLimits,
        watcher: Waker,
    ) -> Result<Box<Self>> {
        let owned = Owned::new(&socket);
        let link = Arc::new(Link::new(socket));
        let mut builder = Builder::new();
        builder
            .title_case_headers(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .max_buf_size(limits.bytes.saturating_add(1).max(MAX_BUFFER));
        if let Some(fields) = limits.fields {
            builder.max_headers(fields.min(MAX_FIELDS));
        }
        // HTTP/1 has no handshake, so this is ready at once.
        let handshake = crate::block_on(builder.handshake(Io(Arc::clone(&link))));
        let (sender, connection) = handshake.map_err(Error::from_hyper)?;
        let signal = Arc::<Signal>::default();
        signal.set();
        Ok(Box::new(Self {
            sender,
            link,
            max_head: limits.bytes,
            version: None,
            is_uploading: false,
            connection: Some(connection),
            has_failed: false,
            unread: Bytes::new(),
            waker: Arc::clone(&signal).into(),
            signal,
            watcher,
            owned,
        }))
    }

    /// Polls `goal`, and hyper for as long as that has anything to do.
    pub(super) fn drive<T>(
        &mut self,
        cx: &Context<'_>,
        mut goal: impl FnMut(&Self, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.signal.unwatch();
        for _ in 0..MAX_ROUNDS {
            self.step();
            if let ready @ Poll::Ready(_) = goal(self, &mut Context::from_waker(&self.waker)) {
                return ready;
            }
            if !self.signal.is_set() && !self.signal.watch(cx.waker()) {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Has hyper polled at the next chance, though nothing has woken it.
    pub(super) fn nudge(&self) {
        self.signal.set();
    }

    pub(super) fn is_finished(&self) -> bool {
        self.connection.is_none()
    }

    /// Whether the conn can carry another request, as far as is known without a system call.
    pub(in crate::http::client) fn is_reusable(&mut self) -> bool {
        self.signal.unwatch();
        self.step();
        !self.is_finished() && self.sender.is_ready() && !self.link.has_unsent()
    }

    /// Asks the kernel whether the server has closed, which the poller may not have seen yet.
    pub(in crate::http::client) fn is_dead(&self) -> bool {
        matches!(
            self.link.conn.liveness(),
            Liveness::Dead | Liveness::Readable
        )
    }

    /// Has the watcher woken when something arrives, or now if something has.
    pub(in crate::http::client) fn watch(&self) {
        if self.signal.watch(&self.watcher) {
            self.watcher.wake_by_ref();
        }
    }

    /// Looks at what has woken a watched conn, if anything has. A TLS session ticket, for one, leaves
    /// the conn fit to use.
    pub(in crate::http::client) fn stays_idle(&mut self) -> bool {
        if !self.signal.is_set() {
            return true;
        }
        let is_reusable = self.is_reusable();
        self.watch();
        is_reusable
    }

    /// Whether the conn can carry a body of unknown length. Once a server has answered in HTTP/1.0,
    /// hyper speaks that too, and would send no body at all.
    pub(in crate::http::client) fn can_chunk(&self) -> bool {
        self.version != Some(Version::HTTP_10)
    }

    /// The conn of a response that has switched protocols, or opened a tunnel.
    pub(super) fn into_upgraded(mut self: Box<Self>) -> DynConn {
        self.finish();
        self.owned.release();
        BufReader::from_parts(self.link.conn.clone(), self.unread.to_vec()).into_conn()
    }

    /// Polls hyper if it has been woken. Its errors reach the response or the body by themselves.
    pub(super) fn step(&mut self) {
        if self.signal.take()
            && let Some(connection) = &mut self.connection
            && let Poll::Ready(result) =
                connection.poll_without_shutdown(&mut Context::from_waker(&self.waker))
        {
            self.has_failed = result.is_err();
            self.finish();
        }
    }

    /// Drops hyper's state, which fails whatever still waits for it.
    fn finish(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.unread = connection.into_parts().read_buf;
        }
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        if self.is_uploading || self.link.has_unsent() {
            self.owned.abort();
        }
        self.watcher.wake_by_ref();
    }
}
