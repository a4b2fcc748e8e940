//! Accepting through a spell of temporary errors.

use std::time::Duration;

use crate::context::Context;
use crate::net::{Addr, DynConn, Error, Listener, Result};
use crate::{select, time};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Like [`Listener::accept`], but waits out [temporary](Error::is_temporary) errors, as Go's HTTP
/// server does.
///
/// At the descriptor limit, accept fails and leaves the client queued, so a plain loop either gives
/// up or spins. This one gives the error and the coming pause to `report`, and then tries again.
/// Pauses double from 5 ms to one second, and start afresh with each call.
///
/// ```
/// use gonet::{go, net};
///
/// fn serve(l: &net::DynListener) -> net::Result<()> {
///     loop {
///         let c = net::accept_with_backoff(l, |error, pause| {
///             eprintln!("{error}; retrying in {pause:?}");
///         })?;
///         go(move || c.write(b"hello"));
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
/// A timeout, or any other error of `accept` that is not temporary. The end of the caller's context
/// cuts a pause short. A close, or the listener's deadline, is noticed when the pause is over.
#[doc(alias("EMFILE", "tempDelay"))]
pub fn accept_with_backoff(
    listener: &dyn Listener,
    mut report: impl FnMut(&Error, Duration),
) -> Result<DynConn> {
    let mut pause = FIRST_PAUSE;
    loop {
        match listener.accept() {
            Err(error) if error.is_temporary() && !error.is_timeout() => report(&error, pause),
            result => return result,
        }
        let ctx = Context::current();
        select! {
            recv(time::after(pause)) => {}
            recv(ctx.done()) => {}
        }
        if let Some(ended) = ctx.err() {
            let addr = listener.addr();
            let network = addr.network().to_owned();
            return Err(Error::from(ended).with_op("accept", &network, Addr::Nil, addr));
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
