//! Resetting a connection, and finding out that the peer has.

use std::io::ErrorKind;
use std::time::Duration;

use rustix::event::PollFlags;
use socket2::Type;

use super::Socket;
use super::{Intent, Kind, NetFd, sys};
use crate::net::Result;
use crate::net::traits::{Probe, ProbeRef};

impl NetFd {
    /// Closes the socket, with a reset if it is TCP.
    pub(crate) fn abort(&self) -> Result<()> {
        if self.kind == Kind::Tcp {
            // If the socket is closed already, the close below says so.
            let _ = self.with_socket(|socket| socket.set_linger(Some(Duration::ZERO)));
        }
        self.close()
    }

    /// A datagram socket has no connection to probe.
    pub(crate) fn probe(&self) -> ProbeRef<'_> {
        let socket_type = self.network().socket_type();
        ProbeRef(matches!(socket_type, Type::STREAM | Type::SEQPACKET).then_some(self))
    }
}

impl Probe for NetFd {
    fn has_hung_up(&self) -> bool {
        self.with_socket(has_hung_up).unwrap_or(true)
    }

    fn wait_for_hangup(&self) -> Result<()> {
        let ended = self.lock(Intent::Read).and_then(|lock| {
            lock.retry("read", |socket| match has_hung_up(socket) {
                true => socket.take_error()?.map_or(Ok(()), Err),
                false => Err(ErrorKind::WouldBlock.into()),
            })
        });
        ended.map_err(|error| self.op_error("read", error))
    }

    fn unacknowledged(&self) -> usize {
        // What a Unix socket has sent is in the peer's queue already.
        let count = (self.kind == Kind::Tcp).then(|| self.control("ioctl", sys::unacknowledged));
        count.and_then(Result::ok).unwrap_or(0)
    }
}

fn has_hung_up(socket: &Socket) -> bool {
    loop {
        match sys::read_events(socket) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            events => return events.is_ok_and(|events| events.contains(PollFlags::HUP)),
        }
    }
}
