//! HTTP/1.1 connections, with one request at a time in flight.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{greeting, split_head};
use crate::load::closed_loop::{Client, ClosedLoop};
use crate::load::connection::{connect, read_more};
use crate::load::window;
use crate::process::Server;
use crate::trial::Figures;

/// `count` connections that make one request after another.
pub fn http1(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let connections = (0..count).map(|_| Connection::open(server.address));
    ClosedLoop::new(connections.collect::<Result<_>>()?, 0)?.measure(server, duration)
}

/// The memory for each of `count` connections that have made one request.
pub fn http1_idle(server: Server, count: usize) -> Result<Figures> {
    window::weigh_each(server, count, || Connection::open(server.address))
}

struct Connection {
    stream: TcpStream,
    expected: String,
    received: Vec<u8>,
    sent_at: Instant,
}

impl Connection {
    /// Connects and makes a first request.
    fn open(address: SocketAddr) -> Result<Self> {
        let mut connection = Self {
            stream: connect(address)?,
            expected: String::new(),
            received: Vec::new(),
            sent_at: Instant::now(),
        };
        connection.send(0, connection.sent_at)?;
        while connection.receive()?.is_none() {
            ensure!(
                connection.sent_at.elapsed() < window::REPLY_TIMEOUT,
                "no first reply"
            );
        }
        connection.stream.set_nonblocking(true)?;
        Ok(connection)
    }
}

impl Client for Connection {
    fn stream(&self) -> &TcpStream {
        &self.stream
    }

    fn send(&mut self, serial: u64, now: Instant) -> Result<()> {
        (self.expected, self.sent_at) = (greeting(serial), now);
        self.received.clear();
        let request =
            format!("GET /hello/{serial} HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench\r\n\r\n");
        Ok(self.stream.write_all(request.as_bytes())?)
    }

    fn receive(&mut self) -> Result<Option<Instant>> {
        read_more(&self.stream, &mut self.received)?;
        let Some((head, body)) = split_head(&self.received) else {
            return Ok(None);
        };
        ensure!(
            head.starts_with(b"HTTP/1.1 200 ") && self.expected.as_bytes().starts_with(body),
            "a reply is wrong: {}",
            self.received.escape_ascii()
        );
        Ok((body.len() == self.expected.len()).then_some(self.sent_at))
    }
}
