//! A chat room: each line that a client sends goes to all of them.
//!
//! Usage: `chat [ADDRESS]`, by default on 127.0.0.1:8080. Join with `nc 127.0.0.1 8080`.
//!
//! A line has at most 4 KiB, and 64 can be queued for a client. When one's queue is full the room
//! waits, until that client takes a line or the write deadline of two seconds drops it. The
//! descriptor limit bounds the number of clients.

use std::sync::Arc;
use std::time::Duration;

use gonet::io::BufReader;
use gonet::net::{self, DynConn};
use gonet::runtime::Builder;
use gonet::sync::Chan;
use gonet::{defer, go, select, time};

const MAX_LINE: usize = 4096;
const MAX_QUEUED: usize = 64;
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

type Line = Arc<str>;
/// The lines for one client. Channels are equal by identity, so it also stands for that client.
type Outbox = Chan<Line>;

/// The channels have no buffer, so the broadcaster sees each client's events in order.
#[derive(Clone)]
struct Room {
    entering: Chan<Outbox>,
    leaving: Chan<Outbox>,
    lines: Chan<Line>,
}

impl Room {
    /// Runs on the one goroutine that knows who is there, which therefore needs no lock.
    fn broadcast(&self) {
        let mut clients = Vec::<Outbox>::new();
        loop {
            select! {
                recv(self.entering) -> client => clients.extend(client),
                recv(self.leaving) -> client => {
                    let Some(client) = client else { return };
                    clients.retain(|other| *other != client);
                    client.close();
                }
                recv(self.lines) -> line => {
                    let Some(line) = line else { return };
                    clients.retain(|client| client.send(line.clone()).is_ok());
                }
            }
        }
    }

    fn say(&self, line: String) {
        self.lines.send(line.into()).expect("the room stays open");
    }

    fn host(&self, c: DynConn) {
        let (who, outbox) = (c.remote_addr(), Outbox::new(MAX_QUEUED));
        let (to_client, queued) = (c.clone(), outbox.clone());
        let writer = Builder::new().go(move || {
            // Closing the outbox frees the broadcaster, and closing the conn frees the reader.
            defer! { queued.close(); let _ = to_client.close(); }
            write_lines(&to_client, &queued).inspect_err(|error| eprintln!("{error}"))
        });
        if let Err(error) = writer {
            return eprintln!("client refused: {error}");
        }

        let _ = outbox.send(format!("you are {who}\n").into());
        let _ = self.entering.send(outbox.clone());
        self.say(format!("{who} has arrived\n"));
        let mut reader = BufReader::new(c);
        loop {
            match reader.read_line(MAX_LINE) {
                Ok(Some(line)) => self.say(format!("{who}: {}\n", String::from_utf8_lossy(line))),
                Ok(None) => break,
                Err(error) => {
                    let _ = outbox.send(format!("goodbye: {error}\n").into());
                    break;
                }
            }
        }
        let _ = self.leaving.send(outbox);
        self.say(format!("{who} has left\n"));
    }
}

fn write_lines(c: &DynConn, outbox: &Outbox) -> net::Result<()> {
    for line in outbox {
        c.set_write_deadline(time::from_now(WRITE_TIMEOUT))?;
        c.write(line.as_bytes())?;
    }
    Ok(())
}

fn main() -> net::Result<()> {
    let address = std::env::args().nth(1);
    let l = net::listen("tcp", address.as_deref().unwrap_or("127.0.0.1:8080"))?;
    println!("listening on {}", l.addr());

    let room = Room {
        entering: Chan::new(0),
        leaving: Chan::new(0),
        lines: Chan::new(0),
    };
    go!([room] room.broadcast());
    loop {
        let c = net::accept_with_backoff(&l, |error, _| eprintln!("{error}"))?;
        let room = room.clone();
        // Where `go` would panic for lack of a stack, this drops one client and carries on.
        if let Err(error) = Builder::new().go(move || room.host(c)) {
            eprintln!("client refused: {error}");
        }
    }
}
