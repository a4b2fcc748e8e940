//! The programs that compute or block on several goroutines. None gives the scheduler a hint.

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use gonet::sync::{Chan, WaitGroup};
use gonet::{go, time};
use harness::sizes::{JOB_BATCH, PIPELINE_CAPACITY, POOL_CAPACITY, QUERY};
use harness::{Args, Meter, work};

pub fn pool(args: &Args) -> Result<()> {
    run_pool(args, Chan::new(POOL_CAPACITY), work)
}

pub fn unbuffered_pool(args: &Args) -> Result<()> {
    run_pool(args, Chan::new(0), work)
}

pub fn pool_that_blocks(args: &Args) -> Result<()> {
    run_pool(args, Chan::new(POOL_CAPACITY), |_| thread::sleep(QUERY))
}

fn run_pool(args: &Args, jobs: Chan<u64>, run_job: fn(u64)) -> Result<()> {
    let pending = WaitGroup::new();
    for _ in 0..args.count {
        go!([jobs, pending] {
            for micros in &jobs {
                run_job(micros);
                pending.done();
            }
        });
    }
    // A pool is usually idle before its first job.
    time::sleep(Duration::from_millis(10));
    let mut meter = Meter::start(args.duration, JOB_BATCH);
    while meter.wants_batch() {
        pending.add(JOB_BATCH);
        (0..JOB_BATCH).try_for_each(|_| jobs.send(200))?;
        pending.wait();
    }
    Ok(())
}

pub fn fan_out(args: &Args) -> Result<()> {
    repeat_fan_out(args, || work(1000))
}

pub fn fan_out_after_wait(args: &Args) -> Result<()> {
    repeat_fan_out(args, || {
        time::sleep(Duration::from_millis(1));
        work(20_000);
    })
}

pub fn fan_out_that_blocks(args: &Args) -> Result<()> {
    repeat_fan_out(args, || thread::sleep(Duration::from_millis(50)))
}

pub fn fan_out_of_commands(args: &Args) -> Result<()> {
    repeat_fan_out(args, || {
        let status = Command::new("sleep").arg("0.05").status();
        assert!(status.is_ok_and(|status| status.success()));
    })
}

fn repeat_fan_out(args: &Args, task: fn()) -> Result<()> {
    let mut meter = Meter::start(args.duration, 1);
    while meter.wants_batch() {
        let group = WaitGroup::new();
        (0..args.count).for_each(|_| group.go(task));
        group.wait();
    }
    Ok(())
}

pub fn stages(args: &Args) -> Result<()> {
    let first = Chan::new(PIPELINE_CAPACITY);
    let mut last = first.clone();
    for _ in 0..args.count {
        let (input, output) = (last, Chan::new(PIPELINE_CAPACITY));
        last = output.clone();
        go(move || {
            input.iter().try_for_each(|n| {
                work(100);
                output.send(n)
            })
        });
    }
    go(move || (0_usize..).try_for_each(|n| first.send(n)));
    let mut expected = 0..;
    let mut meter = Meter::start(args.duration, JOB_BATCH);
    while meter.wants_batch() {
        for n in expected.by_ref().take(JOB_BATCH) {
            ensure!(last.recv() == Some(n), "a value was lost");
        }
    }
    Ok(())
}

pub fn divide(args: &Args) -> Result<()> {
    let mut meter = Meter::start(args.duration, 1);
    while meter.wants_batch() {
        ensure!(conquer(args.count) == args.count, "a leaf was lost");
    }
    Ok(())
}

/// Gives half of the leaves to a new goroutine and keeps the rest. Returns how many were computed.
fn conquer(leaves: usize) -> usize {
    if leaves <= 1 {
        work(100);
        return 1;
    }
    let left = go(move || conquer(leaves / 2));
    let right = conquer(leaves - leaves / 2);
    left.join().expect("no leaf panics") + right
}
