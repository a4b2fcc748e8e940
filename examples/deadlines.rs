//! Shows a read timing out, a deadline extended under a blocked read, and a close waking one.
//!
//! Usage: `deadlines`. It talks to itself on loopback, and ends within a second.

use std::time::Duration;

use gonet::runtime::JoinHandle;
use gonet::{go, net, time};

/// Starts a goroutine that reads once, and prints how that ended.
fn start_read(c: &net::DynConn) -> JoinHandle<()> {
    let (c, start) = (c.clone(), time::now());
    go(move || {
        let mut buf = [0; 64];
        let outcome = match c.read(&mut buf) {
            Ok(n) => format!("got \"{}\"", buf[..n].escape_ascii()),
            Err(error) => error.to_string(),
        };
        println!("   after {:.0?}: {outcome}", time::since(start));
    })
}

fn main() -> net::Result<()> {
    let ms = Duration::from_millis;
    let l = net::listen("tcp", "127.0.0.1:0")?;
    let peer = net::dial("tcp", &l.addr().to_string())?;
    let c = l.accept()?;

    println!("1. A read with a deadline of 100ms, and a silent peer");
    c.set_read_deadline(time::from_now(ms(100)))?;
    start_read(&c).join().expect("the reader panicked");

    println!(
        "2. The same, but the deadline is extended under the read, and the peer is 200ms late"
    );
    c.set_read_deadline(time::from_now(ms(100)))?;
    let read = start_read(&c);
    time::sleep(ms(10));
    c.set_read_deadline(time::from_now(ms(60_000)))?;
    time::sleep(ms(190));
    peer.write(b"hello")?;
    read.join().expect("the reader panicked");

    println!("3. A read with no deadline, and a close 100ms later");
    c.set_read_deadline(None)?;
    let read = start_read(&c);
    time::sleep(ms(100));
    c.close()?;
    read.join().expect("the reader panicked");
    Ok(())
}
