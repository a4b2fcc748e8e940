//! One question to one server.

use std::io::{ErrorKind, Read};
use std::time::Duration;

use super::message::{Answer, MAX_DATAGRAM, Reply, Request};
use crate::context::Context;
use crate::net::{Cause, DialFn, DynConn, Error, Result};
use crate::runtime::prepare_timers;

pub(super) struct Exchange<'a> {
    pub(super) dial: &'a DialFn,
    pub(super) server: &'a str,
    /// For UDP and for TCP, each.
    pub(super) timeout: Duration,
    pub(super) use_tcp: bool,
}

impl Exchange<'_> {
    pub(super) fn ask(&self, ctx: &Context, request: &Request) -> Result<Answer> {
        if !self.use_tcp {
            let reply = self.ask_over("udp", ctx, request)?;
            if !reply.is_truncated {
                return Ok(reply.answer?);
            }
        }
        // There is no third way, so even a truncated reply has to do.
        Ok(self.ask_over("tcp", ctx, request)?.answer?)
    }

    fn ask_over(&self, network: &str, ctx: &Context, request: &Request) -> Result<Reply> {
        prepare_timers()?;
        let (ctx, cancel) = ctx.with_timeout(self.timeout);
        let reply = ctx.run(|| {
            let conn = self.dial.dial(&ctx, network, self.server)?;
            // For a user's conn that `run` cannot interrupt. It is no fault to lack deadlines.
            _ = conn.set_deadline(ctx.deadline());
            let reply = match conn.local_addr().network() {
                "udp" | "unixgram" | "unixpacket" => over_datagrams(&conn, request),
                _ => over_stream(&conn, request),
            };
            _ = conn.close();
            reply
        });
        cancel.cancel();
        reply
    }
}

fn over_datagrams(conn: &DynConn, request: &Request) -> Result<Reply> {
    conn.write(&request.bytes)?;
    // The spare byte shows that a datagram was too long.
    let mut buf = [0; MAX_DATAGRAM as usize + 1];
    loop {
        let len = conn.read(&mut buf)?;
        if len == 0 && conn.local_addr().network() == "unixpacket" {
            return Err(Cause::UnexpectedEof.into());
        }
        // Anyone can send a datagram, so one that is not the reply must not end the wait.
        if let Ok(mut reply) = request.accept(&buf[..len]) {
            reply.is_truncated |= len == buf.len();
            return Ok(reply);
        }
    }
}

fn over_stream(conn: &DynConn, request: &Request) -> Result<Reply> {
    // One write, since some servers expect the length and the message in one segment.
    let len = u16::try_from(request.bytes.len()).map_err(Error::other)?;
    conn.write(&[&len.to_be_bytes(), &request.bytes[..]].concat())?;

    let mut len = [0; 2];
    fill(conn, &mut len)?;
    let mut message = vec![0; u16::from_be_bytes(len).into()];
    fill(conn, &mut message)?;
    Ok(request.accept(&message)?)
}

fn fill(mut conn: &DynConn, buf: &mut [u8]) -> Result<()> {
    conn.read_exact(buf).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => Cause::UnexpectedEof.into(),
        _ => error.into(),
    })
}
