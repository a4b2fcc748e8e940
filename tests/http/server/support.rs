//! A running server, and ways to watch its handlers.

use std::io::Write;

use gonet::http::{self, Handler, Request, ResponseWriter, Server};
use gonet::net::{self, DynConn};
use gonet::runtime::JoinHandle;
use gonet::sync::Chan;

use super::peer::{Call, Peer, Protocol};
use crate::common::{tcp_listener, watchdog};

/// Runs `test` for each protocol, under the watchdog.
pub(super) fn for_both(test: fn(Protocol)) {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        println!("over {protocol:?}");
        watchdog(move || test(protocol));
    }
}

pub(super) fn hello(w: &mut ResponseWriter, _: &mut Request) -> http::Result<()> {
    Ok(w.write_all(b"hello")?)
}

pub(super) fn echo(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    while let Some(chunk) = r.body().next_chunk()? {
        w.write_bytes(chunk)?;
    }
    Ok(())
}

pub(super) fn wait_for_departure(_: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    r.context().done().recv();
    Ok(())
}

/// A channel for a handler to report on, and another handle to it.
pub(super) fn reports<T: Send>() -> (Chan<T>, Chan<T>) {
    let chan = Chan::new(1024);
    (chan.clone(), chan)
}

/// A server on loopback, which is closed when this is dropped.
pub(super) struct Running {
    pub(super) server: Server,
    pub(super) address: String,
    pub(super) log: Chan<http::Error>,
    serving: Option<JoinHandle<http::Result<()>>>,
}

pub(super) fn serve(
    handler: impl Fn(&mut ResponseWriter, &mut Request) -> http::Result<()> + Send + Sync + 'static,
) -> Running {
    serve_handler(handler)
}

pub(super) fn serve_handler(handler: impl Handler) -> Running {
    start(Server::new(handler))
}

pub(super) fn start(server: Server) -> Running {
    start_with(server.unencrypted_http2(true), Server::serve)
}

pub(super) fn start_with(
    server: Server,
    serve: impl FnOnce(&Server, net::DynListener) -> http::Result<()> + Send + 'static,
) -> Running {
    let (logged, log) = reports();
    let server = server.error_log(move |error| drop(logged.try_send(error.clone())));
    let (listener, handle) = (tcp_listener(), server.clone());
    Running {
        server,
        address: listener.addr().to_string(),
        log,
        serving: Some(gonet::go(move || serve(&handle, listener))),
    }
}

impl Running {
    pub(super) fn dial(&self) -> DynConn {
        net::dial("tcp", &self.address).unwrap()
    }

    pub(super) fn connect(&self, protocol: Protocol) -> Peer {
        Peer::new(protocol, self.dial())
    }

    pub(super) fn get(&self, protocol: Protocol, path: &str) -> Call {
        self.connect(protocol).get(path)
    }

    /// Sends `request` as it is, and returns all that comes before the server closes the conn.
    pub(super) fn exchange(&self, request: impl AsRef<[u8]>) -> String {
        let conn = self.dial();
        conn.write(request.as_ref()).unwrap();
        std::io::read_to_string(conn).unwrap()
    }

    /// What `serve` returns.
    pub(super) fn join(&mut self) -> http::Result<()> {
        self.serving.take().unwrap().join().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.server.close().unwrap();
    }
}
