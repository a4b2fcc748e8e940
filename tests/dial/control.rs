//! Control hooks, and the faults that they let a test arrange.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use gonet::context::Context;
use gonet::net::{self, Addr, Dialer, ListenConfig};
use socket2::{Domain, SockRef, Socket, Type};

use crate::common::{from_both, has_ipv6, ms, skip, stalled_listener, switch_on, tcp_listener};

#[derive(Debug)]
struct Forbidden;

impl fmt::Display for Forbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("forbidden")
    }
}

impl std::error::Error for Forbidden {}

/// A dialer whose hook calls `hook` with the number of earlier calls, and that number.
fn counting(
    hook: impl Fn(usize, &Socket) -> io::Result<()> + Send + Sync + 'static,
) -> (Dialer, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let dialer = Dialer::new()
        .control(move |_, _, fd| hook(counter.fetch_add(1, SeqCst), &SockRef::from(&fd)));
    (dialer, calls)
}

/// A port with no listener that a dialling socket can be bound to as well.
fn shared_port() -> (Socket, SocketAddr) {
    let holder = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    holder
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    holder.set_reuse_address(true).unwrap();
    let addr = holder.local_addr().unwrap().as_socket().unwrap();
    (holder, addr)
}

fn bind_shared(socket: &Socket, addr: SocketAddr) -> io::Result<()> {
    socket.set_reuse_address(true)?;
    socket.bind(&addr.into())
}

#[test]
fn the_hook_gets_the_ip_version_the_resolved_address_and_an_unbound_socket() {
    from_both(|| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&seen);
        let hook = move |network: &str, addr: &Addr, fd: BorrowedFd<'_>| {
            let local = SockRef::from(&fd).local_addr()?;
            assert!(local.is_unnamed() || local.as_socket().unwrap().port() == 0);
            record.lock().unwrap().push(format!("{network} {addr}"));
            Err(io::Error::other(Forbidden))
        };
        let unix = net::listen("unix", "").unwrap();
        let dialer = Dialer::new().control(hook.clone());
        let (config, ctx) = (ListenConfig::new().control(hook), Context::background());
        dialer.dial("tcp", "[::ffff:127.0.0.1]:00").unwrap_err();
        dialer.dial("udp", "127.0.0.1:0").unwrap_err();
        dialer.dial("unix", &unix.addr().to_string()).unwrap_err();
        config.listen(&ctx, "tcp", "127.0.0.2:").unwrap_err();
        config.listen_packet(&ctx, "udp", ":0").unwrap_err();
        let seen = seen.lock().unwrap();
        let unix = format!("unix {}", unix.addr());
        assert_eq!(
            seen[..4],
            [
                "tcp4 127.0.0.1:0",
                "udp4 127.0.0.1:0",
                &unix,
                "tcp4 127.0.0.2:0"
            ]
        );
        if !has_ipv6() {
            return skip("no IPv6");
        }
        assert_eq!(seen[4], "udp6 0.0.0.0:0");
    });
}

#[test]
fn the_hooks_error_is_the_calls() {
    from_both(|| {
        let listener = tcp_listener();
        let dialer = Dialer::new().control(|_, _, _| Err(io::Error::other(Forbidden)));
        let error = dialer
            .dial("tcp", &listener.addr().to_string())
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("dial tcp {}: forbidden", listener.addr())
        );
        assert!(error.downcast_ref::<Forbidden>().is_some());

        let config = ListenConfig::new().control(|_, _, _| Err(io::Error::other(Forbidden)));
        let error = config
            .listen(&Context::background(), "tcp", ":0")
            .unwrap_err();
        assert_eq!(error.to_string(), "listen tcp :0: forbidden");
    });
}

#[test]
fn a_hook_that_makes_the_socket_blocking_does_not_defeat_the_timeout() {
    from_both(|| {
        let port = stalled_listener();
        let (dialer, _) = counting(|_, socket| socket.set_nonblocking(false));
        let error = dialer
            .timeout(ms(30))
            .dial("tcp", &port.addr.to_string())
            .unwrap_err();
        assert!(error.is_deadline_exceeded(), "{error}");
    });
}

