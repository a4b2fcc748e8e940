//! A key-value and publish-subscribe server that speaks the Redis protocol.
//!
//! Usage: `kv [ADDRESS] [IDLE_SECONDS]`, by default on 127.0.0.1:6379 with 300 seconds.
//!
//! It knows PING, ECHO, GET, SET, DEL, INCR, PUBLISH and SUBSCRIBE. On SIGINT or SIGTERM it stops
//! accepting, answers the requests that it has begun to read, and exits.
//!
//! | what | limit | beyond it |
//! | --- | --- | --- |
//! | clients | the descriptor limit | they wait to be accepted |
//! | a request | 1 MiB | an error, and the client is dropped |
//! | the time to send one, unless subscribed, or to take a write | `IDLE_SECONDS` | dropped |
//! | keys and values | 64 MiB | an error |
//! | a client's channels | 1,024, with names of 1 KiB | an error |
//! | a client's queued replies | 4 MiB | its next request waits |
//! | a subscriber's queued messages | 8 MiB | dropped |
//! | the time to finish after a signal | 5 seconds | dropped |

mod broker;
mod client;
mod outbox;
mod reply;
mod request;
mod server;
mod store;

use std::error::Error;
use std::time::Duration;

use gonet::context::Context;
use gonet::runtime::{self, Builder, Scope};
use gonet::{net, select, time};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::server::Server;

const GRACE: Duration = Duration::from_secs(5);

/// Starts a goroutine in `clients` for each client, until the server is draining.
fn accept_clients<'scope>(
    l: &net::DynListener,
    server: &'scope Server,
    clients: &'scope Scope<'scope, '_>,
) -> net::Result<()> {
    let report = |error: &net::Error, pause| eprintln!("{error}; retrying in {pause:?}");
    loop {
        let c = match server.draining.run(|| net::accept_with_backoff(l, report)) {
            Err(error) if error.is_canceled() => return Ok(()),
            accepted => accepted?,
        };
        if let Err(error) = Builder::new().go_scoped(clients, move || server.serve(&c)) {
            eprintln!("turning a client away: {error}");
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let address = args.next().unwrap_or_else(|| "127.0.0.1:6379".into());
    let idle = args.next().map_or(Ok(300), |seconds| seconds.parse());
    let idle = Duration::from_secs(idle.map_err(|error| format!("IDLE_SECONDS: {error}"))?);

    let (halted, halt) = Context::background().with_cancel();
    let (draining, drain) = halted.with_cancel();
    let server = Server::new(idle, draining, halted);

    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let signals_handle = signals.handle();
    let l = net::listen("tcp", &address)?;
    println!("listening on {}", l.addr());

    // A scope waits for its goroutines, so they can borrow the server and none outlives it.
    let result = runtime::scope(|s| {
        s.go(|| {
            gonet::blocking(|| signals.forever().next());
            drain.cancel();
            select! {
                recv(time::after(GRACE)) => halt.cancel(),
                recv(server.halted.done()) => {}
            }
        });
        let result = runtime::scope(|clients| {
            let result = accept_clients(&l, &server, clients).and(l.close());
            // A listener that fails starts the same shutdown as a signal.
            signals_handle.close();
            eprintln!("draining");
            result
        });
        halt.cancel();
        result
    });
    eprintln!("stopped with {} goroutines", gonet::num_goroutine());
    Ok(result?)
}
