//! `Conn` and `PacketConn`, their handles, and what gonet's own conns offer through hidden methods.

use std::any::Any;
use std::io::IoSlice;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::macros::{forward, handle, impl_std_io};
use crate::context::Context;
use crate::net::{Addr, Cause, Result};
use crate::runtime::netpoll::{WatchId, Watcher};
use crate::time;

/// A connection that any number of goroutines and threads can use at once.
///
/// # Deadlines
///
/// 1. A deadline is an absolute instant. It never fires early, and I/O does not extend it.
///    `None` clears it. For an idle timeout, push it forward after each read, which is cheap.
/// 2. It applies to calls that are already blocked as well as later ones, so it can be extended,
///    shortened, cleared or expired from anywhere.
/// 3. Reading and writing have a deadline each.
/// 4. Once it has passed, calls fail even if data or the end of the stream is waiting. A new
///    deadline makes the conn usable again, with no byte lost.
/// 5. If it is extended before the blocked call has woken, that call does not time out.
/// 6. A conn that is closed reports that, even if its deadline has passed too.
/// 7. A write that is cut short says exactly how far it got, in
///    [`bytes_transferred`](crate::net::Error::bytes_transferred).
///
/// ```
/// use gonet::{net, time};
/// use std::time::Duration;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let client = net::dial("tcp", &listener.addr().to_string())?;
/// let server = listener.accept()?;
/// let mut buf = [0; 16];
///
/// server.set_read_deadline(time::from_now(Duration::from_millis(10)))?;
/// assert!(server.read(&mut buf).unwrap_err().is_timeout());
///
/// server.set_read_deadline(None)?;
/// client.write(b"late")?;
/// assert_eq!(server.read(&mut buf)?, 4);
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Implementing it
///
/// A conn needs only the seven required methods. It should follow the rules above, which the
/// `nettest` feature checks. [`embed!`](crate::embed) writes those that a wrapper only passes on,
/// and [`Deadline`](crate::net::Deadline) gives deadlines to a conn that is built on channels. A
/// method that a later release adds to this trait, [`Listener`](super::Listener) or
/// [`PacketConn`] will have a default.
pub trait Conn: Any + Send + Sync {
    /// Waits for data, and reads as much as is there and fits.
    ///
    /// **`Ok(0)` is the end of the stream**, Go's `io.EOF`, unless `buf` is empty or the conn
    /// carries datagrams, which can be empty.
    ///
    /// **A read that fails has read nothing.** Where Go's returns `n > 0` beside an error, return
    /// `Ok(n)`, and give the error to the next call. Callers do not look for data in `buf` after an
    /// error, whatever its [`bytes_transferred`](crate::net::Error::bytes_transferred) says.
    ///
    /// # Errors
    ///
    /// The conn is closed or broken, the read deadline has passed, or the caller's context ended.
    #[doc(alias = "Read")]
    fn read(&self, buf: &mut [u8]) -> Result<usize>;

    /// Writes all of `buf`, never interleaved with another write, and returns its length.
    ///
    /// # Errors
    ///
    /// The conn is closed or broken, the write deadline has passed, or the caller's context ended.
    /// [`bytes_transferred`](crate::net::Error::bytes_transferred) says how much went out.
    #[doc(alias = "Write")]
    fn write(&self, buf: &[u8]) -> Result<usize>;

    /// Fails every blocked call, and returns once the conn is really closed.
    ///
    /// A socket waits for those calls to return, so one that is parked on a stalled worker delays the
    /// close. Dropping the last handle closes a socket too, and never waits.
    ///
    /// # Errors
    ///
    /// It was closed already.
    #[doc(alias = "Close")]
    fn close(&self) -> Result<()>;

    /// This end's address, also after a close.
    #[doc(alias = "LocalAddr")]
    fn local_addr(&self) -> Addr;

    /// The peer's address, also after a close.
    #[doc(alias = "RemoteAddr")]
    fn remote_addr(&self) -> Addr;

    /// Sets the [deadline](Conn#deadlines) of blocked and later reads. `None` clears it.
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetReadDeadline")]
    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;

    /// Sets the [deadline](Conn#deadlines) of blocked and later writes. `None` clears it.
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetWriteDeadline")]
    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;