#[test]
fn a_dial_that_connects_to_itself_tries_again_and_never_returns_that_conn() {
    from_both(|| {
        for (unlucky_tries, tries) in [(1, 2), (usize::MAX, 3)] {
            let (_holder, addr) = shared_port();
            let (dialer, calls) = counting(move |earlier, socket| {
                if earlier < unlucky_tries {
                    bind_shared(socket, addr)
                } else {
                    Ok(())
                }
            });
            let error = dialer.dial("tcp", &addr.to_string()).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("dial tcp {addr}: connect: connection refused")
            );
            assert_eq!(calls.load(SeqCst), tries);
        }
    });
}

#[test]
fn a_dial_may_connect_to_itself_on_purpose() {
    from_both(|| {
        let (_holder, addr) = shared_port();
        let (dialer, _) = counting(|_, socket| socket.set_reuse_address(true));
        let conn = dialer
            .local_addr(Addr::Tcp(addr))
            .dial("tcp", &addr.to_string())
            .unwrap();
        assert_eq!(conn.local_addr(), conn.remote_addr());
    });
}

#[test]
fn a_local_port_that_turns_out_to_be_unavailable_is_replaced() {
    from_both(|| {
        let listener = tcp_listener();
        let address = listener.addr().to_string();
        let (_holder, local) = shared_port();
        // A second socket with the same two ends gets `EADDRNOTAVAIL` from connect.
        let (dialer, calls) = counting(move |earlier, socket| {
            if earlier < 2 {
                bind_shared(socket, local)
            } else {
                Ok(())
            }
        });
        let conns: [net::DynConn; 2] = [(); 2].map(|()| dialer.dial("tcp", &address).unwrap());
        assert_ne!(conns[0].local_addr(), conns[1].local_addr());
        assert_eq!(calls.load(SeqCst), 3);
    });
}

#[test]
fn with_fast_open_the_dial_returns_and_the_first_write_makes_the_connection() {
    // Without it, only a server whose cookie is known gets a deferred handshake.
    const TCP_FASTOPEN_NO_COOKIE: i32 = 34;
    let fast_open = |socket: &Socket| {
        switch_on(socket, libc::IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT)?;
        switch_on(socket, libc::IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE)
    };
    if fast_open(&Socket::new(Domain::IPV4, Type::STREAM, None).unwrap()).is_err() {
        return skip("no TCP Fast Open");
    }
    from_both(move || {
        let listener = tcp_listener();
        let (dialer, _) = counting(move |_, socket| fast_open(socket));
        let client = dialer.dial("tcp", &listener.addr().to_string()).unwrap();
        assert_eq!(client.remote_addr(), listener.addr());

        client.write(b"early").unwrap();
        let server = listener.accept().unwrap();
        assert_eq!(server.remote_addr(), client.local_addr());
        assert_eq!(server.read(&mut [0; 16]).unwrap(), 5);
    });
}

#[test]
fn a_socket_that_the_hook_has_connected_is_the_conn() {
    from_both(|| {
        let listener = tcp_listener();
        let addr = listener.addr().socket_addr().unwrap();
        let (dialer, _) = counting(move |_, socket| {
            socket.set_nonblocking(false)?;
            socket.connect(&addr.into())
        });
        let client = dialer.dial("tcp", &addr.to_string()).unwrap();
        assert_eq!(
            listener.accept().unwrap().remote_addr(),
            client.local_addr()
        );
    });
}

/// A transparent proxy depends on this. Moving the listener shows it without a firewall rule.
#[test]
fn a_conn_of_a_listener_that_others_have_had_gets_its_local_address_from_the_kernel() {
    from_both(|| {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let listen_again = |fd: BorrowedFd<'_>| {
            let socket = SockRef::from(&fd);
            socket.shutdown(std::net::Shutdown::Read)?;
            socket.listen(1)?;
            Ok(socket.local_addr()?.as_socket().unwrap())
        };
        let moved = listener
            .syscall_conn()
            .unwrap()
            .control(listen_again)
            .unwrap();
        let _client = net::dial_tcp("tcp", None, moved).unwrap();
        assert_eq!(listener.accept().unwrap().local_addr(), Addr::Tcp(moved));
    });
}
