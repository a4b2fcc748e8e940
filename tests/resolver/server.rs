//! A name server on loopback, on std's threads and sockets, that says what a test tells it to.

#![cfg_attr(not(feature = "dns"), allow(dead_code))]

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};
use std::{iter, thread};

use socket2::SockRef;

use crate::wire::{Query, Record, framed};

/// Returns the messages to send, which may be none.
type Script = dyn Fn(&Query) -> Vec<Vec<u8>> + Send + Sync;

pub(crate) struct Server {
    pub(crate) addr: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    udp: UdpSocket,
    tcp: TcpListener,
    script: Box<Script>,
    queries: Mutex<Vec<Query>>,
}

impl Server {
    pub(crate) fn new(script: impl Fn(&Query) -> Vec<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1:0", script)
    }

    pub(crate) fn with_zone(zone: impl Into<Vec<Record>>) -> Self {
        let zone = zone.into();
        Self::new(move |query| vec![query.reply_from(&zone)])
    }

    pub(crate) fn at(
        addr: &str,
        script: impl Fn(&Query) -> Vec<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        // The port that TCP is given may be taken for UDP.
        let mut tries = iter::repeat_with(|| {
            let tcp = TcpListener::bind(addr).unwrap();
            Some((UdpSocket::bind(tcp.local_addr().unwrap()).ok()?, tcp))
        });
        let (udp, tcp) = tries.by_ref().take(100).flatten().next().unwrap();
        let addr = udp.local_addr().unwrap();
        let shared = Arc::new(Shared {
            udp,
            tcp,
            script: Box::new(script),
            queries: Mutex::default(),
        });
        for serve in [Shared::serve_udp, Shared::serve_tcp] {
            let shared = Arc::clone(&shared);
            thread::spawn(move || serve(&shared));
        }
        Self { addr, shared }
    }

    /// Every query so far. Each is noted before it is answered.
    pub(crate) fn queries(&self) -> Vec<Query> {
        self.shared.queries.lock().unwrap().clone()
    }

    pub(crate) fn names_asked(&self) -> Vec<String> {
        self.queries().into_iter().map(|query| query.name).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Linux wakes the two threads even though it may report that nothing is connected.
        _ = SockRef::from(&self.shared.udp).shutdown(Shutdown::Read);
        _ = SockRef::from(&self.shared.tcp).shutdown(Shutdown::Read);
    }
}

impl Shared {
    fn respond(&self, bytes: &[u8], over_tcp: bool, client: SocketAddr) -> Vec<Vec<u8>> {
        let query = Query::parse(bytes, over_tcp, client);
        self.queries.lock().unwrap().push(query.clone());
        (self.script)(&query)
    }

    fn serve_udp(&self) {
        let mut buf = [0; 512];
        // After a shutdown the result is empty, and has no sender for `recv_from` to return.
        while let Ok(1..) = self.udp.peek(&mut buf) {
            let (len, client) = self.udp.recv_from(&mut buf).unwrap();
            for message in self.respond(&buf[..len], false, client) {
                self.udp.send_to(&message, client).unwrap();
            }
        }
    }

    fn serve_tcp(&self) {
        while let Ok((mut conn, client)) = self.tcp.accept() {
            // A client is free to hang up at any point.
            _ = self.serve_conn(&mut conn, client);
        }
    }

    fn serve_conn(&self, conn: &mut TcpStream, client: SocketAddr) -> io::Result<()> {
        let query = read_framed(&*conn)?;
        let messages = self.respond(&query, true, client);
        messages
            .iter()
            .try_for_each(|message| conn.write_all(&framed(message)))
    }
}

pub(crate) fn read_framed(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 2];
    stream.read_exact(&mut len)?;
    let mut message = vec![0; u16::from_be_bytes(len).into()];
    stream.read_exact(&mut message)?;
    Ok(message)
}
