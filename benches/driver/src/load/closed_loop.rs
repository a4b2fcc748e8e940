//! Keeping one request in flight on each of many connections.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::poller::Poller;
use super::window;
use crate::process::Server;
use crate::trial::Figures;
use crate::workload::Figure;

/// A connection in some protocol of requests and replies.
pub trait Client {
    fn stream(&self) -> &TcpStream;

    /// Sends a request that `serial` sets apart from all others.
    fn send(&mut self, serial: u64, now: Instant) -> Result<()>;

    /// Reads what has arrived. If that completes the reply, returns when its request was sent.
    fn receive(&mut self) -> Result<Option<Instant>>;
}

/// Connections that each send a request as soon as the last one is answered.
pub struct ClosedLoop<C> {
    connections: Vec<C>,
    /// The first connections are heavy. If there are any, only their requests count as operations.
    heavy: usize,
    poller: Poller,
    serial: u64,
    /// The round trips of the other connections, in the latest run.
    round_trips: Vec<Duration>,
}

impl<C: Client> ClosedLoop<C> {
    pub fn new(connections: Vec<C>, heavy: usize) -> Result<Self> {
        let poller = Poller::new(connections.iter().map(C::stream))?;
        Ok(Self {
            connections,
            heavy,
            poller,
            serial: 0,
            round_trips: Vec::new(),
        })
    }

    pub fn measure(mut self, server: Server, duration: Duration) -> Result<Figures> {
        let mut figures = window::measure(server.pid, duration, |duration| self.run(duration))?;
        for (figure, fraction) in [(Figure::Median, 0.5), (Figure::P99, 0.99)] {
            let time = harness::quantile(&mut self.round_trips, fraction).context("no replies")?;
            figures.insert(figure, time.as_nanos() as f64);
        }
        Ok(figures)
    }

    pub fn run(&mut self, duration: Duration) -> Result<usize> {
        let end = Instant::now() + duration;
        self.run_while(|now| now < end)
    }

    /// Sends requests while `goes_on` says so, waits for the replies, and counts the operations.
    pub fn run_while(&mut self, goes_on: impl Fn(Instant) -> bool) -> Result<usize> {
        self.round_trips.clear();
        let mut in_flight = self.connections.len();
        (0..in_flight).try_for_each(|index| self.send(index, Instant::now()))?;

        let mut heavy_replies = 0;
        while in_flight > 0 {
            for index in self.poller.wait_for_replies()? {
                let Some(sent_at) = self.connections[index].receive()? else {
                    continue;
                };
                let now = Instant::now();
                if index < self.heavy {
                    heavy_replies += 1;
                } else {
                    self.round_trips.push(now - sent_at);
                }
                if goes_on(now) {
                    self.send(index, now)?;
                } else {
                    in_flight -= 1;
                }
            }
        }
        Ok(if self.heavy > 0 {
            heavy_replies
        } else {
            self.round_trips.len()
        })
    }

    fn send(&mut self, index: usize, now: Instant) -> Result<()> {
        self.serial += 1;
        self.connections[index].send(self.serial, now)
    }
}
