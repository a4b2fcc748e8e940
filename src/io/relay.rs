//! Copying both ways at once, as a proxy does.
//!
//! When a conn fails, the copy that *reads* it finishes the relay: it is the one with data left to
//! deliver. The copy that writes to it only records the error, and keeps its own source moving.
//! Each time limit is a goroutine that aborts both conns, since that ends a call on any conn.

use std::io::{self, ErrorKind};
use std::panic;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use scopeguard::ScopeGuard;

use super::copy::{Meter, Progress, saturate, transfer};
use crate::context::{Cancel, Context};
use crate::net::traits::Probe;
use crate::net::{Cause, Conn, Error, Result};
use crate::runtime::{self, Builder, Scope};
use crate::{select, time};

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
/// of its length. No limit is `None`, and zero gives up as soon as the data pauses.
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

/// How long delivery may stall after a failure.
const STALL_LIMIT: Duration = Duration::from_secs(5);
/// How long the opposite copy goes on after a failed write whose peer is still there. That peer
/// will not end its stream by itself.
const REPLY_LIMIT: Duration = Duration::from_millis(500);
/// How often progress is sampled within an idle timeout, which spares the copies a clock read.
const SAMPLES: u32 = 8;

struct TwoWay<'a> {
    directions: [OneWay<'a>; 2],
    half_close_timeout: Option<Duration>,
    /// The caller's context, which also ends with the relay.
    running: Context,
    cancel: Cancel,
    /// The relay itself has begun to end the copies, so their errors are no longer reported.
    is_stopping: AtomicBool,
    error: OnceLock<Error>,
}

struct OneWay<'a> {
    src: &'a dyn Conn,
    dst: &'a dyn Conn,
    meter: Meter,
    /// Ends once this direction has nothing more to copy, or the relay ends.
    copying: Context,
    end: Cancel,
}

impl OneWay<'_> {
    fn has_ended(&self) -> bool {
        self.copying.err().is_some()
    }

    /// Changes whenever data moves, on TCP also while a write is waiting for room.
    fn sample(&self) -> (u64, usize) {
        let queued = probe(self.dst).map_or(0, Probe::unacknowledged);
        (self.meter.written(), queued)
    }

    /// Returns false if the destination hangs up first, or the caller's context ends.
    fn wait_for_delivery(&self) -> bool {
        probe(self.dst).is_none_or(|probe| probe.wait_for_delivery(0).unwrap_or(false))
    }
}

impl<'a> TwoWay<'a> {
    fn new(a: &'a dyn Conn, b: &'a dyn Conn, half_close_timeout: Option<Duration>) -> Self {
        let (running, cancel) = Context::current().with_cancel();
        let directions = [(a, b), (b, a)].map(|(src, dst)| {
            let (copying, end) = running.with_cancel();
            OneWay {
                src,
                dst,
                meter: Meter::default(),
                copying,
                end,
            }
        });
        Self {
            directions,
            half_close_timeout,
            running,
            cancel,
            is_stopping: AtomicBool::new(false),
            error: OnceLock::new(),
        }
    }

    fn run(self, idle_timeout: Option<Duration>) -> Result<(u64, u64)> {
        let [there, back] = &self.directions;
        runtime::scope(|scope| {
            scopeguard::defer! { self.cancel.cancel() }
            let copy = |this, opposite| self.running.run(|| self.copy(scope, this, opposite));
            let second = Builder::new().go_scoped(scope, move || copy(back, there))?;
            self.abort_when_idle(scope, idle_timeout);
            copy(there, back);
            second
                .join()
                .unwrap_or_else(|why| panic::resume_unwind(why));
            Ok::<_, Error>(())
        })?;
        let (there, back) = (there.meter.written(), back.meter.written());
        match self.error.into_inner() {
            Some(error) => Err(error.with_bytes_transferred(saturate(there + back))),
            None => Ok((there, back)),
        }
    }

