//! The simulated hour, written with gonet.

use anyhow::{Result, ensure};
use gonet::net::{self, DynConn};
use gonet::time::{self, Ticker};
use gonet::{go, sim};
use harness::sizes::{BUFFER, HEARTBEAT, HEARTBEATS, IDLE_TIMEOUT};
use harness::{Args, Meter};

fn main() -> Result<()> {
    let args = Args::from_env()?;
    let (program, conns) = (&args.program, args.count);
    ensure!(
        program == "simulated-hour",
        "no program is named {program:?}"
    );
    let mut meter = Meter::start(args.duration, 1);
    while meter.wants_batch() {
        sim::run_seeded(0, move || hour(conns))?;
    }
    Ok(())
}

fn hour(conns: usize) -> Result<()> {
    let server = sim::Host::new("server");
    let listener = server.run(|| net::listen("tcp", ":7"))?;
    let mut clients = Vec::new();
    for _ in 0..conns {
        let (conn, peer) = (net::dial("tcp", "server:7")?, listener.accept()?);
        go(move || echo(&peer));
        clients.push(go(move || beat(&conn)));
    }
    (clients.into_iter()).try_for_each(|client| client.join().expect("a panic ends the simulation"))
}

fn echo(conn: &DynConn) -> Result<()> {
    let mut buf = [0; BUFFER];
    loop {
        conn.set_deadline(time::from_now(IDLE_TIMEOUT))?;
        match conn.read(&mut buf)? {
            0 => return Ok(()),
            count => conn.write(&buf[..count])?,
        };
    }
}

fn beat(conn: &DynConn) -> Result<()> {
    let ticker = Ticker::new(HEARTBEAT);
    for _ in 0..HEARTBEATS {
        ticker.chan().recv();
        conn.set_deadline(time::from_now(IDLE_TIMEOUT))?;
        conn.write(b"x")?;
        ensure!(conn.read(&mut [0])? == 1, "the server has closed");
    }
    Ok(())
}
