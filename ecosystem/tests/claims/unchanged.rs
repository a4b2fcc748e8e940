//! Crates that take a conn as it is.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Result, bail};
use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::{go, time};
use tungstenite::{Message, WebSocket};

use crate::child::succeeds;

/// A client of a server that echoes every message.
fn websocket() -> Result<WebSocket<DynConn>> {
    let listener = net::listen("tcp", "127.0.0.1:0")?;
    let conn = net::dial("tcp", &listener.addr().to_string())?;
    go(move || -> Result<()> {
        let mut socket = tungstenite::accept(listener.accept()?)?;
        loop {
            let message = socket.read()?;
            socket.send(message)?;
        }
    });
    Ok(tungstenite::client("ws://localhost/", conn)?.0)
}

/// Requires a message that is too large for the sockets' buffers to come back.
fn assert_echoes(socket: &mut WebSocket<DynConn>) -> Result<()> {
    let message = Message::binary(vec![7; 8 << 20]);
    socket.send(message.clone())?;
    assert!(socket.read()? == message);
    Ok(())
}

#[test]
fn tungstenite_is_client_and_server() {
    succeeds(|| assert_echoes(&mut websocket()?));
}

#[test]
fn a_websocket_is_usable_after_a_read_deadline() {
    succeeds(|| {
        let mut socket = websocket()?;
        let soon = time::from_now(Duration::from_millis(5));
        socket.get_ref().set_read_deadline(soon)?;
        let Err(tungstenite::Error::Io(error)) = socket.read() else {
            bail!("the read did not fail with an I/O error");
        };
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        socket.get_ref().set_read_deadline(None)?;
        assert_echoes(&mut socket)
    });
}

#[test]
fn a_context_cancels_the_read_of_a_websocket() {
    succeeds(|| {
        let mut socket = websocket()?;
        let (ctx, cancel) = Context::background().with_cancel();
        go(move || cancel.cancel());
        let Err(tungstenite::Error::Io(error)) = ctx.run(|| socket.read()) else {
            bail!("the read did not fail with an I/O error");
        };
        assert!(net::Error::from(error).is_canceled());
        assert_echoes(&mut socket)
    });
}
