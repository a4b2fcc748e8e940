//! The socket options that a dialled or accepted conn ends up with.

use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{fs, io};

use gonet::context::Context;
use gonet::net::{Addr, Dialer, DynConn, DynListener, KeepAliveConfig, ListenConfig, TcpListener};
use socket2::{Domain, Protocol, SockRef, Socket, Type};

use crate::common::{
    Scenario, dial_to, emulated, from_both, in_network_namespace, ms, skip, tcp, tcp_listener,
};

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
fn keep_alive_settings_that_the_kernel_would_refuse_fail_the_dial_or_listen() {
    from_both(|| {
        let (config, most) = (KeepAliveConfig::new(), Duration::from_secs(32_767));
        let listener = tcp_listener();
        let address = listener.addr().to_string();
        for (config, reason) in [
            (
                config.idle(most + ms(1)),
                "idle time of 32768 s is above the limit of 32767 s",
            ),
            (
                config.interval(most * 2),
                "interval of 65534 s is above the limit of 32767 s",
            ),
            (
                config.count(128),
                "count of 128 probes is above the limit of 127 probes",
            ),
        ] {
            let dialer = Dialer::new().keep_alive_config(config);
            let error = dialer.dial("tcp", &address).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("dial tcp {address}: keep-alive {reason}")
            );
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
            let listen = ListenConfig::new().keep_alive_config(config);
            let error = listen
                .listen(&Context::background(), "tcp", "127.0.0.1:0")
                .unwrap_err();
            assert!(error.to_string().ends_with(reason), "{error}");

            dialer.dial("udp", &address).unwrap();
            dial(&dialer.keep_alive_config(config.enable(false)), &listener);
        }
        let greatest = config.idle(most).interval(most).count(127);
        assert_eq!(
            keep_alive(&dial(&Dialer::new().keep_alive_config(greatest), &listener)),
            "SO_KEEPALIVE=1 TCP_KEEPIDLE=32767 TCP_KEEPINTVL=32767 TCP_KEEPCNT=127"
        );
    });
}

#[test]
fn the_user_timeout_is_set_on_either_side_in_whole_milliseconds() {
    from_both(|| {
        for (given, expected) in [
            (Some(ms(7500)), Some(ms(7500))),
            (Some(ms(7500) + Duration::from_nanos(1)), Some(ms(7501))),
            (Some(Duration::ZERO), None),
            (None, None),
        ] {
            let listener = listen(&ListenConfig::new().tcp_user_timeout(given));
            let conn = dial(&Dialer::new().tcp_user_timeout(given), &listener);
            for conn in [conn, listener.accept().unwrap()] {
                assert_eq!(
                    SockRef::from(tcp(&conn)).tcp_user_timeout().unwrap(),
                    expected
                );
            }
        }
        let (dialer, listener) = (
            Dialer::new().tcp_user_timeout(Duration::MAX),
            tcp_listener(),
        );
        let error = dialer
            .dial("tcp", &listener.addr().to_string())
            .unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("above the limit of 2147483647 ms"),
            "{error}"
        );
    });
}

#[test]
fn the_user_timeout_ends_a_write_to_a_peer_that_takes_nothing() {
    from_both(|| {
        let listener = tcp_listener();
        let conn = dial(&Dialer::new().tcp_user_timeout(ms(300)), &listener);
        let chunk = vec![0; 1 << 20];
        let error = (0..256).find_map(|_| conn.write(&chunk).err()).unwrap();
        assert_eq!(error.raw_os_error(), Some(libc::ETIMEDOUT), "{error}");
    });
}

#[test]
fn dials_from_a_local_address_share_its_ports_among_their_peers() {
    if emulated() {
        return skip("an emulator may lack IP_BIND_ADDRESS_NO_PORT");
    }
    in_network_namespace(|| {
        let listeners = [(); 6].map(|()| tcp_listener());
        fs::write("/proc/sys/net/ipv4/ip_local_port_range", "20000 20019").unwrap();
        let dialer = Dialer::new().local_addr(Addr::Tcp(([127, 0, 0, 7], 0).into()));
        let peers = listeners.iter().cycle().take(60);
        let conns: Vec<_> = peers.map(|listener| dial(&dialer, listener)).collect();
        for conn in &conns {
            assert!(conn.local_addr().to_string().starts_with("127.0.0.7:200"));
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
