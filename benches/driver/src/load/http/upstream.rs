//! The HTTP/1.1 server that a measured client or proxy sends its requests to.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::Pid;
use socket2::SockRef;

use super::{greeting, split_head};
use crate::load::connection::read_more;
use crate::load::poller::Poller;
use crate::load::window;
use crate::trial::Figures;

/// A server on a thread of its own. Dropping it stops it.
#[derive(Debug)]
pub struct Upstream {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    answered: AtomicUsize,
    stopped: AtomicBool,
}

impl Upstream {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind(harness::sizes::LOOPBACK)?;
        // The backlog that std asks for is too short for clients that all dial at once.
        SockRef::from(&listener).listen(4096)?;
        let (address, shared) = (listener.local_addr()?, Arc::<Shared>::default());
        let server = Arc::clone(&shared);
        thread::spawn(move || {
            if let Err(error) = serve(&listener, &server) {
                eprintln!("the upstream server failed: {error:#}");
            }
        });
        Ok(Self { address, shared })
    }

    /// The CPU time of the process `client` for each request that it makes here.
    pub fn measure_client(&self, client: Pid, duration: Duration) -> Result<Figures> {
        let answered = || self.shared.answered.load(Relaxed);
        window::measure(client, duration, |duration| {
            let before = answered();
            thread::sleep(duration);
            Ok(answered() - before)
        })
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Relaxed);
    }
}

fn serve(listener: &TcpListener, shared: &Shared) -> Result<()> {
    let mut poller = Poller::new([listener])?;
    // The first place stands for the listener. A closed stream leaves the poller by itself.
    let mut clients: Vec<Option<(TcpStream, Vec<u8>)>> = vec![None];
    while !shared.stopped.load(Relaxed) {
        for index in poller.wait(Duration::from_millis(10))? {
            let Some((stream, input)) = &mut clients[index] else {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                stream.set_nonblocking(true)?;
                poller.add(&stream, clients.len())?;
                clients.push(Some((stream, Vec::new())));
                continue;
            };
            if read_more(stream, input).is_err() {
                clients[index] = None;
            } else if let Some((head, _)) = split_head(input) {
                // A client that has left shows at the next read.
                let _ = stream.write_all(response_to(head)?.as_bytes());
                input.clear();
                shared.answered.fetch_add(1, Relaxed);
            }
        }
    }
    Ok(())
}

fn response_to(head: &[u8]) -> Result<String> {
    let target = str::from_utf8(head)?.strip_prefix("GET /hello/");
    let (name, _) = target
        .and_then(|rest| rest.split_once(' '))
        .context("a request is wrong")?;
    let body = greeting(name);
    Ok(format!(
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    ))
}
