//! Many datagrams in one system call.

use socket2::SockAddr;

use super::UdpConn;
use crate::net::addr::unmap;
use crate::net::fd::Intent;
use crate::net::fd::sys::mmsg::{self, MOST};
use crate::net::{Datagram, Result};
use crate::runtime::maybe_yield;

impl UdpConn {
    /// Waits for a datagram, then fills the start of `batch` with those that are there, up to 64,
    /// and returns how many. It never waits for a batch to fill.
    ///
    /// ```
    /// use gonet::net::{self, Datagram};
    ///
    /// let server = net::listen_udp("udp", "127.0.0.1:0".parse()?)?;
    /// let client = net::dial("udp", &server.local_addr().to_string())?;
    /// client.write(b"echo")?;
    ///
    /// let mut batch = vec![Datagram::with_capacity(1500); 32];
    /// let count = server.read_batch(&mut batch)?;
    /// server.write_batch(&batch[..count])?;
    /// assert_eq!(client.read(&mut [0; 16])?, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`PacketConn::read_from`](crate::net::PacketConn::read_from).
    #[doc(alias("ReadBatch", "recvmmsg"))]
    pub fn read_batch(&self, batch: &mut [Datagram]) -> Result<usize> {
        let room = batch.len().min(MOST);
        let mut receive = || {
            let locked = self.fd.lock(Intent::Read)?;
            if room == 0 {
                return Ok(0);
            }
            let count =
                locked.retry("recvmmsg", |socket| mmsg::recv(socket, &mut batch[..room]))?;
            // The kernel stops early only at an empty queue or, on a connected socket, an error.
            if count < room && !self.fd.is_connected() {
                locked.note_drained();
            }
            Ok(count)
        };
        receive().map_err(|error| self.fd.op_error("read", error))
    }

    /// Sends every datagram of `batch` in order, and returns how many that is.
    ///
    /// On a connected socket, each has no address or that of the peer.
    ///
    /// # Errors
    ///
    /// The errors of [`PacketConn::write_to`](crate::net::PacketConn::write_to), for the first
    /// datagram that could not be sent. Here
    /// [`bytes_transferred`](crate::net::Error::bytes_transferred) counts whole datagrams, so it is
    /// the index of that one.
    ///
    /// On a connected socket, a datagram that the peer refuses fails the next one, as it would fail
    /// the next `write`. That one may have been sent all the same.
    #[doc(alias("WriteBatch", "sendmmsg"))]
    pub fn write_batch(&self, batch: &[Datagram]) -> Result<usize> {
        let mut sent = 0;
        self.send_all(batch, &mut sent).map_err(|error| {
            let to = batch.get(sent).and_then(Datagram::addr);
            self.fd
                .write_error(to.as_ref(), error)
                .with_bytes_transferred(sent)
        })?;
        Ok(sent)
    }

    fn send_all(&self, batch: &[Datagram], sent: &mut usize) -> Result<()> {
        let locked = self.fd.lock(Intent::Write)?;
        let mut destinations = [const { None }; MOST];
        let mut most = MOST;
        while let rest @ [_, ..] = &batch[*sent..] {
            let ready = self.spell_destinations(rest, &mut destinations[..most])?;
            let count = locked.retry("sendmmsg", |socket| mmsg::send(socket, rest, ready))?;
            *sent += count;
            // When `sendmmsg` stops short, the kernel discards the reason. If that was a refusal
            // from the peer, it does not come up again until another datagram is refused. So this
            // sends the next one alone and looks for an error, and sends the rest one at a time.
            if count < ready.len() && self.fd.is_connected() {
                most = 1;
                locked.retry("sendmmsg", |socket| {
                    mmsg::send(socket, &rest[count..], &ready[count..=count])?;
                    socket.take_error()?.map_or(Ok(()), Err)
                })?;
                *sent += 1;
            }
            maybe_yield();
        }
        Ok(())
    }

    /// Stops before a bad address, which is an error only once the datagrams before it have gone.
    fn spell_destinations<'a>(
        &self,
        batch: &[Datagram],
        destinations: &'a mut [Option<SockAddr>],
    ) -> Result<&'a [Option<SockAddr>]> {
        let peer = self.fd.remote_addr().socket_addr();
        let mut ready = 0;
        for (datagram, destination) in batch.iter().zip(&mut *destinations) {
            let to = datagram.addr.filter(|&to| Some(unmap(to)) != peer);
            *destination = match self.fd.optional_destination(to.as_ref()) {
                Ok(to) => to,
                Err(error) if ready == 0 => return Err(error),
                Err(_) => break,
            };
            ready += 1;
        }
        Ok(&destinations[..ready])
    }
}
