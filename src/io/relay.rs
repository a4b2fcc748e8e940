//! Copying both ways at once, as a proxy does: the public calls and their options.

use std::time::Duration;

use super::two_way::TwoWay;
use crate::net::{Conn, Result};

/// Runs a [`copy`](super::copy) each way until both have ended, and returns the counts from `a` to
/// `b` and from `b` to `a`.
///
/// One copy runs on a new goroutine, under the caller's context. There is no time limit: for that,
/// use a [`Relay`].
///
/// ```
/// use gonet::{go, io, net};
///
/// let ((client, front), (back, server)) = (net::buffered_pipe(64), net::buffered_pipe(64));
/// let proxy = go(move || io::copy_bidirectional(&front, &back));
///
/// client.write(b"request")?;
/// client.close_write()?;
/// assert_eq!(std::io::read_to_string(&server)?, "request");
/// server.write(b"reply")?;
/// server.close()?;
/// assert_eq!(std::io::read_to_string(&client)?, "reply");
/// assert_eq!(proxy.join().unwrap()?, (7, 5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # How it ends
///
/// | on one conn | then |
/// | --- | --- |
/// | the stream ends | The other conn gets a [`close_write`](Conn::close_write), and the opposite copy goes on. A conn that has no half-close is closed instead, which ends both. |
/// | a read fails | What has been copied from it is delivered, and both conns are [aborted](Conn::abort), so that a truncated stream is not mistaken for a complete one. |
/// | a write fails | The opposite copy goes on, since the peer may have sent a reply before it left. Input that can no longer be forwarded is discarded. Then both conns are aborted. |
/// | the stream has ended, and then the peer resets | That counts as a failed read, without waiting for the next write. |
/// | the peer of a Unix socket or a pipe closes it altogether | The relay ends without an error once its stream has been copied. |
///
/// The last two need a socket or a pipe, which may be under TLS or under a wrapper that
/// [embeds](crate::embed) it.
///
/// After a failure, delivery is given up once nothing has moved for five seconds. If a write fails
/// although its peer is still there, as at a deadline, the opposite copy gets half a second. The end
/// of the caller's context aborts both conns at once.
///
/// # Errors
///
/// The first error of either copy, or a failure to start the goroutine. The error's
/// [`bytes_transferred`](crate::net::Error::bytes_transferred) is the sum of both ways.
///
/// # Panics
///
/// If a method of either conn panics.
#[doc(alias("proxy", "relay"))]
pub fn copy_bidirectional(a: &dyn Conn, b: &dyn Conn) -> Result<(u64, u64)> {
    Relay::new().run(a, b)
}

/// [`copy_bidirectional`] with timeouts.
///
/// Both count time in which no data moves in either direction, so neither ends a long transfer.
/// They do not change the conns' deadlines. A timeout is never early, and can be late by an eighth
/// of its length.
///
/// ```
/// use gonet::{io::Relay, net};
/// use std::time::Duration;
///
/// let relay = Relay::new()
///     .idle_timeout(Duration::from_secs(300))
///     .half_close_timeout(Duration::from_millis(20));
///
/// let ((client, front), (back, _silent)) = (net::buffered_pipe(64), net::buffered_pipe(64));
/// client.close_write()?;
/// assert!(relay.run(&front, &back).unwrap_err().is_timeout());
/// # Ok::<(), net::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is copied until `run`"]
pub struct Relay {
    idle_timeout: Option<Duration>,
    half_close_timeout: Option<Duration>,
}

impl Relay {
    /// Starts with no timeouts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives up once no data has moved for this long.
    ///
    /// On a conn other than TCP, a write that is waiting for a slow reader counts as movement only
    /// when it completes.
    pub fn idle_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.idle_timeout = timeout.into();
        self
    }

    /// Gives up once one stream has ended, and no data has moved for this long since.
    ///
    /// TCP cannot tell a peer that has half-closed from one that has closed and gone, so this is
    /// what ends a relay whose other peer then stays silent.
    pub fn half_close_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.half_close_timeout = timeout.into();
        self
    }

    /// Copies as [`copy_bidirectional`] does.
    ///
    /// # Errors
    ///
    /// The errors of [`copy_bidirectional`], or a timeout, which aborts both conns.
    ///
    /// # Panics
    ///
    /// If a method of either conn panics.
    pub fn run(&self, a: &dyn Conn, b: &dyn Conn) -> Result<(u64, u64)> {
        TwoWay::new(a, b, self.half_close_timeout).run(self.idle_timeout)
    }
}
