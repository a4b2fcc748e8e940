//! The programs that spawn, send and lock.

use std::sync::Arc;

use anyhow::{Result, ensure};
use harness::sizes::{BATCH, FAN_IN_CAPACITY, LOCKS_EACH};
use harness::{Args, Meter};

use crate::{Mutex, channel, spawn};

/// Runs `count` copies of `f` at once, and waits for them.
fn run_copies(count: usize, f: impl FnOnce() + Clone + Send + 'static) {
    let handles: Vec<_> = (0..count).map(|_| spawn(f.clone())).collect();
    for handle in handles {
        handle.join().expect("no task panics");
    }
}

pub fn spawn_batches(args: &Args) -> Result<()> {
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        run_copies(args.count, || ());
    }
    Ok(())
}

pub fn round_trip(args: &Args) -> Result<()> {
    let (ping, pings) = channel(0);
    let (pong, pongs) = channel(0);
    spawn(move || pings.iter().try_for_each(|n| pong.send(n)));
    let mut meter = Meter::start(args.duration, BATCH);
    while meter.wants_batch() {
        for n in 0..BATCH {
            ping.send(n)?;
            ensure!(pongs.recv()? == n, "another value came back");
        }
    }
    Ok(())
}

pub fn mutex(args: &Args) -> Result<()> {
    let locks = args.count * LOCKS_EACH;
    let mut meter = Meter::start(args.duration, locks);
    while meter.wants_batch() {
        let counter = Arc::new(Mutex::new(0));
        let shared = Arc::clone(&counter);
        run_copies(args.count, move || {
            (0..LOCKS_EACH).for_each(|_| *shared.lock().expect("no task panics") += 1);
        });
        ensure!(
            counter.lock().is_ok_and(|total| *total == locks),
            "an increment was lost"
        );
    }
    Ok(())
}

pub fn fan_in(args: &Args) -> Result<()> {
    let values = args.count * BATCH;
    let (sender, receiver) = channel(FAN_IN_CAPACITY);
    let mut meter = Meter::start(args.duration, values);
    while meter.wants_batch() {
        for _ in 0..args.count {
            let sender = sender.clone();
            spawn(move || (0..BATCH).try_for_each(|_| sender.send(1)));
        }
        let sum: usize = receiver.iter().take(values).sum();
        ensure!(sum == values, "a value was lost");
    }
    Ok(())
}
