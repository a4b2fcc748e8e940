//! A small service on `gonet::http`. Needs the `http` and `signal` features.
//!
//! Usage: `http [ADDRESS [UPSTREAM_URL]]`, by default on 127.0.0.1:8080.
//!
//! | route | what it does |
//! | --- | --- |
//! | `GET /` | greets |
//! | `POST /echo` | returns its body |
//! | `POST /notes`, `GET /notes/{id}`, `DELETE /notes/{id}` | keep notes such as `{"text": "hi"}` |
//! | `GET /upstream` | returns what `UPSTREAM_URL` answers, and gives up if the client leaves |
//! | `GET /socket` | echoes WebSocket messages |
//!
//! Each line of the log names its request. On SIGTERM or Ctrl-C, it finishes the requests in
//! progress, closes the WebSockets and exits.

mod logging;
mod notes;
mod socket;

use std::io::{Read, Write};
use std::process::ExitCode;
use std::time::Duration;

use gonet::context::Context;
use gonet::http::{self, Client, Handler, Method, OrStatus, Request, ServeMux, Server};
use gonet::signal::{self, Signal};
use gonet::{go, net};
use tracing::{error, info};

use socket::Sockets;

const MAX_BODY: u64 = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .init();
    let mut args = std::env::args().skip(1);
    let address = args.next().unwrap_or_else(|| "127.0.0.1:8080".into());
    match run(&address, args.next()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(address: &str, upstream_url: Option<String>) -> http::Result<()> {
    let signals = [Signal::INTERRUPT, Signal::TERMINATE];
    let (signalled, stop) = signal::notify_context(&Context::background(), &signals)?;
    let (running, cancel) = signalled.with_cancel();
    let sockets = Sockets::new(&running);

    let mut mux = ServeMux::new();
    mux.handle_func("GET /{$}", |w, _| Ok(writeln!(w, "Hello from gonet")?));
    mux.handle_func("POST /echo", |w, r| {
        // Some clients read nothing until they have sent everything, so the body is read first.
        let mut body = Vec::new();
        r.body().read_to_end(&mut body)?;
        w.write_bytes(body.into())
    });
    notes::add_routes(&mut mux);
    mux.handle("GET /socket", sockets.clone());
    if let Some(url) = upstream_url {
        mux.handle("GET /upstream", upstream(url));
    }
    let server = Server::new(logging::traced(http::max_bytes_handler(MAX_BODY, mux)))
        .read_timeout(REQUEST_TIMEOUT)
        .write_timeout(REQUEST_TIMEOUT)
        .unencrypted_http2(true)
        .error_log(|error| error!("{error}"));

    let listener = net::listen("tcp", address)?;
    println!("listening on {}", listener.addr());
    let serving = go({
        let server = server.clone();
        move || {
            gonet::defer! { cancel.cancel() }
            server.serve(listener)
        }
    });

    running.done().recv();
    // A second signal now ends the process at once.
    stop.stop();
    info!("draining");
    let (draining, _) = Context::background().with_timeout(DRAIN_TIMEOUT);
    server.shutdown(&draining)?;
    sockets.wait(&draining)?;
    info!("drained");
    serving.join().expect("serving does not panic")
}

/// Calls `url` under the request's context, and passes its id on.
fn upstream(url: String) -> impl Handler {
    let client = Client::new().timeout(UPSTREAM_TIMEOUT);
    http::handler_func(move |w, r| {
        let mut request = Request::new(Method::GET, &url, "")?.with_context(r.context());
        request.set_header(logging::REQUEST_ID, &w.headers()[logging::REQUEST_ID])?;
        let mut response = client.send(request).or_status(502)?;
        w.write_header(response.status());
        std::io::copy(response.body(), w)?;
        Ok(())
    })
}