    /// Sets both [deadlines](Conn#deadlines).
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetDeadline")]
    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.set_read_deadline(t)?;
        self.set_write_deadline(t)
    }

    /// Closes the conn so that the peer sees a failure, and not the end of the stream.
    ///
    /// Use it when a reply cannot be completed, so that the part that was sent is not mistaken for
    /// the whole. It does not wait for the peer, and data that has not reached the peer may be
    /// lost.
    ///
    /// | conn | after the data that had arrived, the peer reads |
    /// | --- | --- |
    /// | TCP, and pipes | `ConnectionReset` |
    /// | TLS | an error, since no `close_notify` is sent and the conn underneath is aborted |
    /// | Unix sockets, which have no reset | what it would after a close |
    ///
    /// The default calls [`close`](Self::close).
    ///
    /// ```
    /// let (conn, peer) = gonet::net::buffered_pipe(64);
    /// conn.write(b"the first half")?;
    /// conn.abort()?;
    /// let error = std::io::read_to_string(peer).unwrap_err();
    /// assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    /// # Ok::<(), gonet::net::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It was closed already.
    #[doc(alias("reset", "RST"))]
    fn abort(&self) -> Result<()> {
        self.close()
    }

    /// Shuts down the reading side.
    ///
    /// # Errors
    ///
    /// The conn is closed, or has no half-close, which is the default: [`Cause::Unsupported`].
    #[doc(alias = "CloseRead")]
    fn close_read(&self) -> Result<()> {
        Err(Cause::Unsupported.into())
    }

    /// Shuts down the writing side, so that the peer reads the end of the stream and can still
    /// reply.
    ///
    /// # Errors
    ///
    /// The conn is closed, or has no half-close, which is the default: [`Cause::Unsupported`].
    #[doc(alias = "CloseWrite")]
    fn close_write(&self) -> Result<()> {
        Err(Cause::Unsupported.into())
    }

    /// Says whether the conn is still usable, as a pool asks before it hands one out.
    ///
    /// It never waits, takes no data and no error from a later read, and ignores deadlines. The
    /// default is [`Liveness::Unknown`].
    ///
    /// ```
    /// use gonet::net::{Liveness, UnixConn, UnixNetwork};
    ///
    /// let (pooled, peer) = UnixConn::pair(UnixNetwork::Stream)?;
    /// assert_eq!(pooled.liveness(), Liveness::Idle);
    /// peer.close()?;
    /// assert_eq!(pooled.liveness(), Liveness::Dead);
    /// # Ok::<(), gonet::net::Error>(())
    /// ```
    #[doc(alias("is_alive", "connCheck"))]
    fn liveness(&self) -> Liveness {
        Liveness::Unknown
    }

    /// Writes all of `bufs` as one [`write`](Self::write). The default copies them into one.
    ///
    /// # Errors
    ///
    /// The errors of [`write`](Self::write).
    #[doc(alias("Buffers", "WriteTo"))]
    fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
        match bufs {
            [only] => self.write(only),
            _ => self.write(&concat(bufs)),
        }
    }

    /// For gonet's own use: the state of the socket or pipe under this conn. `embed!` passes it on.
    #[doc(hidden)]
    fn __probe(&self) -> ProbeRef<'_> {
        ProbeRef::default()
    }

    /// For gonet's own use: the directions that can be polled. `embed!` passes on those that a
    /// wrapper leaves alone.
    #[doc(hidden)]
    fn __polled(&self) -> Polled<'_> {
        Polled::default()
    }
}

/// What [`Conn::liveness`] found.
///
/// It reflects only what this host has received: a peer that has silently vanished leaves a conn
/// [`Idle`](Self::Idle) until a write or a keep-alive probe fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Liveness {
    /// It is open, and nothing has arrived.
    Idle,
    /// It is open, and data is waiting. In a protocol of requests and replies that data is
    /// unexpected.
    Readable,
    /// It is closed, the stream has ended or an error is waiting. There may be data before that.
    Dead,
    /// This kind of conn cannot tell.
    Unknown,
}

/// Any [`Conn`]: Go's `net.Conn` interface value.
///
/// Clones share the conn, and are equal only to each other, so a handle can be a map's key.
/// Dropping the last one closes a socket. `DynConn` and `&DynConn` implement std's
/// [`Read`](std::io::Read) and [`Write`](std::io::Write).
#[derive(Clone)]
pub struct DynConn(Arc<dyn Conn>);

