//! Many streams over one connection, each of them a `Conn` with flow control of its own.
//!
//! Usage: `mux [ADDRESS] [SERVER]`, by default on 127.0.0.1:8080.
//!
//! With no SERVER it is one, and echoes every stream of every session. With one, it is a tunnel: it
//! accepts plain TCP clients, and carries each as a stream of its one session with SERVER.
//!
//! ```sh
//! mux 127.0.0.1:8080 &
//! mux 127.0.0.1:8000 127.0.0.1:8080 &
//! nc 127.0.0.1 8000
//! ```
//!
//! The descriptor limit bounds the number of sessions, and [`session`] states the limits of each.

mod session;

use std::time::Duration;

use gonet::net::{self, DynConn, Listener};
use gonet::{go, io};

use crate::session::{Acceptor, Opener};

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

fn log(error: &net::Error) {
    eprintln!("{error}");
}

/// Nothing here is particular to streams: it would serve a TCP listener as well.
fn echo_all(l: &dyn Listener) -> net::Result<()> {
    loop {
        let c = l.accept()?;
        go(move || io::copy(&c, &c).inspect_err(log));
    }
}

fn serve_sessions(l: &dyn Listener) -> net::Result<()> {
    loop {
        let c = net::accept_with_backoff(l, |error, _| log(error))?;
        go(move || echo_all(&Acceptor::new(c)).inspect_err(log));
    }
}

/// Returns when a client finds that the session has failed.
fn tunnel(l: &dyn Listener, server: DynConn) -> net::Result<()> {
    let session = Opener::new(server);
    loop {
        let client = net::accept_with_backoff(l, |error, _| log(error))?;
        match session.open() {
            Ok(stream) => {
                go(move || io::copy_bidirectional(&client, &stream).inspect_err(log));
            }
            Err(error) if error.kind() == std::io::ErrorKind::QuotaExceeded => log(&error),
            Err(error) => return Err(error),
        }
    }
}

fn main() -> net::Result<()> {
    let mut args = std::env::args().skip(1);
    let l = net::listen("tcp", args.next().as_deref().unwrap_or("127.0.0.1:8080"))?;
    println!("listening on {}", l.addr());
    match args.next() {
        None => serve_sessions(&l),
        Some(server) => tunnel(&l, net::dial_timeout("tcp", &server, DIAL_TIMEOUT)?),
    }
}
