//! `Listener`, its handle, and accepting in spite of temporary errors.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::conn::DynConn;
use super::macros::{forward, handle};
use crate::context::Context;
use crate::net::{Addr, Cause, Error, Result};
use crate::time;

/// A source of connections that any number of goroutines and threads can use at once.
pub trait Listener: Any + Send + Sync {
    /// Waits for the next connection.
    ///
    /// # Errors
    ///
    /// The listener is closed, its deadline has passed, or the caller's context ended. After one
    /// that [`is_temporary`](crate::net::Error::is_temporary), such as having no descriptor to spare,
    /// the client is still queued: [`accept_with_backoff`] waits a
    /// little and accepts again.
    #[doc(alias = "Accept")]
    fn accept(&self) -> Result<DynConn>;

    /// Fails every blocked accept, and returns once the address is free. Accepted conns stay open.
    ///
    /// # Errors
    ///
    /// It was closed already.
    #[doc(alias = "Close")]
    fn close(&self) -> Result<()>;

    /// The address that it listens on, with the port that the kernel chose.
    #[doc(alias = "Addr")]
    fn addr(&self) -> Addr;

    /// Sets the [deadline](crate::net::Conn#deadlines) of blocked and later accepts. Conns do not
    /// inherit it.
    ///
    /// # Errors
    ///
    /// The listener is closed, or has no deadline, which is the default: [`Cause::Unsupported`].
    #[doc(alias = "SetDeadline")]
    fn set_deadline(&self, t: Option<Instant>) -> Result<()> {
        let _ = t;
        Err(Cause::Unsupported.into())
    }
}

/// Any [`Listener`]: Go's `net.Listener` interface value.
///
/// Clones share the listener, and are equal only to each other. Dropping the last one closes a
/// socket.
#[derive(Clone)]
pub struct DynListener(Arc<dyn Listener>);

handle!(DynListener, Listener, addr);

forward! {
    impl<T> Listener for DynListener, pointers to T {
        fn accept(&self) -> Result<DynConn>;
        fn close(&self) -> Result<()>;
        fn addr(&self) -> Addr;
        fn set_deadline(&self, t: Option<Instant>) -> Result<()>;
    }
}

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Shortages that pass. `ENOSPC` is the limit on what epoll watches.
const SHORTAGES: [i32; 4] = [libc::ENOBUFS, libc::ENOMEM, libc::ENOSR, libc::ENOSPC];
/// Errors of the connection that was being accepted, which leave the listener as it was.
const CLIENT_ERRORS: [i32; 14] = [
    libc::ECONNABORTED,
    libc::ECONNRESET,
    libc::EHOSTDOWN,
    libc::EHOSTUNREACH,
    libc::ENETDOWN,
    libc::ENETUNREACH,
    libc::ENONET,
    libc::ENOPROTOOPT,
    libc::EOPNOTSUPP,
    libc::EPERM,
    libc::EPROTO,
    libc::EPROTONOSUPPORT,
    libc::ESOCKTNOSUPPORT,
    libc::ETIMEDOUT,
];

/// Like [`Listener::accept`], but retries after [temporary](Error::is_temporary) errors, as Go's
/// HTTP server does.
///
/// At the descriptor limit, accept fails and leaves the client queued, so a plain loop either gives
/// up or spins. This one gives the error and the coming pause to `report`, and then tries again.
/// Pauses double from 5 ms to one second, and begin at 5 ms in each call.
///
/// Unlike Go's server, it also tries again when the kernel is short of memory or buffers, and after
/// the errors that accept(2) passes on from one client's connection, such as `EPROTO` and
/// `EHOSTUNREACH`.
///
/// ```
/// use gonet::{go, net};
///
/// fn serve(l: &net::DynListener) -> net::Result<()> {
///     loop {
///         let c = net::accept_with_backoff(l, |error, pause| {
///             eprintln!("{error}; retrying in {pause:?}");
///         })?;
///         go(move || c.write(b"hello").inspect_err(|error| eprintln!("{error}")));
///     }
/// }
/// # let l = net::listen("tcp", "127.0.0.1:0")?;
/// # l.close()?;
/// # assert!(serve(&l).unwrap_err().is_closed());
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Errors
///
/// The listener's deadline, or any other error of `accept`. The end of the caller's context ends a
/// pause early. A close, or the listener's deadline, is noticed when the pause is over.
#[doc(alias("EMFILE", "tempDelay"))]
pub fn accept_with_backoff(
    listener: &dyn Listener,
    mut report: impl FnMut(&Error, Duration),
) -> Result<DynConn> {
    let mut backoff = Backoff::default();
    loop {
        let error = match listener.accept() {
            Ok(conn) => return Ok(conn),
            Err(error) => error,
        };
        let Some(pause) = backoff.pause_after(&error) else {
            return Err(error);
        };
        report(&error, pause);
        if let Err(ended) = Context::current().block_on(time::sleep_async(pause)) {
            let addr = listener.addr();
            let network = addr.network().to_owned();
            return Err(Error::from(ended).with_op("accept", &network, Addr::Nil, addr));
        }
    }
}

/// The pauses after accepts that fail in a row.
#[derive(Default)]
pub(crate) struct Backoff {
    last_pause: Duration,
}

impl Backoff {
    /// How long to wait before accepting again, or `None` if `error` will not pass.
    pub(crate) fn pause_after(&mut self, error: &Error) -> Option<Duration> {
        let is_listed = |errno| SHORTAGES.contains(&errno) || CLIENT_ERRORS.contains(&errno);
        let will_pass = error.raw_os_error().is_some_and(is_listed)
            || (error.is_temporary() && !error.is_timeout());
        self.last_pause = (2 * self.last_pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        will_pass.then_some(self.last_pause)
    }
}