handle!(DynConn, Conn, local_addr, remote_addr; original = original);

/// The conn that `conn` stands in for, or else `conn` itself.
fn original(conn: &dyn Conn) -> &dyn Conn {
    conn.__polled().original.map_or(conn, |handle| &**handle)
}

impl DynConn {
    pub(crate) fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

forward! {
    impl<T> Conn for DynConn, pointers to T {
        fn read(&self, buf: &mut [u8]) -> Result<usize>;
        fn write(&self, buf: &[u8]) -> Result<usize>;
        fn close(&self) -> Result<()>;
        fn abort(&self) -> Result<()>;
        fn local_addr(&self) -> Addr;
        fn remote_addr(&self) -> Addr;
        fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn set_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn close_read(&self) -> Result<()>;
        fn close_write(&self) -> Result<()>;
        fn liveness(&self) -> Liveness;
        fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize>;
    }
    trait only {
        fn __probe(&self) -> ProbeRef<'_>;
        fn __polled(&self) -> Polled<'_>;
    }
}

impl_std_io!(DynConn, &DynConn, &dyn Conn);

pub(crate) fn concat(bufs: &[IoSlice<'_>]) -> Vec<u8> {
    Vec::from_iter(bufs.iter().map(|buf| &**buf)).concat()
}

/// A socket for datagrams, each with its own peer. Its [deadlines](crate::net::Conn#deadlines) and
/// its [close](Conn::close) are those of a `Conn`, and fail as those do.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
pub trait PacketConn: Any + Send + Sync {
    /// Waits for a datagram, and returns its length and its sender.
    ///
    /// What does not fit in `buf` is lost. A length of 0 is an empty datagram, not an end.
    ///
    /// # Errors
    ///
    /// The conn is closed, the read deadline has passed, or the caller's context ended.
    #[doc(alias = "ReadFrom")]
    fn read_from(&self, buf: &mut [u8]) -> Result<(usize, Addr)>;

    /// Sends `buf` as one datagram to `addr`, and returns its length.
    ///
    /// # Errors
    ///
    /// The conn is closed or connected, `addr` does not suit it, the datagram is too long, the
    /// write deadline has passed, or the caller's context ended.
    #[doc(alias = "WriteTo")]
    fn write_to(&self, buf: &[u8], addr: &Addr) -> Result<usize>;

    /// Fails every blocked call, and returns once the conn is really closed.
    #[doc(alias = "Close")]
    fn close(&self) -> Result<()>;

    /// The address that it is bound to.
    #[doc(alias = "LocalAddr")]
    fn local_addr(&self) -> Addr;

    /// Sets the deadline of blocked and later calls to [`read_from`](Self::read_from).
    #[doc(alias = "SetReadDeadline")]
    fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;

    /// Sets the deadline of blocked and later calls to [`write_to`](Self::write_to).
    #[doc(alias = "SetWriteDeadline")]
    fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;

    /// Sets both deadlines.
    #[doc(alias = "SetDeadline")]
    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.set_read_deadline(t)?;
        self.set_write_deadline(t)
    }
}

/// Any [`PacketConn`]: Go's `net.PacketConn` interface value.
///
/// Clones share the conn, and are equal only to each other. Dropping the last one closes a socket.
#[derive(Clone)]
pub struct DynPacketConn(Arc<dyn PacketConn>);

handle!(DynPacketConn, PacketConn, local_addr);

// An `Arc<UdpConn>` is a `Conn`. If it were a `PacketConn` too, a call of `close` on it would be
// ambiguous wherever both traits are imported.
forward! {
    impl PacketConn for DynPacketConn, pointers to dyn PacketConn {
        fn read_from(&self, buf: &mut [u8]) -> Result<(usize, Addr)>;
        fn write_to(&self, buf: &[u8], addr: &Addr) -> Result<usize>;
        fn close(&self) -> Result<()>;
        fn local_addr(&self) -> Addr;
        fn set_read_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn set_write_deadline(&self, t: Option<Instant>) -> Result<()>;
        fn set_deadline(&self, t: Option<Instant>) -> Result<()>;
    }
}

/// How gonet's own conns are read without waiting. [`PollWrite`] follows the same rules.
///
/// A poll never parks and minds no context. When it returns `Pending`, the watcher is woken once
/// the call is worth repeating, which includes the direction's deadline and a close.
pub(crate) trait PollRead: Sync {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>>;

