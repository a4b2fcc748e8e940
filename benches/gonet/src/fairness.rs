//! The servers in which one goroutine has much to do, and many others compete with it.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gonet::net::{self, DynConn, DynListener};
use gonet::sync::Chan;
use gonet::{go, time};
use harness::sizes::{LOG_CAPACITY, LOOPBACK, QUEUED_JOBS};
use harness::{Args, message, work};

use crate::servers::{accept_loop, answer_requests, compute, listen};

/// A `compute` server, whose first connection goes to `control` with a second listener.
fn serve_with_control(args: &Args, control: fn(Control) -> Result<()>) -> Result<()> {
    let listener = listen()?;
    let conn = listener.accept()?;
    let (queue, count) = (net::listen("tcp", LOOPBACK)?, args.count);
    writeln!(&conn, "{}", queue.addr())?;
    go(move || control(Control { conn, queue, count }));
    accept_loop(&listener, compute)
}

/// The connection on which the driver asks for a task to be timed, and what a task needs.
struct Control {
    conn: DynConn,
    /// A listener that only the task accepts from.
    queue: DynListener,
    count: usize,
}

impl Control {
    /// Runs `task` for each byte that arrives, and replies with the nanoseconds that it took.
    fn repeat(&self, task: impl Fn() -> Result<Duration>) -> Result<()> {
        while self.conn.read(&mut [0])? > 0 {
            self.conn
                .write(format!("{}\n", task()?.as_nanos()).as_bytes())?;
        }
        Ok(())
    }
}

fn timed(task: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    task()?;
    Ok(start.elapsed())
}

pub fn busy_broadcast(args: &Args) -> Result<()> {
    serve_with_control(args, |control| {
        let subscribers = (0..control.count).map(|_| control.queue.accept());
        let subscribers = subscribers.collect::<net::Result<Vec<_>>>()?;
        control.repeat(|| {
            timed(|| {
                for c in &subscribers {
                    c.write(&message::BROADCAST)?;
                }
                Ok(())
            })
        })
    })
}

pub fn busy_accept(args: &Args) -> Result<()> {
    serve_with_control(args, |control| {
        control.repeat(|| {
            timed(|| {
                for _ in 0..control.count {
                    let c = control.queue.accept()?;
                    go(move || compute(c));
                }
                Ok(())
            })
        })
    })
}

pub fn busy_drain(args: &Args) -> Result<()> {
    serve_with_control(args, |control| {
        control.repeat(|| {
            let values = Chan::new(control.count);
            (0..control.count).try_for_each(|_| values.send(1))?;
            values.close();
            // Filling the channel must not use up the time slice that is measured.
            time::sleep(Duration::from_millis(1));
            timed(|| {
                let sum: usize = values.iter().sum();
                ensure!(sum == control.count, "a value was lost");
                Ok(())
            })
        })
    })
}

/// Once `count` connections are open, works through a queue of jobs. Reports how many are done.
pub fn beside_jobs(args: &Args) -> Result<()> {
    static DONE: AtomicUsize = AtomicUsize::new(0);
    let jobs = Chan::new(QUEUED_JOBS);
    (0..QUEUED_JOBS).try_for_each(|_| jobs.send(1000))?;
    let listener = listen()?;
    let handle = |c| answer_requests(&c, |_| DONE.load(Relaxed));
    for _ in 0..args.count {
        let c = listener.accept()?;
        go(move || handle(c));
    }
    go(move || {
        for micros in &jobs {
            work(micros);
            DONE.fetch_add(1, Relaxed);
        }
    });
    accept_loop(&listener, handle)
}

/// Offers each request to a logger. Reports how many found its channel full.
pub fn logger() -> Result<()> {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    let records = Chan::<message::Message>::new(LOG_CAPACITY);
    go!([records] records.iter().for_each(|_| work(1)));
    accept_loop(&listen()?, move |c| {
        answer_requests(&c, |request| {
            if records.try_send(*request).is_err() {
                DROPPED.fetch_add(1, Relaxed);
            }
            DROPPED.load(Relaxed)
        })
    })
}
