//! The programs about deadlines and timers.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::sizes::{BATCH, IDLE_TIMEOUT, LOOPBACK};
use harness::{Args, Lateness, Meter, far_delay};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep, sleep, timeout_at};

/// A timer that is in the wheel, which it enters when first polled.
fn start_timer(delay: Duration) -> Pin<Box<Sleep>> {
    let mut timer = Box::pin(sleep(delay));
    let first_poll = timer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(first_poll.is_pending(), "a timer fired early");
    timer
}

pub async fn push(args: Args) -> Result<()> {
    let mut timer = start_timer(IDLE_TIMEOUT);
    let mut meter = Meter::start(args.duration, BATCH);
    while meter.wants_batch() {
        (0..BATCH).for_each(|_| timer.as_mut().reset(Instant::now() + IDLE_TIMEOUT));
    }
    Ok(())
}

pub async fn lateness(args: Args) -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK).await?;
    let mut stream = TcpStream::connect(listener.local_addr()?).await?;
    let _silent_peer = listener.accept().await?;
    let mut lateness = Lateness::start(args.duration);
    while let Some(deadline) = lateness.next_deadline() {
        let read = timeout_at(deadline.into(), stream.read_u8()).await;
        lateness.record(deadline)?;
        ensure!(read.is_err(), "the read did not time out");
    }
    lateness.report()
}

pub async fn replace(args: Args) -> Result<()> {
    let mut delays = (0..).map(far_delay);
    let mut timers: Vec<_> = delays.by_ref().take(args.count).map(start_timer).collect();
    let mut meter = Meter::start(args.duration, args.count);
    while meter.wants_batch() {
        for (timer, delay) in timers.iter_mut().zip(&mut delays) {
            *timer = start_timer(delay);
        }
    }
    Ok(())
}
