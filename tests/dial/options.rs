//! The keep-alive and Multipath TCP settings that a dialled or accepted conn ends up with.

use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{fs, io};

use gonet::context::Context;
use gonet::net::{Dialer, DynConn, DynListener, KeepAliveConfig, ListenConfig, TcpListener};
use socket2::{Domain, Protocol, SockRef, Socket, Type};

use crate::common::{Scenario, dial_to, emulated, from_both, ms, skip, tcp, tcp_listener};

fn listen(config: &ListenConfig) -> DynListener {
    config
        .listen(&Context::background(), "tcp", "127.0.0.1:0")
        .unwrap()
}

fn dial(dialer: &Dialer, listener: &DynListener) -> DynConn {
    dialer.dial("tcp", &listener.addr().to_string()).unwrap()
}

fn reports_multipath_tcp() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = release
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    let socket = Socket::new(Domain::IPV4, Type::STREAM, Some(Protocol::MPTCP));
    socket.is_ok() && version.ge([5, 16]) && !emulated()
}

fn keep_alive(conn: &DynConn) -> String {
    let socket = SockRef::from(tcp(conn));
    if !socket.keepalive().unwrap() {
        return "SO_KEEPALIVE=0".to_owned();
    }
    format!(
        "SO_KEEPALIVE=1 TCP_KEEPIDLE={} TCP_KEEPINTVL={} TCP_KEEPCNT={}",
        socket.tcp_keepalive_time().unwrap().as_secs(),
        socket.tcp_keepalive_interval().unwrap().as_secs(),
        socket.tcp_keepalive_retries().unwrap(),
    )
}

#[test]
fn keep_alive_sets_the_idle_time_or_switches_probes_off_on_either_side() {
    from_both(|| {
        let [mut dialled, mut accepted] = [(); 2].map(|()| Scenario::new("options-keepalive"));
        for idle in [Some(ms(2500)), None] {
            let listener = listen(&ListenConfig::new().keep_alive(idle));
            let conn = dial(&Dialer::new().keep_alive(idle), &listener);
            dialled.note(keep_alive(&conn));
            accepted.note(keep_alive(&listener.accept().unwrap()));
        }
    });
}

#[test]
fn a_keep_alive_config_sets_every_part_on_either_side() {
    from_both(|| {
        let config = KeepAliveConfig::new()
            .idle(ms(7000))
            .interval(ms(2000))
            .count(4);
        let listener = listen(&ListenConfig::new().keep_alive_config(config));
        let conn = dial(&Dialer::new().keep_alive_config(config), &listener);
        for conn in [conn, listener.accept().unwrap()] {
            assert_eq!(
                keep_alive(&conn),
                "SO_KEEPALIVE=1 TCP_KEEPIDLE=7 TCP_KEEPINTVL=2 TCP_KEEPCNT=4"
            );
        }
    });
}

#[test]
fn sockets_are_plain_tcp_unless_asked_so_all_its_options_work() {
    assert!(!Dialer::new().uses_multipath_tcp() && !ListenConfig::new().uses_multipath_tcp());
    from_both(|| {
        let timeout = Some(Duration::from_secs(7));
        let listener = listen(
            &ListenConfig::new()
                .control(move |_, _, fd| SockRef::from(&fd).set_tcp_user_timeout(timeout)),
        );
        let socket = SockRef::from(listener.downcast_ref::<TcpListener>().unwrap());
        assert_eq!(socket.tcp_user_timeout().unwrap(), timeout);
        assert_eq!(socket.protocol().unwrap(), Some(Protocol::TCP));
        let conn = dial_to(&listener);
        assert_eq!(
            SockRef::from(tcp(&conn)).protocol().unwrap(),
            Some(Protocol::TCP)
        );
    });
}

#[test]
fn multipath_tcp_is_used_when_both_ends_ask_for_it() {
    if !reports_multipath_tcp() {
        return skip("no Multipath TCP, or a kernel that cannot report it");
    }
    from_both(|| {
        let (dialer, config) = (
            Dialer::new().multipath_tcp(true),
            ListenConfig::new().multipath_tcp(true),
        );
        assert!(dialer.uses_multipath_tcp() && config.uses_multipath_tcp());
        let listener = listen(&config);
        let (client, server) = (dial(&dialer, &listener), listener.accept().unwrap());
        client.write(b"!").unwrap();
        assert_eq!(server.read(&mut [0; 8]).unwrap(), 1);
        assert!(tcp(&client).multipath_tcp().unwrap() && tcp(&server).multipath_tcp().unwrap());

        let _plain_client = dial_to(&listener);
        assert!(!tcp(&listener.accept().unwrap()).multipath_tcp().unwrap());
        let plain_listener = tcp_listener();
        assert!(
            !tcp(&dial(&dialer, &plain_listener))
                .multipath_tcp()
                .unwrap()
        );
    });
}

#[test]
fn multipath_tcp_gives_way_to_plain_tcp_when_it_cannot_be_set_up() {
    from_both(|| {
        let hook = |_: &str, _: &_, fd: BorrowedFd<'_>| match SockRef::from(&fd).protocol()? {
            Some(Protocol::MPTCP) => Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP)),
            _ => Ok(()),
        };
        let listener = listen(&ListenConfig::new().multipath_tcp(true).control(hook));
        let conn = dial(&Dialer::new().multipath_tcp(true).control(hook), &listener);
        assert!(!tcp(&conn).multipath_tcp().unwrap());
    });
}
