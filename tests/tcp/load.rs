//! Thousands of connections on a few threads.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;
use std::{env, thread};

use gonet::go;
use gonet::net::{self, DynConn, DynListener};
use gonet::runtime::{self, stats};
use gonet::time::from_now;
use socket2::SockRef;

use crate::common::{Child, HOUR, emulated, eventually, skip, tcp_listener};

const CONNS: usize = 8000;
/// Fewer than the smallest backlog that a kernel defaults to.
const BATCH: usize = 100;

fn echo(conn: &DynConn) -> net::Result<()> {
    let mut buf = [0; 64];
    loop {
        conn.set_deadline(from_now(HOUR))?;
        match conn.read(&mut buf)? {
            0 => return Ok(()),
            count => conn.write(&buf[..count])?,
        };
    }
}

fn serve(listener: &DynListener) {
    while let Ok(conn) = listener.accept() {
        go(move || echo(&conn));
    }
}

/// Has a request out on every client before it reads any reply.
fn exchange(clients: &[TcpStream]) -> io::Result<()> {
    for (id, mut client) in clients.iter().enumerate() {
        client.write_all(&id.to_ne_bytes())?;
    }
    for (id, mut client) in clients.iter().enumerate() {
        let mut reply = [0; size_of::<usize>()];
        client.read_exact(&mut reply)?;
        assert_eq!(usize::from_ne_bytes(reply), id);
    }
    Ok(())
}

#[test]
fn eight_thousand_conns_echo_at_once_spread_over_all_the_workers() {
    for acceptor in ["goroutine", "thread"] {
        let child = Child::new().env("GONET_SCHED", "").env("GONET_WORKERS", "");
        child.env("ACCEPTOR", acceptor).run(|| {
            if runtime::raise_fd_limit().unwrap() < 2 * CONNS as u64 + 1000 || emulated() {
                return skip("it needs 17,000 descriptors and a real processor");
            }
            let listener = tcp_listener();
            let accepting = listener.clone();
            match env::var("ACCEPTOR").unwrap().as_str() {
                "goroutine" => drop(go(move || serve(&accepting))),
                _ => drop(thread::spawn(move || serve(&accepting))),
            }

            let mut clients = Vec::new();
            while clients.len() < CONNS {
                clients.extend((0..BATCH).map(|_| {
                    let client = TcpStream::connect(listener.addr().to_string()).unwrap();
                    // A reset at the end leaves no ports in TIME_WAIT for the other tests.
                    SockRef::from(&client)
                        .set_linger(Some(Duration::ZERO))
                        .unwrap();
                    client
                }));
                exchange(&clients[clients.len() - BATCH..]).unwrap();
            }
            exchange(&clients).unwrap();
            let loads = stats().goroutines_by_worker;
            assert_eq!(loads.len(), thread::available_parallelism().unwrap().get());
            assert!(
                loads.iter().all(|&load| load > CONNS / loads.len() / 2),
                "{loads:?}"
            );

            drop(clients);
            listener.close().unwrap();
            eventually("nothing is left but the listener's handle", || {
                let left = stats();
                (left.goroutines, left.timers, left.poll_descriptors) == (0, 0, 1)
            });
        });
    }
}
