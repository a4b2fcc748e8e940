//! The echo server as one edge-triggered epoll loop: the floor under any runtime built on epoll.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::Args;
use harness::sizes::{BUFFER, IDLE_TIMEOUT, LOOPBACK};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use slab::Slab;

const LISTENER: u64 = u64::MAX;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

struct Connection {
    stream: TcpStream,
    deadline: Instant,
}

fn main() -> Result<()> {
    let program = Args::from_env()?.program;
    ensure!(program == "echo", "no program is named {program:?}");

    let listener = TcpListener::bind(LOOPBACK)?;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
    harness::announce_server(listener.local_addr()?);

    let mut connections = Slab::new();
    let mut events = [EpollEvent::empty(); 256];
    let mut buf = [0; BUFFER];
    let mut swept = Instant::now();
    loop {
        let ready = epoll.wait(&mut events, EpollTimeout::try_from(SWEEP_INTERVAL)?)?;
        let now = Instant::now();
        let deadline = now + IDLE_TIMEOUT;
        for event in &events[..ready] {
            if event.data() == LISTENER {
                let stream = accept(&listener, &epoll, connections.vacant_key())?;
                connections.insert(Connection { stream, deadline });
                continue;
            }
            let key = event.data() as usize;
            let hung_up = event.events().contains(EpollFlags::EPOLLRDHUP);
            match echo(&connections[key].stream, &mut buf) {
                Ok(()) if !hung_up => connections[key].deadline = deadline,
                _ => drop(connections.remove(key)),
            }
        }
        if now - swept >= SWEEP_INTERVAL {
            connections.retain(|_, connection| connection.deadline > now);
            swept = now;
        }
    }
}

fn accept(listener: &TcpListener, epoll: &Epoll, key: usize) -> io::Result<TcpStream> {
    let (stream, _) = listener.accept()?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    let interest = EpollFlags::EPOLLIN | EpollFlags::EPOLLRDHUP | EpollFlags::EPOLLET;
    epoll.add(&stream, EpollEvent::new(interest, key as u64))?;
    Ok(stream)
}

/// Echoes what has arrived. A peer that lets the send buffer fill is an error.
fn echo(mut stream: &TcpStream, buf: &mut [u8]) -> io::Result<()> {
    loop {
        let n = match stream.read(buf) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            read => read?,
        };
        stream.write_all(&buf[..n])?;
        if n < buf.len() {
            return Ok(());
        }
    }
}
