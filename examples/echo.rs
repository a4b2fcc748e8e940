//! Echoes what each client sends, and drops one that stays idle.
//!
//! Usage: `echo [ADDRESS] [IDLE_SECONDS]`, by default on 127.0.0.1:8080 with 60 seconds.

use std::error::Error;
use std::time::Duration;

use gonet::runtime::Builder;
use gonet::{net, time};

fn echo(c: &net::DynConn, idle: Duration) -> net::Result<()> {
    let mut buf = [0; 1024];
    loop {
        c.set_deadline(time::from_now(idle))?;
        match c.read(&mut buf)? {
            0 => return Ok(()),
            n => c.write(&buf[..n])?,
        };
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let address = args.next().unwrap_or_else(|| "127.0.0.1:8080".into());
    let idle = args.next().map_or(Ok(60), |seconds| seconds.parse());
    let idle = Duration::from_secs(idle.map_err(|error| format!("IDLE_SECONDS: {error}"))?);

    let l = net::listen("tcp", &address)?;
    println!("listening on {}", l.addr());
    loop {
        let c = net::accept_with_backoff(&l, |error, _| eprintln!("{error}"))?;
        let serve = move || echo(&c, idle).inspect_err(|error| eprintln!("{error}"));
        // Where `go` would panic for lack of a stack, this drops one client and carries on.
        if let Err(error) = Builder::new().go(serve) {
            eprintln!("client refused: {error}");
        }
    }
}
