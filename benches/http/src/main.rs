//! The benchmark's HTTP server, client and reverse proxy, written with gonet.

use std::env;
use std::io::{Read, Write};
use std::panic;

use anyhow::{Context, Result, bail, ensure};
use gonet::http::header::{CONTENT_TYPE, HeaderValue};
use gonet::http::{Client, Handler, Proxy, ReverseProxy, ServeMux, Server};
use gonet::sync::Chan;
use gonet::{go, net};
use harness::sizes::{IDLE_TIMEOUT, LOOPBACK};
use harness::{Args, UPSTREAM_VARIABLE};

fn main() -> Result<()> {
    let args = Args::from_env()?;
    // Go's `main` is a goroutine too.
    let program = go(move || match args.program.as_str() {
        "http-server" => serve(routes()),
        "http-proxy" => serve(ReverseProxy::new(&upstream()?)?.client(client(&args))),
        "http-client" => run_callers(&args),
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

fn upstream() -> Result<String> {
    env::var(UPSTREAM_VARIABLE).context(UPSTREAM_VARIABLE)
}

/// A client that keeps a connection for each of its callers.
fn client(args: &Args) -> Client {
    Client::new()
        .proxy(Proxy::none())
        .max_idle_conns_per_host(args.count)
}

fn run_callers(args: &Args) -> Result<()> {
    let client = client(args).timeout(IDLE_TIMEOUT);
    let failures = Chan::new(0);
    for name in 0..args.count {
        go!([client, failures] failures.send(greet_repeatedly(&client, name)));
    }
    harness::announce_running();
    failures.recv().expect("nothing closes the channel")
}

fn greet_repeatedly(client: &Client, name: usize) -> Result<()> {
    let url = format!("{}/hello/{name}", upstream()?);
    let expected = format!("hello, {name}\n");
    loop {
        let mut body = String::new();
        client.get(&url)?.body().read_to_string(&mut body)?;
        ensure!(body == expected, "a reply is wrong: {body:?}");
    }
}
