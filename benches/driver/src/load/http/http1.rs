//! HTTP/1.1 connections, with one request at a time in flight.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Context, Result, ensure};

use super::{ENDLESS, HELLO, greeting, split_head};
use crate::load::closed_loop::{Client, ClosedLoop};
use crate::load::connection::{connect, read_more};
use crate::load::window;
use crate::process::Server;
use crate::trial::Figures;
use crate::workload::Figure;

const PROBE_INTERVAL: Duration = Duration::from_millis(5);

/// `count` connections that make one request of `route` after another.
pub fn http1(server: Server, count: usize, duration: Duration, route: &str) -> Result<Figures> {
    closed_loop(server, count, route)?.measure(server, duration)
}

/// The same, while one more connection asks for a plain greeting every 5 ms.
pub fn http1_probed(
    server: Server,
    count: usize,
    duration: Duration,
    route: &str,
) -> Result<Figures> {
    let load = closed_loop(server, count, route)?;
    let probe = Connection::open(server.address, HELLO)?;
    let (stop, stopped) = mpsc::channel();
    thread::scope(|scope| {
        let probe = scope.spawn(move || {
            thread::sleep(harness::warm_up_for(duration));
            probe.round_trips(&stopped)
        });
        let figures = load.measure(server, duration);
        drop(stop);
        let mut round_trips = probe.join().expect("the probe does not panic")?;
        let time = harness::quantile(&mut round_trips, 0.9).context("the probe never ran")?;
        let mut figures = figures?;
        figures.insert(Figure::Probe, time.as_nanos() as f64);
        Ok(figures)
    })
}

/// The memory for each of `count` connections that have made one request.
pub fn http1_idle(server: Server, count: usize) -> Result<Figures> {
    window::weigh_each(server, count, || Connection::open(server.address, HELLO))
}

/// The memory for each of `count` connections that ask for an endless response and read none of it.
pub fn http1_stalled(server: Server, count: usize) -> Result<Figures> {
    window::weigh_each(server, count, || {
        let mut connection = Connection::open(server.address, ENDLESS)?;
        connection.send(1, Instant::now())?;
        Ok(connection)
    })
}

fn closed_loop(server: Server, count: usize, route: &str) -> Result<ClosedLoop<Connection>> {
    let mut connections = Vec::new();
    for _ in 0..count {
        let connection = Connection::open(server.address, route)?;
        connection.stream.set_nonblocking(true)?;
        connections.push(connection);
    }
    ClosedLoop::new(connections, 0)
}

struct Connection {
    stream: TcpStream,
    route: String,
    expected: String,
    received: Vec<u8>,
    sent_at: Instant,
}

impl Connection {
    /// Connects and asks for a plain greeting. Later requests go to `route`.
    fn open(address: SocketAddr, route: &str) -> Result<Self> {
        let mut connection = Self {
            stream: connect(address)?,
            route: HELLO.to_owned(),
            expected: String::new(),
            received: Vec::new(),
            sent_at: Instant::now(),
        };
        connection.round_trip(0)?;
        connection.route = route.to_owned();
        Ok(connection)
    }

    fn round_trip(&mut self, serial: u64) -> Result<Duration> {
        self.send(serial, Instant::now())?;
        while self.receive()?.is_none() {
            ensure!(self.sent_at.elapsed() < window::REPLY_TIMEOUT, "no reply");
        }
        Ok(self.sent_at.elapsed())
    }

    /// Times a request, with a pause after each, until the sender of `stopped` is dropped.
    ///
    /// A slow one also stands for those that fell due while it waited, or a stall would be one sample.
    fn round_trips(mut self, stopped: &Receiver<()>) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        while stopped.recv_timeout(PROBE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let time = self.round_trip(times.len() as u64)?;
            let of_next = |time: &Duration| time.checked_sub(PROBE_INTERVAL);
            times.extend(iter::successors(Some(time), of_next));
        }
        Ok(times)
    }
}

impl Client for Connection {
    fn stream(&self) -> &TcpStream {
        &self.stream
    }

    fn send(&mut self, serial: u64, now: Instant) -> Result<()> {
        (self.expected, self.sent_at) = (greeting(serial), now);
        self.received.clear();
        let request = format!(
            "GET {}/{serial} HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench\r\n\r\n",
            self.route
        );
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
