//! Greets each client that says something, and gives it 30 seconds to do so.
//!
//! Usage: `hello_server [ADDRESS]`, by default on 127.0.0.1:8080.

use std::time::Duration;

use gonet::{go, net, time};

fn handle(c: net::DynConn) -> net::Result<()> {
    let mut buf = [0; 1024];
    c.set_deadline(time::from_now(Duration::from_secs(30)))?;
    c.read(&mut buf)?;
    c.write(b"Hello from server")?;
    Ok(())
}

fn main() -> net::Result<()> {
    let address = std::env::args().nth(1);
    let l = net::listen("tcp", address.as_deref().unwrap_or("127.0.0.1:8080"))?;
    println!("listening on {}", l.addr());
    loop {
        let c = l.accept()?;
        go(move || handle(c).inspect_err(|e| eprintln!("{e}")));
    }
}