    fn copy<'s>(&'s self, scope: &'s Scope<'s, '_>, this: &OneWay, opposite: &OneWay) {
        let on_panic = scopeguard::guard((), |()| self.abort());
        let copied = Progress::track(None, Some(&this.meter), |progress| {
            transfer(this.dst, this.src, progress)
        });
        match copied {
            Err(error) if this.meter.write_error().is_some() => {
                self.after_failed_write(scope, this, opposite, error);
            }
            Err(error) => self.deliver_and_abort(scope, this, error),
            Ok(_) => {
                if let Err(error) = self.after_end_of_stream(scope, this, opposite) {
                    self.deliver_and_abort(scope, this, error);
                }
            }
        }
        ScopeGuard::into_inner(on_panic);
    }

    /// Passes the end on, and then watches the source for as long as the opposite copy needs it.
    fn after_end_of_stream<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        this: &OneWay,
        opposite: &OneWay,
    ) -> Result<()> {
        let source = probe(this.src);
        // A socket reports its error once. If a write took it, the read found what looks like the end.
        let write_error = match source.is_some_and(Probe::has_hung_up) {
            true => opposite.meter.write_error_when_idle(),
            false => opposite.meter.write_error(),
        };
        if let Some(error) = write_error.filter(|error| is_cut_off(error)) {
            return Err(error.clone());
        }

        this.end.cancel();
        if !opposite.has_ended() {
            self.abort_when_idle(scope, self.half_close_timeout);
        }
        match half_close(this.dst) {
            Err(error) if matches!(error.cause(), Cause::Unsupported) => {
                self.stop_reporting();
                let _ = this.dst.close();
                return match self.error.get() {
                    Some(error) => Err(error.clone()),
                    None => Ok(()),
                };
            }
            // The opposite copy finds that out too, after what it has still to deliver.
            Err(error) if peer_is_gone(&error) => {}
            other => other?,
        }

        let wait = || source.ok_or(Cause::Unsupported)?.wait_for_hangup();
        let cannot_tell =
            |error: &Error| error.is_deadline_exceeded() || error.kind() == ErrorKind::Unsupported;
        match opposite.copying.run(wait) {
            Ok(()) if opposite.copying.run(|| this.wait_for_delivery()) => {}
            Err(error) if !opposite.has_ended() && !cannot_tell(&error) => return Err(error),
            _ => {
                opposite.copying.done().recv();
            }
        }
        if let Some(error) = opposite.meter.write_error_when_idle() {
            return Err(error.clone());
        }
        if !opposite.has_ended() {
            // The source's peer has closed altogether, so nothing more can reach it.
            self.stop_reporting();
            self.cancel.cancel();
        }
        Ok(())
    }

    fn after_failed_write<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        this: &OneWay,
        opposite: &OneWay,
        error: Error,
    ) {
        let is_gone = peer_is_gone(&error);
        let is_reported = self.report(error);
        this.end.cancel();
        if !is_reported {
            return;
        }
        if opposite.meter.write_error().is_some() || self.running.err().is_some() {
            return self.abort();
        }
        match is_gone {
            true => self.abort_when_idle(scope, Some(STALL_LIMIT)),
            false => self.abort_when(scope, || self.sleep(REPLY_LIMIT)),
        }
        // The source's peer may not read its reply until it has finished writing.
        let _ = io::copy(&mut { this.src }, &mut io::sink());
    }

    /// A reset discards what the peer has not acknowledged, so that is waited for first.
    fn deliver_and_abort<'s>(&'s self, scope: &'s Scope<'s, '_>, this: &OneWay, error: Error) {
        if !self.report(error) {
            return this.end.cancel();
        }
        if probe(this.dst).is_some_and(|probe| probe.unacknowledged() > 0) {
            self.abort_when_idle(scope, Some(STALL_LIMIT));
            this.wait_for_delivery();
        }
        self.abort();
    }

    /// Keeps `error` if it is the first. Returns false if the relay itself has caused it.
    fn report(&self, error: Error) -> bool {
        let is_reported = !self.is_stopping.load(SeqCst);
        if is_reported {
            self.error.get_or_init(|| error);
        }
        is_reported
    }

    /// Once an error is kept, later ones are still reported, since that leads to the abort.
    fn stop_reporting(&self) {
        if self.error.get().is_none() {
            self.is_stopping.store(true, SeqCst);
        }
    }

    fn abort(&self) {
        self.is_stopping.store(true, SeqCst);
        scopeguard::defer! { self.cancel.cancel() }
        for direction in &self.directions {
            let _ = direction.dst.abort();
        }
    }

    fn abort_when_idle<'s>(&'s self, scope: &'s Scope<'s, '_>, timeout: Option<Duration>) {
        let Some(timeout) = timeout else { return };
        let period = timeout / SAMPLES + Duration::from_nanos(1);
        let sample = || self.directions.each_ref().map(OneWay::sample);
        self.abort_when(scope, move || {
            let (mut last, mut unchanged) = (sample(), 0);
            while unchanged < SAMPLES {
                if !self.sleep(period) {
                    return false;
                }
                let now = sample();
                unchanged = if now == last { unchanged + 1 } else { 0 };
                last = now;
            }
            true
        });
    }

    /// Calls `has_timed_out` on a new goroutine, and fails the relay if that returns true.
    fn abort_when<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        has_timed_out: impl FnOnce() -> bool + Send + 's,
    ) {
        let fail = move |error: Error| {
            self.error.get_or_init(|| error);
            self.abort();
        };
        let timer = Builder::new()
            .name("relay timeout")
            .go_scoped(scope, move || {
                if has_timed_out() {
                    let first = self.directions[0].src;
                    let (local, remote) = (first.local_addr(), first.remote_addr());
                    let network = local.network().to_owned();
                    fail(Error::timeout().with_op("relay", &network, local, remote));
                }
            });
        if let Err(error) = timer {
            fail(error.into());
        }
    }

    /// Returns false if the relay has ended meanwhile.
    fn sleep(&self, duration: Duration) -> bool {
        select! {
            recv(time::after(duration)) => {}
            recv(self.running.done()) => {}
        }
        self.running.err().is_none()
    }
}

fn probe(conn: &dyn Conn) -> Option<&dyn Probe> {
    conn.__probe().0
}

fn half_close(conn: &dyn Conn) -> Result<()> {
    if let Some(probe) = probe(conn) {
        probe.establish()?;
    }
    conn.close_write()
}

/// Whether a write's error means that the peer's own stream was cut short. A peer that had ended its
/// stream before it left gives `BrokenPipe`.
fn is_cut_off(error: &Error) -> bool {
    let is_from_kernel = error.raw_os_error().is_some() && error.kind() != ErrorKind::BrokenPipe;
    is_from_kernel || error.kind() == ErrorKind::ConnectionReset
}

/// A socket's half-close says so with the first kind, and a write with the others.
fn peer_is_gone(error: &Error) -> bool {
    let kinds = [
        ErrorKind::NotConnected,
        ErrorKind::BrokenPipe,
        ErrorKind::ConnectionReset,
    ];
    kinds.contains(&error.kind())
}
