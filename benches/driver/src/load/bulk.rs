//! A load of one TCP stream, sent as fast as the server returns it.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::connection::connect;
use super::window::{self, REPLY_TIMEOUT};
use crate::process::Server;
use crate::trial::Figures;

const MIB: usize = 1 << 20;
const READ_SIZE: usize = 256 << 10;
/// The stream repeats at a prime distance, so a lost or doubled buffer shows.
const PERIOD: usize = 251;

/// Streams through `server`. An operation is a MiB that has gone there and back.
pub fn bulk(server: Server, duration: Duration) -> Result<Figures> {
    let pattern: Vec<_> = (0..MIB + PERIOD).map(|n| (n % PERIOD) as u8).collect();
    window::measure(server.pid, duration, |duration| {
        stream(server.address, &pattern, duration)
    })
}

fn stream(address: SocketAddr, pattern: &[u8], duration: Duration) -> Result<usize> {
    let stream = connect(address)?;
    stream.set_write_timeout(Some(REPLY_TIMEOUT))?;
    thread::scope(|scope| {
        let sender = scope.spawn(|| send(&stream, pattern, duration));
        let received = receive(&stream, pattern)?;
        let sent = sender.join().expect("the sender does not panic")?;
        ensure!(received == sent, "{received} of {sent} bytes came back");
        Ok(sent / MIB)
    })
}

fn send(mut stream: &TcpStream, pattern: &[u8], duration: Duration) -> Result<usize> {
    let (start, mut sent) = (Instant::now(), 0);
    while sent == 0 || start.elapsed() < duration {
        stream.write_all(&pattern[sent % PERIOD..][..MIB])?;
        sent += MIB;
    }
    stream.shutdown(Shutdown::Write)?;
    Ok(sent)
}

fn receive(mut stream: &TcpStream, pattern: &[u8]) -> Result<usize> {
    let (mut buf, mut received) = (vec![0; READ_SIZE], 0);
    while let n @ 1.. = stream.read(&mut buf)? {
        ensure!(
            pattern[received % PERIOD..].starts_with(&buf[..n]),
            "the stream is wrong"
        );
        received += n;
    }
    Ok(received)
}
