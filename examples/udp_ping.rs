//! Pings a UDP echo server, and sends again when no reply comes before the read deadline.
//!
//! Usage: `udp_ping [ADDRESS] [TARGET]`. It sends from ADDRESS, by default a free port of
//! 127.0.0.1. With no TARGET it starts an echo server of its own, which loses every third datagram.
//!
//! It sends five pings, each up to five times, and fails if one is never answered.

use std::time::Duration;

use gonet::net::{self, Addr, DynPacketConn};
use gonet::{go, time};

const PINGS: u32 = 5;
const TRIES: u32 = 5;
/// It doubles with each try.
const FIRST_TIMEOUT: Duration = Duration::from_millis(100);
/// Anything longer is cut short, and is not a ping.
const MAX_DATAGRAM: usize = 64;

/// Returns how many tries it took.
fn ping(c: &DynPacketConn, target: &Addr, payload: &[u8]) -> net::Result<u32> {
    let (mut tries, mut timeout) = (1, FIRST_TIMEOUT);
    loop {
        c.write_to(payload, target)?;
        c.set_read_deadline(time::from_now(timeout))?;
        match await_reply(c, target, payload) {
            Err(error) if error.is_timeout() && tries < TRIES => {
                (tries, timeout) = (tries + 1, timeout * 2);
            }
            result => return result.map(|()| tries),
        }
    }
}

/// The deadline is an instant, so strays and late replies to earlier pings do not extend the wait.
fn await_reply(c: &DynPacketConn, target: &Addr, payload: &[u8]) -> net::Result<()> {
    let mut buf = [0; MAX_DATAGRAM];
    loop {
        let (n, from) = c.read_from(&mut buf)?;
        if from == *target && buf[..n] == *payload {
            return Ok(());
        }
    }
}

fn lossy_echo(c: &DynPacketConn) -> net::Result<()> {
    let mut buf = [0; MAX_DATAGRAM];
    for arrives in [true, true, false].into_iter().cycle() {
        let (n, from) = c.read_from(&mut buf)?;
        if arrives {
            c.write_to(&buf[..n], &from)?;
        }
    }
    Ok(())
}

fn main() -> net::Result<()> {
    let mut args = std::env::args().skip(1);
    let c = net::listen_packet("udp", args.next().as_deref().unwrap_or("127.0.0.1:0"))?;
    println!("listening on {}", c.local_addr());

    let target = match args.next() {
        Some(target) => Addr::Udp(net::resolve_udp_addr("udp", &target)?),
        None => {
            let server = net::listen_packet("udp", "127.0.0.1:0")?;
            go!([server] lossy_echo(&server));
            server.local_addr()
        }
    };
    for number in 1..=PINGS {
        let start = time::now();
        let tries = ping(&c, &target, format!("ping {number}").as_bytes())?;
        let elapsed = time::since(start);
        println!("reply {number} from {target} on try {tries}, after {elapsed:.1?}");
    }
    Ok(())
}
