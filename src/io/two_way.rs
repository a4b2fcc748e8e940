//! Copying both ways at once, as a proxy does.

use std::io::ErrorKind;
use std::panic;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use scopeguard::ScopeGuard;

use super::copy;
use super::progress::saturate;
use crate::context::Context;
use crate::net::{Cause, Conn, Error, Result};
use crate::runtime::{self, Builder};

/// Runs a [`copy`] each way until both have ended, and returns the counts from `a` to `b` and from
/// `b` to `a`.
///
/// The end of one stream is passed on with [`close_write`](Conn::close_write), and the other goes
/// on. A conn that has no half-close is closed instead, which ends both. One copy runs on a new
/// goroutine, under the caller's context.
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
/// # Errors
///
/// The first of either copy, or that no goroutine can be started. A failed copy **closes both
/// conns**, since that is what ends the other one on any conn. The error's
/// [`bytes_transferred`](Error::bytes_transferred) is the sum of both ways.
///
/// # Panics
///
/// If a conn does.
#[doc(alias("proxy", "relay"))]
pub fn copy_bidirectional(a: &dyn Conn, b: &dyn Conn) -> Result<(u64, u64)> {
    let (ctx, stopped) = (Context::current(), AtomicBool::new(false));
    let (there, back) = runtime::scope(|scope| {
        let back = Builder::new().go_scoped(scope, || ctx.run(|| one_way(a, b, &stopped)))?;
        let there = one_way(b, a, &stopped);
        let back = back.join().unwrap_or_else(|why| panic::resume_unwind(why));
        Ok::<_, Error>((there, back))
    })?;
    match there.error.or(back.error) {
        Some(error) => Err(error.with_bytes_transferred(saturate(there.count + back.count))),
        None => Ok((there.count, back.count)),
    }
}

struct Ending {
    count: u64,
    /// `None` also for a failure that the other way caused.
    error: Option<Error>,
}

/// `stopped` is set by the first way to close a conn.
fn one_way(dst: &dyn Conn, src: &dyn Conn, stopped: &AtomicBool) -> Ending {
    // Unless it is disarmed, it ends the other way: after an error, and after a panic.
    let close_both = scopeguard::guard((), |()| {
        stopped.store(true, SeqCst);
        let _ = (dst.close(), src.close());
    });
    let (count, result) = match copy(dst, src) {
        Ok(count) => (count, pass_on_end(dst, stopped)),
        Err(error) => (error.bytes_transferred() as u64, Err(error)),
    };
    let error = result.err().filter(|_| !stopped.swap(true, SeqCst));
    if error.is_none() {
        ScopeGuard::into_inner(close_both);
    }
    Ending { count, error }
}

fn pass_on_end(dst: &dyn Conn, stopped: &AtomicBool) -> Result<()> {
    match dst.close_write() {
        Err(error) if matches!(error.cause(), Cause::Unsupported) => {
            stopped.store(true, SeqCst);
            let _ = dst.close();
            Ok(())
        }
        // The other way finds that out too, after what it has still to deliver.
        Err(error) if peer_is_gone(&error) => Ok(()),
        other => other,
    }
}

/// A socket's half-close says so with the first kind, and one that is a write, as in TLS, with the
/// others.
fn peer_is_gone(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotConnected | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
    )
}
