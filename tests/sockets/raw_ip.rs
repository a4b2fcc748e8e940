//! Raw IP, in a network namespace where the test has the privilege for it.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;

use gonet::net::{self, Addr, ControlMessage, IpConn, PacketInfo, ZonedIp};

use crate::common::{from_both, has_ipv6, in_child, in_network_namespace, skip};
use crate::fixtures::{assert_fails, assert_times_out, next};
use crate::sys::drop_capabilities;

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const HEADER: usize = 20;

/// A socket for the protocol number that is set aside for experiments.
fn listen() -> IpConn {
    net::listen_ip("ip4:253", LOCALHOST.into()).unwrap()
}

#[test]
fn a_ping_is_answered() {
    in_network_namespace(|| {
        from_both(|| {
            let conn = net::listen_packet("ip4:icmp", "127.0.0.1").unwrap();
            let (request, reply) = (
                [8, 0, 0xf7, 0xfd, 0, 1, 0, 1],
                [0, 0, 0xff, 0xfd, 0, 1, 0, 1],
            );
            conn.write_to(&request, &conn.local_addr()).unwrap();
            for expected in [request, reply] {
                let mut buf = [0; 64];
                let (len, from) = conn.read_from(&mut buf).unwrap();
                assert_eq!(
                    (&buf[..len], from),
                    (&expected[..], Addr::Ip(LOCALHOST.into()))
                );
            }
        });
    });
}

#[test]
fn only_read_from_takes_the_ipv4_header_off() {
    in_network_namespace(|| {
        from_both(|| {
            let (receiver, sender) = (listen(), net::dial("ip4:253", "127.0.0.1").unwrap());
            for _ in 0..4 {
                sender.write(b"payload").unwrap();
            }
            let mut buf = [0; 64];
            let (len, from) = receiver.read_from_ip(&mut buf).unwrap();
            assert_eq!((&buf[..len], from.ip), (&b"payload"[..], LOCALHOST));
            assert_eq!(&next(&receiver)[HEADER..], b"payload");
            assert_eq!(
                receiver.read_msg(&mut buf, &mut []).unwrap().len,
                HEADER + 7
            );
            // As in Go, a buffer that ends inside the header gets what fits of it.
            assert_eq!(receiver.read_from_ip(&mut buf[..8]).unwrap().0, 8);
            assert_times_out(
                |t| receiver.set_deadline(t),
                || receiver.read_from(&mut buf),
            );
        });
    });
}

#[test]
fn a_header_with_options_comes_off_whole_and_packet_info_sets_the_source() {
    in_network_namespace(|| {
        let (conn, source) = (listen(), Ipv4Addr::new(127, 0, 0, 9).into());
        let control = [
            ControlMessage::Other {
                level: libc::SOL_IP,
                kind: libc::IP_RETOPTS,
                data: &[libc::IPOPT_NOOP; 4],
            },
            ControlMessage::PacketInfo(PacketInfo {
                ip: source,
                interface: 0,
            }),
        ];
        for _ in 0..2 {
            conn.write_msg(b"payload", &control, Some(LOCALHOST.into()))
                .unwrap();
        }
        assert_eq!(next(&conn).len(), HEADER + 4 + 7);
        let mut buf = [0; 64];
        let (len, from) = conn.read_from_ip(&mut buf).unwrap();
        assert_eq!((&buf[..len], from.ip), (&b"payload"[..], source));
    });
}

#[test]
fn an_ipv6_payload_that_looks_like_an_ipv4_header_is_left_alone() {
    in_network_namespace(|| {
        if !has_ipv6() {
            return skip("no IPv6");
        }
        let own = ZonedIp::from(IpAddr::from(Ipv6Addr::LOCALHOST));
        let conn = net::listen_ip("ip6:253", own).unwrap();
        conn.write_to_ip(&[0x45; 32], own).unwrap();
        assert_eq!(conn.read_from_ip(&mut [0; 64]).unwrap(), (32, own));
    });
}

#[test]
fn a_destination_that_does_not_suit_is_refused() {
    in_network_namespace(|| {
        let connected = net::dial_ip("ip4:253", None, LOCALHOST.into()).unwrap();
        assert_fails(
            connected.write_to_ip(b"x", LOCALHOST),
            "write ip4 127.0.0.1->127.0.0.1: use of WriteTo with pre-connected connection",
        );
        assert_fails(
            listen().write_to_ip(b"x", IpAddr::from(Ipv6Addr::LOCALHOST)),
            "non-IPv4 address",
        );
    });
}

#[test]
fn a_raw_socket_survives_an_export_and_an_import() {
    in_network_namespace(|| {
        let fd = OwnedFd::try_from(listen()).unwrap();
        let duplicate = net::file_packet_conn(&fd).unwrap();
        assert!(
            net::file_conn(&fd)
                .unwrap()
                .downcast_ref::<IpConn>()
                .is_some()
        );
        IpConn::try_from(fd)
            .unwrap()
            .write_to_ip(b"x", LOCALHOST)
            .unwrap();
        assert_eq!(duplicate.read_from(&mut [0; 64]).unwrap().0, 1);
    });
}

#[test]
fn without_the_privilege_the_error_says_so() {
    in_child(|| {
        drop_capabilities();
        let listened = net::listen_packet("ip4:icmp", "127.0.0.1");
        let error = assert_fails(
            listened,
            "listen ip4:icmp 127.0.0.1: socket: operation not permitted",
        );
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
        let dialled = net::dial("ip4:icmp", "127.0.0.1");
        assert_fails(
            dialled,
            "dial ip4:icmp 127.0.0.1: socket: operation not permitted",
        );
    });
}
