//! A stream's answers to the questions that a relay asks of any conn.

use super::Stream;
use crate::net::traits::Probe;
use crate::net::{Cause, Conn, Result};

impl Probe for Stream {
    fn establish(&self) -> Result<()> {
        self.handshake()
    }

    fn has_hung_up(&self) -> bool {
        self.transport.__probe().0.is_some_and(Probe::has_hung_up)
    }

    fn wait_for_hangup(&self) -> Result<()> {
        let below = self.transport.__probe().0.ok_or(Cause::Unsupported)?;
        below.wait_for_hangup()
    }

    fn unacknowledged(&self) -> usize {
        self.transport.__probe().0.map_or(0, Probe::unacknowledged)
    }
}
