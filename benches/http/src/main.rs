//! The benchmark's HTTP server, client and reverse proxy, written with gonet.

use std::io::Write;
use std::panic;

use anyhow::{Result, bail};
use gonet::http::header::{CONTENT_TYPE, HeaderValue};
use gonet::http::{Handler, ServeMux, Server};
use gonet::{go, net};
use harness::Args;
use harness::sizes::{IDLE_TIMEOUT, LOOPBACK};

fn main() -> Result<()> {
    let args = Args::from_env()?;
    // Go's `main` is a goroutine too.
    let program = go(move || match args.program.as_str() {
        "http-server" => serve(routes()),
        other => bail!("no program is named {other:?}"),
    });
    program
        .join()
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

fn serve(handler: impl Handler) -> Result<()> {
    let listener = net::listen("tcp", LOOPBACK)?;
    harness::announce_server(listener.addr());
    let server = Server::new(handler)
        .read_header_timeout(IDLE_TIMEOUT)
        .read_timeout(IDLE_TIMEOUT)
        .write_timeout(IDLE_TIMEOUT)
        .idle_timeout(IDLE_TIMEOUT)
        .unencrypted_http2(true);
    Ok(server.serve(listener)?)
}

fn routes() -> ServeMux {
    let mut mux = ServeMux::new();
    mux.handle_func("GET /hello/{name}", |w, r| {
        w.headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        writeln!(w, "hello, {}", r.path_value("name"))?;
        Ok(())
    });
    mux
}
