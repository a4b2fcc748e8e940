//! Loads of 64-byte requests over many TCP connections.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::STEPS_PER_MICROSECOND;

use super::closed_loop::ClosedLoop;
use super::connection::{Connection, Job, ask_for_report, connect, open};
use super::window::{self, REPLY_TIMEOUT};
use crate::process::Server;
use crate::trial::Figures;
use crate::workload::Figure;

const HEAVY_CONNECTIONS: usize = 4;
const HEAVY_STEPS: u64 = 1000 * STEPS_PER_MICROSECOND;
pub const MODERATE_STEPS: u64 = 50 * STEPS_PER_MICROSECOND;

/// The memory for each of `count` connections that have made one request.
pub fn idle(server: Server, count: usize) -> Result<Figures> {
    let job = Job::new(0);
    window::weigh_each(server, count, || Connection::open(server.address, job))
}

/// `count` connections that ask for an echo.
pub fn requests(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    ClosedLoop::new(open(server.address, count, 0)?, 0)?.measure(server, duration)
}

/// The round trips of `count` light connections, and the time for each request of a few heavy ones.
pub fn heavy_among_light(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let mut connections = open(server.address, HEAVY_CONNECTIONS, HEAVY_STEPS)?;
    connections.extend(open(server.address, count, 0)?);
    ClosedLoop::new(connections, HEAVY_CONNECTIONS)?.measure(server, duration)
}

/// `count` busy connections that share a worker, because all those on other workers have left.
pub fn one_worker(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let job = Job::new(MODERATE_STEPS);
    let (mut staying, mut leaving) = (Vec::new(), Vec::new());
    while staying.len() < count {
        let connection = Connection::open(server.address, job)?;
        let first: &Connection = staying.first().unwrap_or(&connection);
        if connection.worker == first.worker {
            staying.push(connection);
        } else {
            leaving.push(connection);
        }
    }
    drop(leaving);
    ClosedLoop::new(staying, 0)?.measure(server, duration)
}

/// `count` clients that each open a connection that stays idle, and then one that asks for work.
pub fn paired(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let job = Job::new(MODERATE_STEPS);
    let (mut idle, mut working) = (Vec::new(), Vec::new());
    for _ in 0..count {
        idle.push(Connection::open(server.address, job)?);
        working.push(Connection::open(server.address, job)?);
    }
    ClosedLoop::new(working, 0)?.measure(server, duration)
}

/// The share of the requests of `count` connections whose log records the server reports as dropped.
pub fn logged(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let mut load = ClosedLoop::new(open(server.address, count, 0)?, 0)?;
    let observer = connect(server.address)?;
    load.run(harness::warm_up_for(duration))?;
    let before = ask_for_report(&observer)?;
    let requests = load.run(duration)?;
    let dropped = ask_for_report(&observer)? - before;
    Ok([(Figure::Dropped, dropped as f64 / requests as f64)].into())
}

/// The jobs that the server reports as done during a round trip, which `count` connections make in
/// turn. The figure is the median of the connection that waits longest.
pub fn beside_jobs(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let streams = (0..count).map(|_| connect(server.address));
    let streams = streams.collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    let mut done = 0;
    while done == 0 {
        ensure!(start.elapsed() < REPLY_TIMEOUT, "no job is ever done");
        done = ask_for_report(&streams[0])?;
    }
    let (start, mut jobs) = (Instant::now(), vec![Vec::new(); count]);
    while jobs[0].is_empty() || start.elapsed() < duration {
        for (stream, jobs) in streams.iter().zip(&mut jobs) {
            let before = std::mem::replace(&mut done, ask_for_report(stream)?);
            jobs.push(done - before);
        }
    }
    let median = |jobs: &mut Vec<u64>| harness::quantile(jobs, 0.5);
    let worst = jobs.iter_mut().filter_map(median).max();
    Ok([(Figure::Jobs, worst.context("no round trips")? as f64)].into())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use harness::message::{self, Message};
    use nix::unistd::Pid;

    use super::*;

    /// Loads a server that sends, for each request, what `reply` makes of it and the one before.
    fn load(reply: fn(Message, Message) -> Message) -> Result<Figures> {
        let listener = TcpListener::bind(harness::sizes::LOOPBACK)?;
        let (pid, address) = (Pid::this(), listener.local_addr()?);
        thread::spawn(move || -> Result<()> {
            let (mut stream, _) = listener.accept()?;
            stream.set_nodelay(true)?;
            let (mut request, mut previous) = ([0; message::LEN], None);
            loop {
                stream.read_exact(&mut request)?;
                let reply = reply(request, previous.replace(request).unwrap_or(request));
                reply
                    .chunks(24)
                    .try_for_each(|piece| stream.write_all(piece))?;
            }
        });
        requests(Server { pid, address }, 1, Duration::from_millis(10))
    }

    #[test]
    fn a_reply_may_come_in_pieces() {
        assert!(load(|request, _| request).unwrap()[&Figure::Median] > 0.0);
    }

    #[test]
    fn a_stale_reply_fails_the_trial() {
        let error = load(|_, previous| previous).unwrap_err();
        assert_eq!(error.to_string(), "a reply is wrong");
    }
}
