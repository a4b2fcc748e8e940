//! The simulated hour, written with turmoil.

use std::io;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use harness::sizes::{BUFFER, HEARTBEAT, HEARTBEATS, IDLE_TIMEOUT};
use harness::{Args, Meter};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, interval_at, timeout};
use turmoil::net::{TcpListener, TcpStream};

fn main() -> Result<()> {
    let args = Args::from_env()?;
    let program = &args.program;
    ensure!(
        program == "simulated-hour",
        "no program is named {program:?}"
    );
    let mut meter = Meter::start(args.duration, 1);
    while meter.wants_batch() {
        hour(args.count).map_err(|error| anyhow!("{error}"))?;
    }
    Ok(())
}

fn hour(conns: usize) -> turmoil::Result {
    // A packet takes a tick, so this is about the longest that fits a round trip into a heartbeat.
    // The default of 1 ms would only make turmoil slower.
    let mut sim = turmoil::Builder::new()
        .tick_duration(HEARTBEAT / 4)
        .min_message_latency(Duration::ZERO)
        .max_message_latency(Duration::ZERO)
        .simulation_duration(HEARTBEAT * HEARTBEATS * 2)
        .tcp_capacity(conns)
        .build();
    sim.host("server", || async {
        let listener = TcpListener::bind("0.0.0.0:7").await?;
        loop {
            tokio::spawn(echo(listener.accept().await?.0));
        }
    });
    sim.client("client", async move {
        for client in Vec::from_iter((0..conns).map(|_| tokio::spawn(beat()))) {
            client.await??;
        }
        Ok(())
    });
    sim.run()
}

async fn echo(mut conn: TcpStream) -> io::Result<()> {
    let mut buf = [0; BUFFER];
    loop {
        match timeout(IDLE_TIMEOUT, conn.read(&mut buf)).await?? {
            0 => return Ok(()),
            count => conn.write_all(&buf[..count]).await?,
        }
    }
}

async fn beat() -> io::Result<()> {
    let mut conn = TcpStream::connect("server:7").await?;
    let mut ticker = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    for _ in 0..HEARTBEATS {
        ticker.tick().await;
        let round_trip = async {
            conn.write_all(b"x").await?;
            conn.read_u8().await
        };
        timeout(IDLE_TIMEOUT, round_trip).await??;
    }
    Ok(())
}
