//! Loads that keep a server busy, while one of its goroutines times a long task.
//!
//! The first connection controls the task. The server begins with a line that has the address of a
//! second listener. Then it runs the task for each byte that it gets, and replies with a line that
//! has the nanoseconds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::message;

use super::closed_loop::ClosedLoop;
use super::connection::{connect, open};
use super::requests::MODERATE_STEPS;
use crate::process::{Server, loopback_address};
use crate::trial::Figures;
use crate::workload::Figure;

const BUSY_CONNECTIONS: usize = 200;
/// The fewest times that a task is timed, however long it takes.
const LEAST_SAMPLES: usize = 3;

/// The time for the server to write a message to each of `count` connections.
pub fn busy_broadcast(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let mut control = Control::open(server)?;
    let subscribers = control.queue_clients(count)?;
    while_busy(server, duration, || {
        let time = control.run_task()?;
        let mut received = [0; message::LEN];
        for mut subscriber in &subscribers {
            subscriber.read_exact(&mut received)?;
            ensure!(received == message::BROADCAST, "a message is wrong");
        }
        Ok(time)
    })
}

/// The time for the server to accept `count` clients that are already queued.
pub fn busy_accept(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let mut control = Control::open(server)?;
    while_busy(server, duration, || {
        let _clients = control.queue_clients(count)?;
        control.run_task()
    })
}

/// The time for a task that needs nothing from the client.
pub fn busy(server: Server, duration: Duration) -> Result<Figures> {
    let mut control = Control::open(server)?;
    while_busy(server, duration, || control.run_task())
}

/// The median of the times that `sample` gives, while other connections ask for work without pause.
fn while_busy(
    server: Server,
    duration: Duration,
    mut sample: impl FnMut() -> Result<Duration> + Send,
) -> Result<Figures> {
    let mut load = ClosedLoop::new(open(server.address, BUSY_CONNECTIONS, MODERATE_STEPS)?, 0)?;
    let mut times = thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            thread::sleep(harness::warm_up_for(duration));
            let (start, mut times) = (Instant::now(), Vec::new());
            while times.len() < LEAST_SAMPLES || start.elapsed() < duration {
                times.push(sample()?);
            }
            anyhow::Ok(times)
        });
        load.run_while(|_| !sampler.is_finished())?;
        sampler.join().expect("the sampler does not panic")
    })?;
    let median = harness::quantile(&mut times, 0.5).context("no samples")?;
    Ok([(Figure::Time, median.as_nanos() as f64)].into())
}

struct Control {
    reader: BufReader<TcpStream>,
    queue: SocketAddr,
}

impl Control {
    fn open(server: Server) -> Result<Self> {
        let mut reader = BufReader::new(connect(server.address)?);
        let queue = loopback_address(&read_line(&mut reader)?)?;
        Ok(Self { reader, queue })
    }

    fn queue_clients(&self, count: usize) -> Result<Vec<TcpStream>> {
        (0..count).map(|_| connect(self.queue)).collect()
    }

    fn run_task(&mut self) -> Result<Duration> {
        self.reader.get_ref().write_all(b"!")?;
        Ok(Duration::from_nanos(read_line(&mut self.reader)?.parse()?))
    }
}

fn read_line(reader: &mut impl BufRead) -> Result<String> {
    Ok(reader.lines().next().context("the task has failed")??)
}
