//! The benchmark's HTTP server, client and reverse proxy, written with gonet.

mod routes;

use std::env;
use std::io::Read;
use std::panic;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use gonet::go;
use gonet::http::{Client, Handler, Proxy, ReverseProxy, Server};
use gonet::net::{self, DynListener};
use gonet::sync::Chan;
use gonet::tls::ServerConfig;
use harness::sizes::{IDLE_TIMEOUT, LOOPBACK};
use harness::{Args, FILES_VARIABLE, UPSTREAM_VARIABLE};

fn main() -> Result<()> {
    let args = Args::from_env()?;
    // Go's `main` is a goroutine too.
    let program = go(move || match args.program.as_str() {
        "http-server" => serve(routes::all(files()?)),
        "https-server" => serve_tls(routes::all(files()?)),
        "http-proxy" => serve(ReverseProxy::new(&upstream()?)?.client(client(&args))),
        "http-client" => run_callers(&args),
        other => bail!("no program is named {other:?}"),
    });
    program
        .join()
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

fn server(handler: impl Handler) -> Server {
    Server::new(handler)
        .read_header_timeout(IDLE_TIMEOUT)
        .read_timeout(IDLE_TIMEOUT)
        .write_timeout(IDLE_TIMEOUT)
        .idle_timeout(IDLE_TIMEOUT)
        .unencrypted_http2(true)
}

fn listen() -> Result<DynListener> {
    let listener = net::listen("tcp", LOOPBACK)?;
    harness::announce_server(listener.addr());
    Ok(listener)
}

fn serve(handler: impl Handler) -> Result<()> {
    Ok(server(handler).serve(listen()?)?)
}

fn serve_tls(handler: impl Handler) -> Result<()> {
    let files = files()?;
    let config =
        ServerConfig::from_pem_files(files.join("certificate.pem"), files.join("key.pem"))?;
    Ok(server(handler).serve_tls(listen()?, config)?)
}

fn files() -> Result<PathBuf> {
    Ok(env::var(FILES_VARIABLE).context(FILES_VARIABLE)?.into())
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
