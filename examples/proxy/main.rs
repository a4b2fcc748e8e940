//! A TCP proxy that passes half-closes and resets on, and can speak TLS on either side.
//!
//! Usage: `proxy [ADDRESS] [UPSTREAM] [OPTIONS]`, by default from 127.0.0.1:8000 to 127.0.0.1:8080.
//!
//! | option | meaning |
//! | --- | --- |
//! | `--timeout SECONDS` | for a client's handshake, and again for reaching the upstream: 10 |
//! | `--idle SECONDS` | without data in either direction, after which both sides are reset: 3600 |
//! | `--half-closed SECONDS` | the same, once one side has ended its stream: 60 |
//! | `--cert FILE --key FILE` | terminate TLS, with this PEM chain and private key |
//! | `--upstream-ca FILE` | speak TLS to the upstream, and trust these PEM certificates |
//!
//! The last two need `--features tls`. The descriptor limit bounds the number of clients, and each
//! has at most a fixed buffer each way. Keep-alive probes find those that have vanished.

mod options;
#[cfg(feature = "tls")]
mod tls;

use std::error::Error;
use std::sync::Arc;

use gonet::context::Context;
use gonet::io;
use gonet::net::{self, DynConn};
use gonet::runtime::Builder;

use crate::options::Options;

struct Proxy {
    options: Options,
    #[cfg(feature = "tls")]
    tls: tls::Sides,
}

impl Proxy {
    fn relay(&self, client: DynConn) -> net::Result<()> {
        #[cfg(feature = "tls")]
        let client = self.in_time(|| self.tls.secure_client(client))?;
        let upstream = self.in_time(|| self.dial_upstream())?;
        io::Relay::new()
            .idle_timeout(self.options.idle)
            .half_close_timeout(self.options.half_closed)
            .run(&client, &upstream)?;
        Ok(())
    }

    fn dial_upstream(&self) -> net::Result<DynConn> {
        let upstream = net::dial("tcp", &self.options.upstream)?;
        #[cfg(feature = "tls")]
        let upstream = self.tls.secure_upstream(upstream, &self.options.upstream)?;
        Ok(upstream)
    }

    /// One context bounds a lookup, a connect and a handshake together, and leaves no deadline.
    fn in_time(&self, step: impl FnOnce() -> net::Result<DynConn>) -> net::Result<DynConn> {
        let (ctx, _) = Context::background().with_timeout(self.options.timeout);
        ctx.run(step)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse(std::env::args().skip(1))?;
    let proxy = Arc::new(Proxy {
        #[cfg(feature = "tls")]
        tls: tls::Sides::load(&options)?,
        options,
    });

    let l = net::listen("tcp", &proxy.options.address)?;
    println!("listening on {}", l.addr());
    loop {
        let client = net::accept_with_backoff(&l, |error, _| eprintln!("{error}"))?;
        let proxy = Arc::clone(&proxy);
        let relay = move || {
            proxy
                .relay(client)
                .inspect_err(|error| eprintln!("{error}"))
        };
        // Where `go` would panic for lack of a stack, this drops one client and carries on.
        if let Err(error) = Builder::new().go(relay) {
            eprintln!("client refused: {error}");
        }
    }
}
