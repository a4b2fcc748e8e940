//! HTTP/2 connections in clear text, each of which replaces a stream as soon as it is answered.

use std::collections::HashMap;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::{ENDLESS, HELLO, greeting};
use crate::load::connection::{connect, read_more};
use crate::load::poller::Poller;
use crate::load::window;
use crate::process::Server;
use crate::trial::Figures;

const STREAMS: usize = 16;
/// The most that Go's server and gonet's allow by default.
const STALLED_STREAMS: usize = 250;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEAD: usize = 9;
/// More than the greetings of the longest trial take, so the window is opened only once.
const WINDOW: u32 = 1 << 30;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// In HPACK: `GET` and `http`, then the authority and the user agent, which enter the dynamic table.
const FIRST_FIELDS: &[u8] = b"\x82\x86\x41\x09localhost";
const FIRST_USER_AGENT: &[u8] = b"\x7a\x05bench";
/// The same fields, once they are in the table.
const LATER_FIELDS: &[u8] = b"\x82\x86\xbf";
const LATER_USER_AGENT: &[u8] = b"\xbe";
/// In HPACK: `:path`, with a value that stays out of the table.
const PATH: u8 = 0x04;

/// `count` connections with 16 streams each.
pub fn http2(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let connections = (0..count).map(|_| Connection::open(server.address, HELLO));
    let mut connections = connections.collect::<Result<Vec<_>>>()?;
    let mut poller = Poller::new(connections.iter().map(|connection| &connection.stream))?;
    window::measure(server.pid, duration, |duration| {
        let end = Instant::now() + duration;
        for connection in &mut connections {
            connection.send(STREAMS)?;
        }
        let (mut sent, mut answered) = (count * STREAMS, 0);
        while answered < sent {
            for index in poller.wait_for_replies()? {
                let replies = connections[index].receive()?;
                let requests = if Instant::now() < end { replies } else { 0 };
                connections[index].send(requests)?;
                (sent, answered) = (sent + requests, answered + replies);
            }
        }
        Ok(answered)
    })
}

/// The memory for each of `count` connections whose streams all ask for an endless response, and
/// read none of it.
pub fn http2_stalled(server: Server, count: usize) -> Result<Figures> {
    window::weigh_each(server, count, || {
        let mut connection = Connection::open(server.address, ENDLESS)?;
        connection.send(STALLED_STREAMS)?;
        Ok(connection)
    })
}

struct Connection {
    stream: TcpStream,
    route: &'static str,
    input: Vec<u8>,
    output: Vec<u8>,
    next_id: u32,
    /// What has come of the body of each open stream.
    bodies: HashMap<u32, Vec<u8>>,
}

impl Connection {
    fn open(address: SocketAddr, route: &'static str) -> Result<Self> {
        let mut output = PREFACE.to_vec();
        push_frame(&mut output, SETTINGS, 0, 0, &[]);
        push_frame(&mut output, WINDOW_UPDATE, 0, 0, &WINDOW.to_be_bytes());
        let stream = connect(address)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            route,
            input: Vec::new(),
            output,
            next_id: 1,
            bodies: HashMap::new(),
        })
    }

    /// Opens `count` streams, and writes their requests and any acknowledgements in one call.
    fn send(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let id = self.next_id;
            self.next_id += 2;
            let (fields, user_agent) = match id {
                1 => (FIRST_FIELDS, FIRST_USER_AGENT),
                _ => (LATER_FIELDS, LATER_USER_AGENT),
            };
            let path = format!("{}/{id}", self.route);
            let block = [
                fields,
                &[PATH, path.len() as u8],
                path.as_bytes(),
                user_agent,
            ]
            .concat();
            push_frame(
                &mut self.output,
                HEADERS,
                END_STREAM | END_HEADERS,
                id,
                &block,
            );
            self.bodies.insert(id, Vec::new());
        }
        self.stream.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }

    /// Reads what has arrived, and returns how many streams that ends.
    fn receive(&mut self) -> Result<usize> {
        read_more(&self.stream, &mut self.input)?;
        let (mut rest, mut ended) = (&self.input[..], 0);
        while let Some((head, after)) = rest.split_first_chunk::<FRAME_HEAD>() {
            let [l0, l1, l2, kind, flags, id @ ..] = *head;
            let (len, id) = (u32::from_be_bytes([0, l0, l1, l2]), u32::from_be_bytes(id));
            let Some((payload, after)) = after.split_at_checked(len as usize) else {
                break;
            };
            rest = after;
            match kind {
                DATA | HEADERS => {
                    let body = self.bodies.get_mut(&id).context("a stream is not open")?;
                    if kind == DATA {
                        body.extend(payload);
                    }
                    if flags & END_STREAM != 0 {
                        ensure!(body == greeting(id).as_bytes(), "a reply is wrong");
                        self.bodies.remove(&id);
                        ended += 1;
                    }
                }
                SETTINGS if flags & ACK == 0 => push_frame(&mut self.output, SETTINGS, ACK, 0, &[]),
                PING if flags & ACK == 0 => push_frame(&mut self.output, PING, ACK, 0, payload),
                RST_STREAM if self.bodies.contains_key(&id) => bail!("the server reset a stream"),
                GOAWAY => bail!("the server sent GOAWAY: {}", payload.escape_ascii()),
                _ => {}
            }
        }
        self.input.drain(..self.input.len() - rest.len());
        Ok(ended)
    }
}

fn push_frame(output: &mut Vec<u8>, kind: u8, flags: u8, id: u32, payload: &[u8]) {
    output.extend(&(payload.len() as u32).to_be_bytes()[1..]);
    output.extend([kind, flags]);
    output.extend(id.to_be_bytes());
    output.extend(payload);
}