    /// Ready once a read would not wait, whatever it would return.
    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()>;

    /// Whether a poll may compute for long, as one that does a handshake does.
    fn is_costly(&self) -> bool {
        false
    }

    /// Forgets a watcher that will poll no more.
    fn unwatch_read(&self, id: WatchId);
}

pub(crate) trait PollWrite: Sync {
    /// Takes the start of `bufs`, or all of them if the conn carries datagrams.
    fn poll_write(&self, watcher: Watcher<'_>, bufs: &[IoSlice<'_>]) -> Poll<Result<usize>>;

    /// Ready once nothing that a write has taken is held back.
    fn poll_flush(&self, watcher: Watcher<'_>) -> Poll<Result<()>>;

    /// Flushes, and then does what [`close_write`](super::Conn::close_write) does.
    fn poll_close_write(&self, watcher: Watcher<'_>) -> Poll<Result<()>>;

    /// Forgets a watcher that will poll no more.
    fn unwatch_write(&self, id: WatchId);
}

/// The directions of a conn that can be polled. A conn gives the same answer for all its life.
///
/// It is public only so that [`embed!`](crate::embed) can pass it on.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
#[expect(missing_debug_implementations, reason = "no user names it")]
pub struct Polled<'a> {
    pub(crate) read: Option<&'a dyn PollRead>,
    pub(crate) write: Option<&'a dyn PollWrite>,
    /// The conn that this one stands in for, if it exists only so that that one can be polled.
    pub(crate) original: Option<&'a DynConn>,
}

impl<'a> Polled<'a> {
    #[inline]
    pub(crate) fn both(conn: &'a (impl PollRead + PollWrite)) -> Self {
        Self {
            read: Some(conn),
            write: Some(conn),
            original: None,
        }
    }

    /// Withholds each direction in which a poll would go around one of a wrapper's `own` methods.
    #[inline]
    #[must_use]
    pub fn except(mut self, own: &[&str]) -> Self {
        self.original = None;
        for &method in own {
            match method {
                "read" => self.read = None,
                "write" | "write_vectored" | "close_write" => self.write = None,
                _ => {}
            }
        }
        self
    }

    /// The reading side of a conn that is known to have one.
    #[inline]
    pub(crate) fn reader(self) -> &'a dyn PollRead {
        self.read.expect("a conn that could be polled still can")
    }

    /// The writing side of a conn that is known to have one.
    #[inline]
    pub(crate) fn writer(self) -> &'a dyn PollWrite {
        self.write.expect("a conn that could be polled still can")
    }
}

/// The kernel has no event for an acknowledgement, so the count is polled at these intervals.
const FIRST_POLL: Duration = Duration::from_micros(200);
const LONGEST_POLL: Duration = Duration::from_millis(50);

/// What the socket or pipe under a conn knows of its peer, beyond what reads and writes report.
pub(crate) trait Probe: Sync {
    /// Completes a handshake that the first read or write would do, and that a half-close needs.
    fn establish(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the connection has ended in both directions, so that no read or write can block.
    fn has_hung_up(&self) -> bool;

    /// Waits for that, and fails if the connection ended with an error such as a reset.
    ///
    /// It counts as a read, and is for a caller that has read the stream to its end.
    fn wait_for_hangup(&self) -> Result<()>;

    /// How many written bytes would be lost if the connection were reset now.
    fn unacknowledged(&self) -> usize {
        0
    }
}

impl dyn Probe + '_ {
    /// Waits until at most `allowed` bytes are unacknowledged, and returns false if the connection
    /// hangs up with more. It fails only if the caller's context ends.
    pub(crate) fn wait_for_delivery(&self, allowed: usize) -> Result<bool> {
        let (ctx, mut pause) = (Context::current(), FIRST_POLL);
        while self.unacknowledged() > allowed {
            if self.has_hung_up() {
                return Ok(self.unacknowledged() <= allowed);
            }
            ctx.block_on(time::sleep_async(pause))?;
            pause = LONGEST_POLL.min(2 * pause);
        }
        Ok(true)
    }
}

/// Carries a conn's [`Probe`], if it has one, through wrappers in other crates, which can do
/// nothing else with it.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
#[expect(missing_debug_implementations, reason = "no user names it")]
pub struct ProbeRef<'a>(pub(crate) Option<&'a dyn Probe>);
