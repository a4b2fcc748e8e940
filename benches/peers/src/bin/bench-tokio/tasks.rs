//! The programs that spawn and send. Tokio's smallest channel holds one value.

use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use harness::sizes::{BATCH, FAN_IN_CAPACITY, IDLE_TIMEOUT};
use harness::{Args, Meter};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

/// Starts `count` tasks, and returns once they have all run up to a gate. Closing it ends them.
async fn start_parked(count: usize) -> Result<(Arc<Semaphore>, Vec<JoinHandle<()>>)> {
    let started = Arc::new(Semaphore::new(0));
    let gate = Arc::new(Semaphore::new(0));
    let start = |_| {
        let (started, gate) = (Arc::clone(&started), Arc::clone(&gate));
        tokio::spawn(async move {
            started.add_permits(1);
            drop(gate.acquire().await);
        })
    };
    let tasks = (0..count).map(start).collect();
    started.acquire_many(count.try_into()?).await?.forget();
    Ok((gate, tasks))
}

async fn join_all(tasks: Vec<JoinHandle<()>>) -> Result<()> {
    for task in tasks {
        task.await?;
    }
    Ok(())
}

pub async fn park(args: Args) -> Result<()> {
    drop(start_parked(args.count).await?);
    harness::announce_parked()
}

pub async fn spawn_batches(args: Args) -> Result<()> {
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        join_all((0..args.count).map(|_| tokio::spawn(async {})).collect()).await?;
    }
    Ok(())
}

pub async fn spawn_parked_batches(args: Args) -> Result<()> {
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        let (gate, tasks) = start_parked(args.count).await?;
        gate.close();
        join_all(tasks).await?;
    }
    Ok(())
}

pub async fn round_trip(args: Args) -> Result<()> {
    let (ping, mut pings) = mpsc::channel(1);
    let (pong, mut pongs) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Some(n) = pings.recv().await {
            pong.send(n).await?;
        }
        anyhow::Ok(())
    });
    let mut meter = Meter::start(args.duration, BATCH);
    while meter.wants_batch() {
        for n in 0..BATCH {
            ping.send(n).await?;
            ensure!(pongs.recv().await == Some(n), "another value came back");
        }
    }
    Ok(())
}

pub async fn select(args: Args) -> Result<()> {
    let [mut left, mut right] = [(); 2].map(|()| {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(async move { while sender.send(1).await.is_ok() {} });
        receiver
    });
    let mut timer = pin!(sleep(IDLE_TIMEOUT));
    let mut meter = Meter::start(args.duration, BATCH);
    while meter.wants_batch() {
        for _ in 0..BATCH {
            timer.as_mut().reset(Instant::now() + IDLE_TIMEOUT);
            tokio::select! {
                _ = left.recv() => {}
                _ = right.recv() => {}
                () = &mut timer => bail!("the producers have stopped"),
            }
        }
    }
    Ok(())
}

pub async fn fan_in(args: Args) -> Result<()> {
    let values = args.count * BATCH;
    let (sender, mut receiver) = mpsc::channel(FAN_IN_CAPACITY);
    let mut meter = Meter::start(args.duration, values);
    while meter.wants_batch() {
        for _ in 0..args.count {
            tokio::spawn(produce(sender.clone()));
        }
        let mut sum = 0;
        while sum < values {
            sum += receiver.recv().await.context("the channel has closed")?;
        }
    }
    Ok(())
}

async fn produce(sender: mpsc::Sender<usize>) -> Result<()> {
    for _ in 0..BATCH {
        sender.send(1).await?;
    }
    Ok(())
}
