//! Reading and writing with control messages.

use socket2::{SockAddr, Type};

use super::{Intent, NetFd, Peer, sys};
use crate::net::message::Encoded;
use crate::net::{Cause, ControlMessage, Received, Result};

/// Like those for datagrams, these name the operation in their errors.
impl NetFd {
    pub(crate) fn read_msg<'a, P: Peer>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
    ) -> Result<Received<'a, P::Sender>> {
        // The filler of a write without data must be taken, or it would hide what comes after it.
        let takes_filler = buf.is_empty() && !control.is_empty() && self.needs_filler();
        let buf = if takes_filler { &mut [0] } else { buf };
        let got = self
            .lock(Intent::Read)
            .and_then(|locked| {
                locked.retry("recvmsg", |socket| sys::message::recv(socket, buf, control))
            })
            .map_err(|error| self.op_error("read", error))?;
        Ok(Received {
            len: if takes_filler { 0 } else { got.len },
            from: P::sender(&got.from, self),
            fds: got.fds,
            pidfd: got.pidfd,
            truncated: got.flags & libc::MSG_TRUNC != 0 || (takes_filler && got.len > 0),
            control_truncated: got.flags & libc::MSG_CTRUNC != 0,
            control: &control[..got.control_len],
        })
    }

    pub(crate) fn write_msg<P: Peer>(
        &self,
        buf: &[u8],
        control: &[ControlMessage<'_>],
        to: Option<&P>,
    ) -> Result<usize> {
        let send = || {
            let to = self.optional_destination(to)?;
            let control = Encoded::new(control, self.domain())?;
            let control = control.as_bytes();
            if buf.is_empty() && !control.is_empty() && self.needs_filler() {
                return self.send_msg(&[0], control, to.as_ref()).map(|_| 0);
            }
            self.send_msg(buf, control, to.as_ref())
        };
        send().map_err(|error| self.write_error(to, error))
    }

    /// Writes all of `buf` under one lock. The control messages go once, with the first bytes.
    fn send_msg(&self, buf: &[u8], control: &[u8], to: Option<&SockAddr>) -> Result<usize> {
        let locked = self.lock(Intent::Write)?;
        let written = self.send(&locked, "sendmsg", |socket| {
            sys::message::send(socket, buf, control, to)
        })?;
        locked.write_rest("sendmsg", buf, written)
    }

    /// Control messages need a byte to travel with on a socket where no data means the end.
    fn needs_filler(&self) -> bool {
        matches!(self.network().socket_type(), Type::STREAM | Type::SEQPACKET)
    }

    /// A connected socket takes no destination, and any other needs one.
    pub(crate) fn optional_destination(&self, to: Option<&impl Peer>) -> Result<Option<SockAddr>> {
        match to {
            Some(to) => self.destination(to).map(Some),
            None if self.is_connected() => Ok(None),
            None => Err(Cause::MissingAddress.into()),
        }
    }
}
