//! A load of 64-byte UDP datagrams.
//!
//! A datagram costs a plain client as much as it costs the server, which would then sleep between
//! datagrams and never have a batch to read. So this client has the kernel cut one write into a
//! burst, and polls for replies so that the server does not pay to wake it.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::message::{self, Message, Word};
use nix::sys::socket::{setsockopt, sockopt};

use super::window::{self, REPLY_TIMEOUT};
use crate::process::Server;
use crate::trial::Figures;

const BURST: usize = 32;
/// Few enough for a default receive buffer, so that none is dropped.
const MOST_IN_FLIGHT: usize = 4 * BURST;

/// Keeps `server` supplied with datagrams, which it must echo in order.
pub fn datagrams(server: Server, duration: Duration) -> Result<Figures> {
    let socket = UdpSocket::bind(harness::sizes::LOOPBACK)?;
    socket.connect(server.address)?;
    socket.set_nonblocking(true)?;
    setsockopt(&socket, sockopt::UdpGsoSegment, &message::LEN.try_into()?)?;
    window::measure(server.pid, duration, |duration| exchange(&socket, duration))
}

fn exchange(socket: &UdpSocket, duration: Duration) -> Result<usize> {
    let start = Instant::now();
    let (mut sent, mut received) = (0, 0);
    let mut buf = [0; message::LEN + 1];
    loop {
        let elapsed = start.elapsed();
        if (sent == 0 || elapsed < duration) && sent + BURST <= received + MOST_IN_FLIGHT {
            let burst: [_; BURST] = std::array::from_fn(|n| datagram(sent + n));
            socket.send(burst.as_flattened())?;
            sent += BURST;
        } else if received == sent {
            return Ok(sent);
        }
        match socket.recv(&mut buf) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ensure!(
                    elapsed < duration + REPLY_TIMEOUT,
                    "a datagram is never answered"
                );
            }
            read => {
                ensure!(
                    buf[..read?] == datagram(received),
                    "a reply is wrong or lost"
                );
                received += 1;
            }
        }
    }
}

fn datagram(serial: usize) -> Message {
    let mut datagram = [0xa5; message::LEN];
    Word::Serial.set(&mut datagram, serial as u64);
    datagram
}
