//! The UDP scenarios whose results were recorded from Go.

use std::net::Ipv6Addr;

use gonet::{net, time};
use socket2::{Domain, SockRef};

use crate::common::{
    Scenario, also_simulated, blocked, from_both, has_ipv6, ms, skip, wait_readable,
};
use crate::fixtures::{
    addr_of, loopback, refusing_udp_port, udp_pair, udp_socket, wildcard_udp_socket,
};
use crate::sys::is_cloexec;

fn count<A>(result: net::Result<(usize, A)>) -> net::Result<usize> {
    result.map(|(count, _)| count)
}

#[test]
fn a_socket_starts_with_gos_options() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    from_both(|| {
        let mut go = Scenario::new("options-udp");
        let listening = net::listen_packet("udp", "0.0.0.0:0").unwrap();
        let (dialled, _server) = udp_pair();
        for conn in [listening.downcast_ref().unwrap(), &dialled] {
            let socket = SockRef::from(conn);
            let family = match socket.domain().unwrap() {
                Domain::IPV6 => format!(
                    "AF_INET6 IPV6_V6ONLY={}",
                    u8::from(socket.only_v6().unwrap())
                ),
                _ => "AF_INET".into(),
            };
            go.note(format_args!(
                "local={} family={family} SO_BROADCAST={} SO_REUSEADDR={} CLOEXEC={} NONBLOCK={}",
                conn.local_addr(),
                u8::from(socket.broadcast().unwrap()),
                u8::from(socket.reuse_address().unwrap()),
                is_cloexec(conn),
                socket.nonblocking().unwrap(),
            ));
        }
    });
}

#[test]
fn a_long_datagram_loses_its_end() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-truncation");
        let (client, server) = udp_pair();
        for len in [10, 10, 3] {
            client.write(&vec![1; len]).unwrap();
        }
        go.count(count(server.read_from(&mut [0; 4])));
        let got = server.read_msg(&mut [0; 4], &mut []).unwrap();
        go.note(format_args!(
            "n={} MSG_TRUNC={} err=<nil>",
            got.len, got.truncated
        ));
        go.count(server.read(&mut [0; 16]));
    });
}

#[test]
fn an_empty_datagram_is_delivered() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-empty-datagram");
        let (client, server) = udp_pair();
        go.count(client.write(b""));
        go.count(server.read(&mut [0; 16]));
    });
}

#[test]
fn only_read_from_takes_a_datagram_with_an_empty_buffer() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-empty-buffer");
        let (client, server) = udp_pair();
        for len in [3, 5, 7] {
            client.write(&vec![1; len]).unwrap();
        }
        go.count(server.read(&mut []));
        go.count(count(server.read_from(&mut [])));
        go.count(server.read(&mut [0; 16]));
    });
}

#[test]
fn a_connected_socket_takes_no_destination() {
    also_simulated(|| {
        let (client, server) = udp_pair();
        Scenario::new("udp-writeto-connected")
            .count(client.write_to(b"hello", &server.local_addr()));
    });
}

#[test]
fn an_unconnected_socket_needs_a_destination() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-write-unconnected");
        let conn = udp_socket();
        go.count(conn.write(b"hello"));
        go.note(format_args!(
            "remote={}",
            conn.remote_addr().to_string().trim_matches(['<', '>'])
        ));
    });
}

#[test]
fn a_connected_socket_hears_of_a_refusal() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-refused-connected");
        let (addr, _port) = refusing_udp_port();
        let conn = net::dial_udp("udp", None, addr).unwrap();
        go.count(conn.write(b"hello"));
        go.count(conn.read(&mut [0; 16]));
        go.count(conn.write(b"hello"));
        wait_readable(&conn);
        go.count(conn.write(b"hello"));
    });
}

#[test]
fn an_unconnected_socket_does_not_hear_of_a_refusal() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-refused-unconnected");
        let (addr, _port) = refusing_udp_port();
        let conn = udp_socket();
        go.count(conn.write_to_udp(b"hello", addr));
        conn.set_read_deadline(time::from_now(ms(100))).unwrap();
        go.count(count(conn.read_from(&mut [0; 16])));
    });
}

#[test]
fn a_datagram_over_the_limit_is_refused() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-too-large");
        let (client, server) = udp_pair();
        let data = vec![0; 65508];
        go.count(client.write(&data[1..]));
        go.count(client.write(&data));
        go.count(udp_socket().write_to(&data, &server.local_addr()));
    });
}

#[test]
fn an_ipv4_socket_reaches_a_dual_stack_one_by_ipv4_alone() {
    also_simulated(|| {
        let mut go = Scenario::new("udp-families");
        let (v4, (dual, port)) = (udp_socket(), wildcard_udp_socket("udp"));
        go.count(v4.write_to_udp(b"hello", (Ipv6Addr::LOCALHOST, port).into()));
        go.count(v4.write_to_udp(b"hello", loopback(port)));
        let (len, from) = dual.read_from(&mut [0; 16]).unwrap();
        go.note(format_args!("n={len} from={from} err=<nil>"));
        go.count(dual.write_to_udp(b"hello", addr_of(&v4)));
    });
}

#[test]
fn a_close_ends_a_blocked_read() {
    also_simulated(|| {
        let conn = net::listen_packet("udp", "127.0.0.1:0").unwrap();
        let reader = conn.clone();
        let read = blocked(move || reader.read_from(&mut [0; 16]));
        conn.close().unwrap();
        Scenario::new("udp-close-blocked").count(count(read.join().unwrap()));
    });
}
