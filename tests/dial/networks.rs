//! Every network, through the functions that take text and those that take typed addresses.

use std::net::{IpAddr, SocketAddr};

use gonet::context::Context;
use gonet::net::{
    self, Addr, Dialer, IpConn, ListenConfig, TcpConn, UdpConn, UnixAddr, UnixConn, UnixNetwork,
    ZonedIp,
};

use crate::common::{LATE, dial_to, from_both, in_network_namespace, past};

fn any_port(last: u8) -> SocketAddr {
    ([127, 0, 0, last], 0).into()
}

fn unix(name: impl Into<std::ffi::OsString>, network: UnixNetwork) -> UnixAddr {
    UnixAddr {
        name: name.into(),
        network,
    }
}

fn text<T: std::fmt::Debug>(result: net::Result<T>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn each_stream_network_connects_and_gives_its_own_type() {
    from_both(|| {
        for (network, address) in [("tcp", "127.0.0.1:0"), ("unix", ""), ("unixpacket", "")] {
            let listener = net::listen(network, address).unwrap();
            let (client, server) = (dial_to(&listener), listener.accept().unwrap());
            client.write(b"hello").unwrap();
            assert_eq!(server.read(&mut [0; 8]).unwrap(), 5);
            assert_eq!(client.remote_addr().network(), network);
            assert_eq!(client.downcast_ref::<TcpConn>().is_some(), network == "tcp");
            assert_eq!(
                client.downcast_ref::<UnixConn>().is_some(),
                network != "tcp"
            );
        }
    });
}

#[test]
fn each_datagram_network_connects_and_gives_its_own_type() {
    from_both(|| {
        for (network, address) in [("udp", "127.0.0.1:0"), ("unixgram", "")] {
            let server = net::listen_packet(network, address).unwrap();
            let client = net::dial(network, &server.local_addr().to_string()).unwrap();
            client.write(b"hello").unwrap();
            assert_eq!(server.read_from(&mut [0; 8]).unwrap().0, 5);
            assert_eq!(client.remote_addr(), server.local_addr());
            assert_eq!(client.downcast_ref::<UdpConn>().is_some(), network == "udp");
        }
    });
}

#[test]
fn raw_ip_connects_by_text_and_by_type() {
    in_network_namespace(|| {
        let here = ZonedIp::from(IpAddr::from([127, 0, 0, 1]));
        let by_text = net::listen_packet("ip4:253", "127.0.0.1").unwrap();
        let by_type = net::listen_ip("ip4:253", here).unwrap();
        let client = net::dial("ip4:253", "127.0.0.1").unwrap();
        assert!(client.downcast_ref::<IpConn>().is_some());
        assert_eq!(
            (client.local_addr(), client.remote_addr()),
            (Addr::Ip(here), Addr::Ip(here))
        );

        client.write(b"one").unwrap();
        net::dial_ip("ip:253", Some(here), here)
            .unwrap()
            .write(b"three")
            .unwrap();
        for len in [3, 5] {
            assert_eq!(
                by_text.read_from(&mut [0; 64]).unwrap(),
                (len, Addr::Ip(here))
            );
            assert_eq!(
                by_type.read_from(&mut [0; 64]).unwrap(),
                (len, Addr::Ip(here))
            );
        }
    });
}

#[test]
fn typed_tcp_and_udp_dials_come_from_their_local_address() {
    from_both(|| {
        let listener = net::listen_tcp("tcp4", any_port(1)).unwrap();
        let remote = listener.addr().socket_addr().unwrap();
        let conn = net::dial_tcp("tcp", Some(any_port(2)), remote).unwrap();
        assert_eq!(
            listener.accept_tcp().unwrap().remote_addr(),
            conn.local_addr()
        );

        let server = net::listen_udp("udp", any_port(1)).unwrap();
        let remote = server.local_addr().socket_addr().unwrap();
        let client = net::dial_udp("udp4", Some(any_port(2)), remote).unwrap();
        client.write(b"!").unwrap();
        assert_eq!(
            server.read_from(&mut [0; 8]).unwrap(),
            (1, client.local_addr())
        );

        for local in [conn.local_addr(), client.local_addr()] {
            assert_eq!(local.socket_addr().unwrap().ip(), any_port(2).ip());
        }
    });
}

#[test]
fn typed_unix_dials_take_a_name_of_their_own() {
    from_both(|| {
        let dir = tempfile::tempdir().unwrap();
        let [server, client] =
            ["server", "client"].map(|name| unix(dir.path().join(name), UnixNetwork::Stream));
        let listener = net::listen_unix("unix", &server).unwrap();
        let _conn = net::dial_unix("unix", Some(&client), &server).unwrap();
        assert_eq!(
            listener.accept_unix().unwrap().remote_addr(),
            Addr::Unix(client)
        );

        let [server, client] =
            ["s", "c"].map(|name| unix(dir.path().join(name), UnixNetwork::Datagram));
        let nobody = unix("", UnixNetwork::Datagram);
        let receiver = net::listen_unixgram("unixgram", &server).unwrap();
        let unconnected = net::dial_unix("unixgram", Some(&client), &nobody).unwrap();
        assert_eq!(unconnected.remote_addr(), Addr::Nil);
        unconnected.write_to(b"!", &receiver.local_addr()).unwrap();
        assert_eq!(
            receiver.read_from(&mut [0; 8]).unwrap(),
            (1, Addr::Unix(client))
        );
        assert_eq!(
            text(net::dial_unix("unixgram", None, &nobody)),
            "dial unixgram : missing address"
        );
    });
}

#[test]
fn typed_calls_know_only_their_own_networks() {
    let (addr, path) = (any_port(1), unix("@name", UnixNetwork::Stream));
    for (error, expected) in [
        (
            text(net::dial_tcp("udp", None, addr)),
            "dial udp 127.0.0.1:0: unknown network udp",
        ),
        (
            text(net::dial_udp("", Some(addr), addr)),
            "dial 127.0.0.1:0->127.0.0.1:0: unknown network ",
        ),
        (
            text(net::dial_ip("ip", None, addr.into())),
            "dial ip 127.0.0.1: unknown network ip",
        ),
        (
            text(net::dial_unix("tcp", None, &path)),
            "dial tcp @name: unknown network tcp",
        ),
        (
            text(net::listen_tcp("unix", addr)),
            "listen unix 127.0.0.1:0: unknown network unix",
        ),
        (
            text(net::listen_udp("tcp", addr)),
            "listen tcp 127.0.0.1:0: unknown network tcp",
        ),
        (
            text(net::listen_unix("unixgram", &path)),
            "listen unixgram @name: unknown network unixgram",
        ),
        (
            text(net::listen_unixgram("unix", &path)),
            "listen unix @name: unknown network unix",
        ),
        (
            text(net::dial_tcp("tcp4", None, "[::1]:0".parse().unwrap())),
            "dial tcp4 [::1]:0: address ::1: non-IPv4 address",
        ),
    ] {
        assert_eq!(error, expected);
    }
}

#[test]
fn a_dial_with_no_handshake_still_obeys_its_limits() {
    from_both(|| {
        let server = net::listen_udp("udp", any_port(1)).unwrap();
        let remote = server.local_addr().socket_addr().unwrap();
        let (ctx, cancel) = Context::background().with_cancel();
        let late = Dialer::new().deadline(past());
        assert!(
            late.dial_udp(&ctx, "udp", None, remote)
                .unwrap_err()
                .is_timeout()
        );
        cancel.cancel();
        let error = Dialer::new()
            .dial_context(&ctx, "udp", &remote.to_string())
            .unwrap_err();
        assert!(error.is_canceled());
    });
}

#[test]
fn a_full_unix_backlog_fails_at_once_and_a_later_dial_succeeds() {
    from_both(|| {
        let listener = ListenConfig::new()
            .backlog(0)
            .listen(&Context::background(), "unix", "")
            .unwrap();
        let dial = || net::dial_timeout("unix", &listener.addr().to_string(), LATE);
        let _queued = dial().unwrap();
        assert_eq!(dial().unwrap_err().raw_os_error(), Some(libc::EAGAIN));
        listener.accept().unwrap();
        assert_eq!(dial().unwrap().remote_addr(), listener.addr());
    });
}
