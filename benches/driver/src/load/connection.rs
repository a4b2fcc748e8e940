//! A client's TCP connection, with one request at a time in flight.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::message::{self, Message, Word};
use socket2::SockRef;

use super::closed_loop::Client;
use super::window::REPLY_TIMEOUT;

/// Dials `address`. The stream ends with a reset, so that no port is left in `TIME_WAIT`.
pub fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, REPLY_TIMEOUT).context("cannot connect")?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
    SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    Ok(stream)
}

/// Adds to `input` what one read gives, which may be nothing. The end of the stream is an error.
pub fn read_more(mut stream: &TcpStream, input: &mut Vec<u8>) -> Result<()> {
    let mut buf = [0; 4096];
    let n = match stream.read(&mut buf) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
        read => read?,
    };
    ensure!(n > 0, "the peer closed a connection");
    input.extend(&buf[..n]);
    Ok(())
}

/// Makes one request that needs no work, and returns the number that the server reports.
pub fn ask_for_report(mut stream: &TcpStream) -> Result<u64> {
    let mut request = Job::new(0).request;
    Word::Report.set(&mut request, 1);
    stream.write_all(&request)?;
    let mut reply = [0; message::LEN];
    stream.read_exact(&mut reply).context("no reply")?;
    let report = Word::Report.get(&reply);
    Word::Report.set(&mut request, report);
    ensure!(reply == request, "a reply is wrong");
    Ok(report)
}

/// Opens `count` connections whose requests each ask for `steps` of work.
pub fn open(address: SocketAddr, count: usize, steps: u64) -> Result<Vec<Connection>> {
    let job = Job::new(steps);
    (0..count).map(|_| Connection::open(address, job)).collect()
}

/// A request and the reply that it must get, worked out once.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    request: Message,
    reply: Message,
}

impl Job {
    /// Asks for `steps` of work. The reply to no work is an echo.
    pub fn new(steps: u64) -> Self {
        let mut request = [0xa5; message::LEN];
        Word::Steps.set(&mut request, steps);
        Word::Report.set(&mut request, 0);
        let mut reply = request;
        message::answer(&mut reply, 0);
        Self { request, reply }
    }
}

#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    /// The worker that serves it, if the server is one that says.
    pub worker: u64,
    job: Job,
    sent_at: Instant,
    received: usize,
}

impl Connection {
    /// Connects and makes a first request, so the server's backlog never holds more than one.
    pub fn open(address: SocketAddr, job: Job) -> Result<Self> {
        let stream = connect(address)?;
        let worker = ask_for_report(&stream)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            worker,
            job,
            sent_at: Instant::now(),
            received: 0,
        })
    }
}

impl Client for Connection {
    fn stream(&self) -> &TcpStream {
        &self.stream
    }

    fn send(&mut self, serial: u64, now: Instant) -> Result<()> {
        Word::Serial.set(&mut self.job.request, serial);
        Word::Serial.set(&mut self.job.reply, serial);
        (self.sent_at, self.received) = (now, 0);
        Ok(self.stream.write_all(&self.job.request)?)
    }

    fn receive(&mut self) -> Result<Option<Instant>> {
        let mut buf = [0; message::LEN + 1];
        let n = match self.stream.read(&mut buf) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            read => read?,
        };
        ensure!(n > 0, "the server closed a connection");
        let expected = &self.job.reply[self.received..];
        ensure!(expected.starts_with(&buf[..n]), "a reply is wrong");
        self.received += n;
        Ok((self.received == message::LEN).then_some(self.sent_at))
    }
}
