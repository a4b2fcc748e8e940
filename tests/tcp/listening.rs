//! Listeners: the `listen-` and `accept-` rows of Go's behaviour.

use std::net::{IpAddr, TcpStream};

use gonet::net::{self, TcpListener};
use gonet::time::sleep;
use socket2::{Domain, SockRef};

use crate::common::{
    Child, Limit, Scenario, also_simulated, blocked, dial_to, from_both, has_ipv6, in_child, ms,
    on_goroutine, set_limit, skip, tcp, tcp_listener,
};
use crate::support::read;

#[test]
fn an_address_in_use_is_refused() {
    also_simulated(|| {
        let (mut go, holder) = (Scenario::new("listen-in-use"), tcp_listener());
        let addr = holder.addr().socket_addr().unwrap();
        go.status(&net::listen("tcp", &addr.to_string()));
        go.status(&net::listen("tcp", &format!(":{}", addr.port())));
    });
}

#[test]
fn an_address_can_be_listened_on_again_while_its_last_conn_is_in_time_wait() {
    // Where a child is being started, it holds a copy of every descriptor for a moment.
    in_child(|| {
        also_simulated(|| {
            let listener = tcp_listener();
            let client = dial_to(&listener);
            listener.accept().unwrap().close().unwrap();
            client.close().unwrap();
            listener.close().unwrap();
            Scenario::new("listen-again").status(&net::listen("tcp", &listener.addr().to_string()));
        });
    });
}

#[test]
fn a_wildcard_address_gets_the_family_that_the_network_asks_for() {
    for network in ["tcp", "tcp4", "tcp6"] {
        if network != "tcp4" && !has_ipv6() {
            skip(format_args!("{network} needs IPv6"));
            continue;
        }
        from_both(move || {
            let mut go = Scenario::new(&format!("listen-wildcard-{network}"));
            for address in [":0", "0.0.0.0:0", "[::]:0", ""] {
                let result = net::listen(network, address);
                let Ok(listener) = &result else {
                    go.status(&result);
                    continue;
                };
                let socket = SockRef::from(listener.downcast_ref::<TcpListener>().unwrap());
                let family = match socket.local_addr().unwrap().domain() {
                    Domain::IPV4 => "AF_INET".to_owned(),
                    _ => format!(
                        "AF_INET6 IPV6_V6ONLY={}",
                        u8::from(socket.only_v6().unwrap())
                    ),
                };
                go.note(format_args!("addr={} family={family}", listener.addr()));
            }
        });
    }
}

#[test]
fn bad_arguments_get_gos_errors() {
    also_simulated(|| {
        let mut go = Scenario::new("listen-bad-arguments");
        go.status(&net::listen("tcp", "8080"));
        go.status(&net::listen("udp", "127.0.0.1:0"));
        go.status(&net::listen_packet("tcp", "127.0.0.1:0"));
        go.status(&net::listen("tcp4", "[::1]:0"));
    });
}

#[test]
fn an_ipv4_client_of_a_dual_stack_listener_has_a_plain_ipv4_address() {
    if !has_ipv6() {
        return skip("it needs IPv6");
    }
    from_both(|| {
        let mut go = Scenario::new("listen-dual-stack-peer");
        let listener = net::listen("tcp", ":0").unwrap();
        let port = listener.addr().socket_addr().unwrap().port();
        let client = net::dial("tcp", &format!("127.0.0.1:{port}")).unwrap();
        let conn = listener.accept().unwrap();
        let (local, remote) = (conn.local_addr(), conn.remote_addr());
        assert_eq!(
            (&local, &remote),
            (&client.remote_addr(), &client.local_addr())
        );

        // Go keeps the kernel's mapped form beside the plain one. Here only the socket has it.
        let mapped = SockRef::from(tcp(&conn))
            .peer_addr()
            .unwrap()
            .as_socket()
            .unwrap();
        let len = if matches!(mapped.ip(), IpAddr::V6(_)) {
            16
        } else {
            4
        };
        go.note(format_args!(
            "local={local} remote={remote} len(IP)={len} AddrPort={mapped}"
        ));
        conn.close().unwrap();
        go.read(read(&conn));
    });
}

#[test]
fn errors_name_the_network_as_it_was_given() {
    also_simulated(|| {
        let mut go = Scenario::new("listen-network-name");
        let listener = net::listen("tcp4", "127.0.0.1:0").unwrap();
        go.note(format_args!("network={}", listener.addr().network()));
        let client = net::dial("tcp4", &listener.addr().to_string()).unwrap();
        for conn in [client, listener.accept().unwrap()] {
            conn.close().unwrap();
            go.read(read(&conn));
        }
    });
}

#[test]
fn with_no_descriptor_to_spare_an_accept_fails_for_now_and_keeps_the_client() {
    in_child(|| {
        from_both(|| {
            let (mut go, listener) = (Scenario::new("accept-emfile"), tcp_listener());
            let _client = dial_to(&listener);
            let old = set_limit(Limit::Descriptors, 0);
            let refused = listener.accept();
            set_limit(Limit::Descriptors, old);
            go.status(&refused);
            go.note(format_args!(
                "Temporary={}",
                refused.unwrap_err().is_temporary()
            ));
            go.status(&listener.accept());
        });
    });
}

#[test]
fn clients_queued_at_the_descriptor_limit_are_accepted_as_room_is_made_with_no_new_arrival() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let listener = tcp_listener();
            let addr = listener.addr().socket_addr().unwrap();
            // A client that has gone stays queued, and holds no descriptor.
            for _ in 0..100 {
                TcpStream::connect(addr).unwrap();
            }
            set_limit(Limit::Descriptors, 64);

            let (mut held, mut refusals) = (Vec::new(), 0);
            for _ in 0..100 {
                let mut closer = None;
                let conn = loop {
                    match listener.accept() {
                        Ok(conn) => break conn,
                        Err(error) => assert!(error.is_temporary(), "{error}"),
                    }
                    // This loop never sleeps, so the closer runs only if a failed accept yields.
                    closer.get_or_insert_with(|| {
                        refusals += 1;
                        let conn = held.pop();
                        gonet::go(move || {
                            sleep(ms(1));
                            drop(conn);
                        })
                    });
                };
                held.push(conn);
            }
            assert!(refusals >= 100 - 64);
        });
    });
}

#[test]
fn each_of_several_blocked_accepts_gets_a_client_of_its_own() {
    from_both(|| {
        let listener = tcp_listener();
        let accepts = [(); 8]
            .map(|()| listener.clone())
            .map(|listener| blocked(move || listener.accept()));
        let clients = [(); 8].map(|()| dial_to(&listener));
        let mut dialled = clients
            .each_ref()
            .map(|client| client.local_addr().socket_addr());
        let mut accepted =
            accepts.map(|accept| accept.join().unwrap().unwrap().remote_addr().socket_addr());
        dialled.sort();
        accepted.sort();
        assert_eq!(accepted, dialled);
    });
}
