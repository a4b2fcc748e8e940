//! The programs that spawn, send and lock.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gonet::runtime::worker_index;
use gonet::sync::{Chan, Mutex, WaitGroup};
use gonet::time::Timer;
use gonet::{go, select};
use harness::sizes::{BATCH, FAN_IN_CAPACITY, IDLE_TIMEOUT, LOCKS_EACH};
use harness::{Args, Meter};

use crate::wait_for;

/// Starts `count` goroutines, and returns once they have all run up to a gate. Closing it ends them.
fn start_parked(count: usize, finished: &WaitGroup) -> Chan<()> {
    let started = WaitGroup::new();
    let gate = Chan::new(0);
    started.add(count);
    for _ in 0..count {
        let (started, gate) = (started.clone(), gate.clone());
        finished.go(move || {
            started.done();
            gate.recv();
        });
    }
    started.wait();
    gate
}

pub fn park(args: &Args) -> Result<()> {
    let _gate = start_parked(args.count, &WaitGroup::new());
    gonet::blocking(|| harness::announce_parked())
}

pub fn spawn_batches(args: &Args) -> Result<()> {
    let group = WaitGroup::new();
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        (0..args.count).for_each(|_| group.go(|| ()));
        group.wait();
    }
    Ok(())
}

pub fn spawn_parked_batches(args: &Args) -> Result<()> {
    let finished = WaitGroup::new();
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        start_parked(args.count, &finished).close();
        finished.wait();
    }
    Ok(())
}

pub fn round_trip(args: &Args) -> Result<()> {
    let (ping, pong) = (Chan::new(0), Chan::new(0));
    go!([ping, pong] ping.iter().try_for_each(|n| pong.send(n)));
    time_round_trips(&ping, &pong, args.duration)
}

/// The same between two goroutines that the calling thread starts, which sends each to the worker
/// with the least to do.
pub fn round_trip_across(args: Args) -> Result<()> {
    let (ping, pong, home) = (Chan::new(0), Chan::new(0), Chan::new(0));
    go!([ping, pong, home] {
        home.send(worker_index())?;
        anyhow::Ok(ping.iter().try_for_each(|n| pong.send(n))?)
    });
    let other = home.recv().flatten();
    wait_for(go(move || {
        ensure!(
            worker_index() != other,
            "the goroutines are not on two workers"
        );
        time_round_trips(&ping, &pong, args.duration)
    }))
}

fn time_round_trips(ping: &Chan<usize>, pong: &Chan<usize>, duration: Duration) -> Result<()> {
    let mut meter = Meter::start(duration, BATCH);
    while meter.wants_batch() {
        for n in 0..BATCH {
            ping.send(n)?;
            ensure!(pong.recv() == Some(n), "another value came back");
        }
    }
    Ok(())
}

pub fn select_three(args: &Args) -> Result<()> {
    let [left, right] = [(); 2].map(|()| {
        let chan = Chan::new(0);
        go!([chan] while chan.send(1).is_ok() {});
        chan
    });
    let timer = Timer::new(IDLE_TIMEOUT);
    let mut meter = Meter::start(args.duration, BATCH);
    while meter.wants_batch() {
        for _ in 0..BATCH {
            timer.reset(IDLE_TIMEOUT);
            select! {
                recv(left) -> _ => {}
                recv(right) -> _ => {}
                recv(timer.chan()) -> _ => bail!("the producers have stopped"),
            }
        }
    }
    Ok(())
}

pub fn mutex(args: &Args) -> Result<()> {
    let locks = args.count * LOCKS_EACH;
    let mut meter = Meter::start(args.duration, locks);
    while meter.wants_batch() {
        let group = WaitGroup::new();
        let counter = Arc::new(Mutex::new(0));
        for _ in 0..args.count {
            let counter = Arc::clone(&counter);
            group.go(move || (0..LOCKS_EACH).for_each(|_| *counter.lock() += 1));
        }
        group.wait();
        ensure!(*counter.lock() == locks, "an increment was lost");
    }
    Ok(())
}

pub fn fan_in(args: &Args) -> Result<()> {
    let values = args.count * BATCH;
    let chan = Chan::new(FAN_IN_CAPACITY);
    let mut meter = Meter::start(args.duration, values);
    while meter.wants_batch() {
        for _ in 0..args.count {
            go!([chan](0..BATCH).try_for_each(|_| chan.send(1)));
        }
        let sum: usize = chan.iter().take(values).sum();
        ensure!(sum == values, "a value was lost");
    }
    Ok(())
}
