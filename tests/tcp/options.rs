//! Socket options: Go's defaults, and the setters of `TcpConn`.

use std::fs;
use std::os::fd::AsFd;
use std::time::Duration;

use gonet::net::{KeepAliveConfig, TcpListener};
use socket2::SockRef;

use crate::common::{Scenario, emulated, from_both, ms, skip, tcp, tcp_listener, tcp_pair};
use crate::sys;

fn flag(value: std::io::Result<bool>) -> u8 {
    value.unwrap().into()
}

fn descriptor_flags(socket: &SockRef<'_>) -> String {
    let close_on_exec = sys::is_close_on_exec(socket.as_fd());
    format!(
        "CLOEXEC={close_on_exec} NONBLOCK={}",
        socket.nonblocking().unwrap()
    )
}

/// Whether probes are on, and their idle time, interval and count.
fn keep_alive(socket: &SockRef<'_>) -> (u8, u64, u64, u32) {
    (
        flag(socket.keepalive()),
        socket.tcp_keepalive_time().unwrap().as_secs(),
        socket.tcp_keepalive_interval().unwrap().as_secs(),
        socket.tcp_keepalive_retries().unwrap(),
    )
}

#[test]
fn a_listener_has_gos_defaults() {
    if emulated() {
        return skip("an emulator does not pass TCP_INFO on");
    }
    from_both(|| {
        let listener = tcp_listener();
        let socket = SockRef::from(listener.downcast_ref::<TcpListener>().unwrap());
        let somaxconn = fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap();
        let backlog = sys::backlog(socket.as_fd()).to_string();
        Scenario::new("options-listener").note(format_args!(
            "SO_REUSEADDR={} SO_REUSEPORT={} SO_KEEPALIVE={} TCP_NODELAY={} backlog={} {}",
            flag(socket.reuse_address()),
            flag(socket.reuse_port()),
            flag(socket.keepalive()),
            flag(socket.tcp_nodelay()),
            if backlog == somaxconn.trim() {
                "somaxconn"
            } else {
                &backlog
            },
            descriptor_flags(&socket),
        ));
    });
}

#[test]
fn dialled_and_accepted_conns_have_gos_defaults() {
    from_both(|| {
        let (mut go, (dialled, accepted)) = (Scenario::new("options-tcp"), tcp_pair());
        for conn in [dialled, accepted] {
            let socket = SockRef::from(tcp(&conn));
            let (on, idle, interval, count) = keep_alive(&socket);
            go.note(format_args!(
                "TCP_NODELAY={} SO_KEEPALIVE={on} TCP_KEEPIDLE={idle} TCP_KEEPINTVL={interval} \
                 TCP_KEEPCNT={count} SO_REUSEADDR={} {}",
                flag(socket.tcp_nodelay()),
                flag(socket.reuse_address()),
                descriptor_flags(&socket),
            ));
        }
    });
}

#[test]
fn each_keep_alive_setter_changes_what_it_names_and_no_more() {
    let (conn, _peer) = tcp_pair();
    let (conn, socket) = (tcp(&conn), SockRef::from(tcp(&conn)));
    conn.set_keep_alive(false).unwrap();
    conn.set_keep_alive_period(ms(2500)).unwrap();
    assert_eq!(keep_alive(&socket), (0, 3, 15, 9));
    let config = KeepAliveConfig::new().idle(None).interval(ms(1)).count(2);
    conn.set_keep_alive_config(config).unwrap();
    assert_eq!(keep_alive(&socket), (1, 3, 1, 2));
    conn.set_keep_alive_config(config.enable(false).idle(Duration::ZERO).count(0))
        .unwrap();
    assert_eq!(keep_alive(&socket), (0, 15, 1, 9));
}

#[test]
fn a_keep_alive_period_beyond_the_kernels_limit_is_an_error() {
    let (conn, _peer) = tcp_pair();
    for period in [
        Duration::from_secs(32_768),
        Duration::from_secs((1 << 32) + 5),
        Duration::MAX,
    ] {
        let error = tcp(&conn).set_keep_alive_period(period).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with(": setsockopt: invalid argument"),
            "{error}"
        );
    }
}

#[test]
fn no_delay_linger_and_buffer_sizes_reach_the_socket() {
    let (conn, _peer) = tcp_pair();
    let (conn, socket) = (tcp(&conn), SockRef::from(tcp(&conn)));
    conn.set_no_delay(false).unwrap();
    assert!(!socket.tcp_nodelay().unwrap());

    for (linger, seconds) in [(Some(ms(1)), Some(1)), (Some(ms(0)), Some(0)), (None, None)] {
        conn.set_linger(linger).unwrap();
        assert_eq!(socket.linger().unwrap(), seconds.map(Duration::from_secs));
    }

    // The kernel doubles what it is asked for.
    conn.set_read_buffer(10_000).unwrap();
    conn.set_write_buffer(20_000).unwrap();
    assert_eq!(socket.recv_buffer_size().unwrap(), 20_000);
    assert_eq!(socket.send_buffer_size().unwrap(), 40_000);
    conn.set_read_buffer(usize::MAX).unwrap();
    assert!(socket.recv_buffer_size().unwrap() > 20_000);
    assert!(!conn.multipath_tcp().unwrap());
}
