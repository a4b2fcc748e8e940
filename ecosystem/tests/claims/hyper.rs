//! hyper as client and server, in a process that has no Tokio runtime.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use gonet::block_on;
use gonet::net::{self, DynConn};
use gonet::runtime::spawn_future;
use gonet_ecosystem::hyper::{Gonet, io};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response, client, server};

use crate::child::{join, succeeds};

fn conns() -> Result<(DynConn, DynConn)> {
    let listener = net::listen("tcp", "127.0.0.1:0")?;
    let client = net::dial("tcp", &listener.addr().to_string())?;
    Ok((client, listener.accept()?))
}

async fn echo(request: Request<Incoming>) -> Result<Response<Incoming>, Infallible> {
    assert!(tokio::runtime::Handle::try_current().is_err());
    Ok(Response::new(request.into_body()))
}

/// Requires a body that is larger than the sockets' buffers and HTTP/2's windows to come back.
fn assert_echoes<F>(send: impl FnOnce(Request<Full<Bytes>>) -> F) -> Result<()>
where
    F: Future<Output = hyper::Result<Response<Incoming>>>,
{
    let body = Bytes::from_iter((0..8 << 20).map(|n: u32| (n % 251) as u8));
    let request = Request::post("http://localhost/").body(Full::new(body.clone()))?;
    let response = block_on(send(request))?;
    assert!(block_on(response.into_body().collect())?.to_bytes() == body);
    Ok(())
}

#[test]
fn hyper_speaks_http1() {
    succeeds(|| {
        let (client, server) = conns()?;
        let builder = server::conn::http1::Builder::new();
        spawn_future(builder.serve_connection(io(server), service_fn(echo)));
        let (mut sender, connection) = block_on(client::conn::http1::handshake(io(client)))?;
        spawn_future(connection);
        assert_echoes(|request| sender.send_request(request))
    });
}

#[test]
fn hyper_speaks_http2() {
    succeeds(|| {
        let (client, server) = conns()?;
        let builder = server::conn::http2::Builder::new(Gonet);
        spawn_future(builder.serve_connection(io(server), service_fn(echo)));
        let (mut sender, connection) = block_on(client::conn::http2::handshake(Gonet, io(client)))?;
        spawn_future(connection);
        assert_echoes(|request| sender.send_request(request))
    });
}

#[test]
fn hyper_times_out_a_silent_client() {
    succeeds(|| {
        let (_client, server) = conns()?;
        let connection = server::conn::http1::Builder::new()
            .timer(Gonet)
            .header_read_timeout(Duration::from_millis(10))
            .serve_connection(io(server), service_fn(echo));
        assert!(join(spawn_future(connection)).unwrap_err().is_timeout());
        Ok(())
    });
}
