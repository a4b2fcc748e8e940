//! Control messages on UDP.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::process::Command;

use gonet::net::{self, ControlMessage, PacketInfo};

use crate::common::{emulated, from_both, has_ipv6, in_network_namespace, skip, switch_on};
use crate::fixtures::{
    addr_of, assert_fails, assert_silent, loopback, next, udp_pair, udp_socket, wildcard_udp_socket,
};

/// The client is connected, so it would not take a reply from any other address.
fn reply_from_the_address_asked(network: &str, asked: IpAddr) {
    let (server, port) = wildcard_udp_socket(network);
    server.set_receive_packet_info(true).unwrap();
    let client = net::dial_udp("udp", None, (asked, port).into()).unwrap();
    client.write(b"ping").unwrap();

    let mut control = [0; 40];
    let got = server.read_msg(&mut [0; 16], &mut control).unwrap();
    let messages: Vec<_> = got.control_messages().collect();
    let [ControlMessage::PacketInfo(info)] = messages[..] else {
        panic!("{got:?}");
    };
    let interface = net::interface_by_name("lo").unwrap().index;
    assert_eq!(
        info,
        PacketInfo {
            ip: asked,
            interface
        }
    );

    server
        .write_msg(b"pong", &messages, Some(got.from))
        .unwrap();
    assert_eq!(next(&client), b"pong");
    server
        .write_reply(b"again", got.from, got.packet_info())
        .unwrap();
    assert_eq!(next(&client), b"again");
}

#[test]
fn packet_info_lets_a_wildcard_socket_reply_from_the_ipv4_address_asked() {
    from_both(|| {
        for network in ["udp4", "udp"] {
            reply_from_the_address_asked(network, Ipv4Addr::new(127, 0, 0, 9).into());
        }
    });
}

#[test]
fn packet_info_works_on_ipv6() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    from_both(|| reply_from_the_address_asked("udp", Ipv6Addr::LOCALHOST.into()));
}

#[test]
fn a_reply_to_a_broadcast_comes_from_an_address_of_the_host() {
    in_network_namespace(|| {
        for network in ["udp4", "udp"] {
            let (server, port) = wildcard_udp_socket(network);
            server.set_receive_packet_info(true).unwrap();
            let client = udp_socket();
            for broadcast in [Ipv4Addr::new(127, 255, 255, 255), Ipv4Addr::BROADCAST] {
                client
                    .write_to_udp(b"who", (broadcast, port).into())
                    .unwrap();
                let mut control = [0; 40];
                let got = server.read_msg(&mut [0; 16], &mut control).unwrap();
                assert_eq!(got.packet_info().unwrap().ip, broadcast);
                server
                    .write_reply(b"me", got.from, got.packet_info())
                    .unwrap();
                assert_eq!(
                    client.read_from_udp(&mut [0; 8]).unwrap(),
                    (2, loopback(port))
                );
            }
        }
    });
}

#[test]
fn a_reply_takes_the_route_back_and_not_the_interface_that_the_request_came_in_by() {
    const LINK: &str = "ip link add name near type veth peer name far && ip link set near up \
        && ip link set far up && ip address add 192.0.2.1/32 dev lo";
    in_network_namespace(|| {
        if !Command::new("sh")
            .args(["-c", LINK])
            .output()
            .unwrap()
            .status
            .success()
        {
            return skip("it needs a veth pair");
        }
        let interface = net::interface_by_name("near").unwrap().index;
        let ip = Ipv4Addr::new(192, 0, 2, 1).into();
        let request = PacketInfo { ip, interface };
        for network in ["udp4", "udp"] {
            let (server, port) = wildcard_udp_socket(network);
            let client = net::dial_udp("udp", None, (ip, port).into()).unwrap();
            let to = addr_of(&client);
            server
                .write_msg(b"lost", &[ControlMessage::PacketInfo(request)], Some(to))
                .unwrap();
            server.write_reply(b"pong", to, Some(request)).unwrap();
            assert_eq!(next(&client), b"pong");
        }
    });
}

#[test]
fn control_messages_may_fill_the_4096_bytes() {
    if emulated() {
        return skip("an emulator has its own limit");
    }
    from_both(|| {
        let (client, server) = udp_pair();
        let ttl = ControlMessage::Other {
            level: libc::SOL_IP,
            kind: libc::IP_TTL,
            data: &7_i32.to_ne_bytes(),
        };
        let messages = vec![ttl; 4096 / ControlMessage::space(4)];
        client.write_msg(b"x", &messages, None).unwrap();
        assert_eq!(next(&server), b"x");
    });
}

#[test]
fn other_messages_pass_as_bytes_and_the_buffer_needs_no_alignment() {
    from_both(|| {
        let (client, server) = udp_pair();
        switch_on(&server, libc::SOL_IP, libc::IP_RECVTTL).unwrap();
        switch_on(&server, libc::SOL_IP, libc::IP_RECVTOS).unwrap();
        let (ttl, tos) = (7_i32.to_ne_bytes(), [0x10]);
        let sent = [(libc::IP_TOS, &tos[..]), (libc::IP_TTL, &ttl)].map(|(kind, data)| {
            ControlMessage::Other {
                level: libc::SOL_IP,
                kind,
                data,
            }
        });
        client.write_msg(b"x", &sent, None).unwrap();

        let mut control = [0; 128];
        let got = server.read_msg(&mut [0; 4], &mut control[1..]).unwrap();
        assert_eq!(
            got.control_len(),
            ControlMessage::space(1) + ControlMessage::space(4)
        );
        let received: Vec<_> = got.control_messages().collect();
        assert_eq!(format!("{received:?}"), format!("{:?}", [sent[1], sent[0]]));
    });
}

#[test]
fn a_control_buffer_of_any_short_length_reports_truncation() {
    if emulated() {
        return skip("an emulator truncates control messages in its own way");
    }
    from_both(|| {
        let (client, server) = udp_pair();
        server.set_receive_packet_info(true).unwrap();
        for len in 0..size_of::<libc::cmsghdr>() + size_of::<libc::in_pktinfo>() {
            client.write(b"x").unwrap();
            let mut control = vec![0xff; len];
            let got = server.read_msg(&mut [0; 4], &mut control).unwrap();
            assert!(got.control_truncated && !got.truncated);
            let mut messages = got.control_messages();
            assert!(messages.all(|message| matches!(message, ControlMessage::Other { .. })));
        }
    });
}

#[test]
fn control_messages_that_cannot_be_sent_fail_the_write() {
    from_both(|| {
        let (client, server) = udp_pair();
        let descriptors = [server.as_fd()];
        let rights = ControlMessage::Rights(&descriptors);
        assert_fails(
            client.write_msg(b"x", &[rights], None),
            "need a Unix socket",
        );
        let huge = ControlMessage::Other {
            level: libc::SOL_IP,
            kind: libc::IP_RETOPTS,
            data: &[0; 4096],
        };
        assert_fails(
            client.write_msg(b"x", &[huge], None),
            "more than 4096 bytes",
        );
        assert_silent(&server);
    });
}
