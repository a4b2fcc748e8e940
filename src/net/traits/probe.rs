//! What the socket or pipe under a conn knows of its peer, beyond what reads and writes report.

use std::fmt;
use std::time::Duration;

use crate::context::Context;
use crate::net::Result;
use crate::{select, time};

/// The kernel has no event for an acknowledgement, so the count is polled at these intervals.
const FIRST_POLL: Duration = Duration::from_micros(200);
const LONGEST_POLL: Duration = Duration::from_millis(50);

/// The state of a connection at its lowest layer. No data passes through it.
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
            ctx.err().map_or(Ok(()), Err)?;
            select! {
                recv(time::after(pause)) => {}
                recv(ctx.done()) => {}
            }
            pause = LONGEST_POLL.min(2 * pause);
        }
        Ok(true)
    }
}

/// Carries a conn's [`Probe`], if it has one, through wrappers in other crates, which can do
/// nothing else with it.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct ProbeRef<'a>(pub(crate) Option<&'a dyn Probe>);

impl fmt::Debug for ProbeRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProbeRef").finish_non_exhaustive()
    }
}
