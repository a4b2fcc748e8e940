//! The programs about deadlines and timers.

use anyhow::{Result, ensure};
use gonet::net::{self, DynConn};
use gonet::time;
use harness::sizes::{BATCH, IDLE_TIMEOUT};
use harness::{Args, Lateness, Meter, far_delay};

use crate::servers;

/// A connection that has waited for a byte under a deadline, and will receive no more.
fn idle_conn() -> Result<DynConn> {
    let c = net::dial("tcp", &servers::start(servers::echo)?)?;
    c.set_deadline(time::from_now(IDLE_TIMEOUT))?;
    c.write(b"x")?;
    c.read(&mut [0])?;
    Ok(c)
}

pub fn push_deadline(args: &Args) -> Result<()> {
    let c = idle_conn()?;
    let mut meter = Meter::start(args.duration, BATCH);
    while meter.wants_batch() {
        (0..BATCH).try_for_each(|_| c.set_deadline(time::from_now(IDLE_TIMEOUT)))?;
    }
    Ok(())
}

pub fn lateness(args: &Args) -> Result<()> {
    let c = idle_conn()?;
    let mut lateness = Lateness::start(args.duration);
    while let Some(deadline) = lateness.next_deadline() {
        c.set_read_deadline(Some(deadline))?;
        let read = c.read(&mut [0]);
        lateness.record(deadline)?;
        ensure!(
            read.is_err_and(|error| error.is_timeout()),
            "the read did not time out"
        );
    }
    lateness.report()
}

pub fn replace(args: &Args) -> Result<()> {
    let mut delays = (0..).map(far_delay);
    let start = |delay| time::after_func(delay, || ());
    let mut timers: Vec<_> = delays.by_ref().take(args.count).map(start).collect();
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        for (timer, delay) in timers.iter_mut().zip(&mut delays) {
            ensure!(timer.stop(), "a timer fired early");
            *timer = start(delay);
        }
    }
    Ok(())
}
