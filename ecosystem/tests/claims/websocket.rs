//! WebSockets in a handler, with tungstenite as their client.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use gonet::context::Context;
use gonet::go;
use gonet::http::{self, ServeMux};
use gonet::net::{self, DynConn};
use gonet::sync::Chan;
use gonet_ecosystem::websocket::{Reader, Upgrader, Writer};
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::{ClientRequestBuilder, HandshakeError, Message, WebSocket};

use crate::child::{join, succeeds};
use crate::http::serve;

type Client = WebSocket<DynConn>;

/// More than the sockets' buffers hold.
const FLOOD: usize = 15 << 20;

/// A client, and the halves that its handler has left behind. A refusal's text is its status.
fn connect(upgrader: Upgrader, fields: &[(&str, &str)]) -> Result<(Client, Reader, Writer)> {
    let halves = Chan::new(1);
    let (upgraded, mut mux) = (halves.clone(), ServeMux::new());
    let handler = http::handler_func(move |w, r| {
        assert!(upgraded.send(upgrader.upgrade(w, r)?).is_ok());
        Ok(())
    });
    mux.handle("GET /", handler);
    let mut request = ClientRequestBuilder::new("ws://chat.test/".parse()?);
    for &(name, value) in fields {
        request = request.with_header(name, value);
    }
    let client = match tungstenite::client(request, net::dial("tcp", &serve(mux)?)?) {
        Err(HandshakeError::Failure(tungstenite::Error::Http(reply))) => bail!(reply.status()),
        result => result?.0,
    };
    let (reader, writer) = halves.recv().context("no upgrade")?;
    Ok((client, reader, writer))
}

fn close_code(client: &mut Client) -> Result<CloseCode> {
    match client.read()? {
        Message::Close(Some(frame)) => Ok(frame.code),
        other => bail!("{other:?} came in place of a close"),
    }
}

#[test]
fn each_half_works_while_the_other_waits() {
    succeeds(|| {
        let (mut client, mut reader, writer) = connect(Upgrader::new(), &[])?;
        let reading = go(move || anyhow::Ok([reader.recv()?, reader.recv()?]));
        writer.send("hello")?;
        assert_eq!(client.read()?, Message::text("hello"));

        let sending = go(move || writer.send(vec![1; FLOOD]).map(|()| writer));
        client.send(Message::Ping("there?".into()))?;
        client.send(Message::binary(vec![2; FLOOD]))?;
        client.send(Message::text("bye"))?;
        assert!(join(reading)? == [Some(vec![2; FLOOD].into()), Some("bye".into())]);
        let replies = [client.read()?, client.read()?];
        assert!(replies.contains(&Message::binary(vec![1; FLOOD])));
        assert!(replies.contains(&Message::Pong("there?".into())));

        drop(join(sending)?);
        assert_eq!(close_code(&mut client)?, CloseCode::Normal);
        Ok(())
    });
}

#[test]
fn either_end_can_close_and_a_client_can_hang_up() {
    succeeds(|| {
        let (mut client, mut reader, writer) = connect(Upgrader::new(), &[])?;
        client.close(None)?;
        assert_eq!(reader.recv()?, None);
        assert!(writer.send("late").unwrap_err().is_closed());
        assert_eq!(close_code(&mut client)?, CloseCode::Normal);

        let (mut client, mut reader, writer) = connect(Upgrader::new(), &[])?;
        client.send(Message::text("on its way"))?;
        writer.close(1006, "").unwrap_err();
        writer.close(1001, "restarting")?;
        assert_eq!(close_code(&mut client)?, CloseCode::Away);
        client.flush()?;
        assert_eq!(reader.recv()?, Some("on its way".into()));
        assert_eq!(reader.recv()?, None);

        let (client, mut reader, _writer) = connect(Upgrader::new(), &[])?;
        drop(client);
        assert_eq!(reader.recv()?, None);
        Ok(())
    });
}

#[test]
fn a_context_ends_a_read_and_loses_nothing() {
    succeeds(|| {
        let (client, mut reader, _writer) = connect(Upgrader::new(), &[])?;
        client.get_ref().write(b"\x81\x82\0\0\0\0h")?;
        let (soon, _) = Context::background().with_timeout(Duration::from_millis(5));
        assert!(soon.run(|| reader.recv()).unwrap_err().is_timeout());
        client.get_ref().write(b"i")?;
        assert_eq!(reader.recv()?, Some("hi".into()));
        Ok(())
    });
}

#[test]
fn zero_is_no_timeout_and_the_default_size() {
    succeeds(|| {
        let zeros = Upgrader::new()
            .max_message_size(0)
            .write_timeout(Duration::ZERO);
        let (mut client, mut reader, writer) = connect(zeros, &[])?;
        client.send(Message::text("ping"))?;
        assert!(reader.recv()?.is_some());
        writer.send(vec![1, 2, 3])?;
        assert_eq!(client.read()?, Message::binary(vec![1, 2, 3]));
        Ok(())
    });
}

#[test]
fn a_long_message_and_a_client_that_does_not_read_close_the_socket() {
    succeeds(|| {
        let (mut client, mut reader, _writer) = connect(Upgrader::new().max_message_size(4), &[])?;
        client.send(Message::text("12345"))?;
        assert_eq!(reader.recv().unwrap_err().kind(), ErrorKind::InvalidData);
        assert_eq!(close_code(&mut client)?, CloseCode::Size);

        let impatient = Upgrader::new().write_timeout(Duration::from_millis(20));
        let (_client, mut reader, writer) = connect(impatient, &[])?;
        assert!(writer.send(vec![0; FLOOD]).unwrap_err().is_timeout());
        assert_eq!(reader.recv()?, None);
        Ok(())
    });
}

#[test]
fn a_request_is_checked_for_its_origin_its_protocols_and_its_form() {
    succeeds(|| {
        let upgrader = Upgrader::new().allow_origin("https://friend.test");
        let from = |origin| connect(upgrader.clone(), &[("Origin", origin)]);
        from("https://chat.test")?;
        from("https://friend.test")?;
        for origin in [
            "https://chat.test.other.test",
            "https://chat.test:8",
            "null",
        ] {
            assert_eq!(from(origin).unwrap_err().to_string(), "403 Forbidden");
        }

        let offer = [("Sec-WebSocket-Protocol", "v1, v2")];
        let (_, reader, _) = connect(upgrader.protocol("v3").protocol("v2"), &offer)?;
        assert_eq!(reader.protocol(), Some("v2"));

        let mut mux = ServeMux::new();
        mux.handle_func("/", |w, r| {
            gonet_ecosystem::websocket::upgrade(w, r).map(drop)
        });
        let reply = http::get(&format!("http://{}/", serve(mux)?))?;
        assert_eq!(reply.status(), 400);
        Ok(())
    });
}
