//! Hosts, their names and addresses, and what the network does not have.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::OwnedFd;

use gonet::context::Context;
use gonet::net::{self, Dialer, ListenConfig, Resolver, TcpConn, UnixConn, UnixNetwork};
use gonet::sim::{self, Host};
use gonet::sync::Chan;
use gonet::{go, time};
use socket2::SockRef;

use crate::common::{HOUR, tcp, tcp_pair};
use crate::support::{assert_has, connect, errno, simulate, taking};

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn each_host_has_its_own_addresses_ports_and_loopback() {
    simulate(|| {
        let [a, b] = ["a", "b"].map(Host::new);
        let [_on_a, on_b] = [&a, &b].map(|host| host.run(|| net::listen("tcp", ":80")).unwrap());
        let conn = a.run(|| net::dial("tcp", "b:80")).unwrap();
        assert_eq!(on_b.accept().unwrap().remote_addr(), conn.local_addr());
        assert_eq!(
            conn.local_addr().socket_addr().unwrap().ip(),
            ip("10.0.0.2")
        );
        let v6 = Host::with_addrs("v6", [ip("fd00::9")]);
        let on_v6 = v6.run(|| net::listen("tcp", ":80")).unwrap();
        let conn = net::dial("tcp", "v6:80").unwrap();
        assert_eq!(conn.local_addr().socket_addr().unwrap().ip(), ip("fd00::1"));
        assert_eq!(on_v6.accept().unwrap().local_addr(), conn.remote_addr());
        assert_eq!(
            errno(a.run(|| net::dial("tcp", "v6:80"))),
            libc::ENETUNREACH
        );

        assert_eq!(errno(net::dial("tcp", "127.0.0.1:80")), libc::ECONNREFUSED);
        let _local = a.run(|| net::listen("tcp", "localhost:81")).unwrap();
        assert_eq!(errno(net::dial("tcp", "a:81")), libc::ECONNREFUSED);
        assert_eq!(errno(net::listen("tcp", "a:82")), libc::EADDRNOTAVAIL);
        assert_eq!(errno(net::dial("tcp", "10.9.9.9:80")), libc::EHOSTUNREACH);
    });
}

#[test]
fn interface_addrs_are_those_of_the_callers_host() {
    sim::run(|| {
        let addrs = || format!("{:?}", net::interface_addrs().unwrap());
        assert_eq!(addrs(), "[127.0.0.1/8, 10.0.0.1/8, ::1/128, fd00::1/64]");
        let db = Host::with_addrs("db", [ip("192.0.2.1")]);
        assert_eq!(db.run(addrs), "[127.0.0.1/8, 192.0.2.1/24, ::1/128]");
    });
}

#[test]
fn children_and_callbacks_stay_on_their_host() {
    simulate(|| {
        let (server, hosts) = (Host::new("server"), Chan::new(4));
        let (ctx, cancel) = Context::background().with_cancel();
        let (conn, peer) = connect(&server);
        let sender = hosts.clone();
        let report = move || _ = sender.send(Host::current());
        server.go(move || {
            go(report.clone());
            time::after_func(HOUR, report.clone());
            ctx.after_func(report.clone());
            net::go_when_readable(peer, move |_| report());
        });
        sim::wait();
        conn.write(b"x").unwrap();
        cancel.cancel();
        (0..4).for_each(|_| assert_eq!(hosts.recv().unwrap(), server));
        assert_eq!(Host::current().name(), "main");
    });
}

#[test]
fn lookups_know_the_hosts_and_nothing_else() {
    simulate(|| {
        let addrs = [ip("2001:db8::1"), ip("192.0.2.1")];
        let _db = Host::with_addrs("db.example", addrs);
        assert_eq!(net::lookup_host("DB.example.").unwrap(), addrs);
        assert_eq!(net::lookup_addr(addrs[1]).unwrap(), ["db.example."]);
        assert_eq!(net::lookup_cname("db.example").unwrap(), "db.example.");
        let error = net::dial("tcp", "nowhere.invalid:80").unwrap_err();
        assert_has(
            &error.to_string(),
            &["lookup nowhere.invalid", "no such host"],
        );
    });
}

#[test]
fn a_resolver_of_the_users_runs_in_virtual_time_and_is_the_default_only_inside() {
    let slow = Resolver::from_fn(|_| {
        time::sleep(HOUR);
        Ok(vec![ip("10.7.7.7")])
    });
    simulate(move || {
        net::lookup_host("anything").unwrap_err();
        Resolver::set_default(slow.clone());
        let found = taking(HOUR, || net::lookup_host("anything"));
        assert_eq!(found.unwrap(), [ip("10.7.7.7")]);
    });
    assert!(net::lookup_host("localhost").unwrap()[0].is_loopback());
}

#[cfg(feature = "dns")]
#[test]
fn the_dns_client_asks_a_simulated_server_and_times_out_in_virtual_time() {
    simulate(|| {
        let server = Host::new("dns");
        let silent = server.run(|| net::listen_packet("udp", ":53")).unwrap();
        let config = net::DnsConfig::new().resolv_conf("/dev/null").timeout(HOUR);
        let resolver = config
            .name_servers([(server.addrs()[0], 53).into()])
            .build();
        // By default there are two attempts.
        let lookup = || resolver.lookup_txt(&Context::background(), "gonet.test.");
        assert!(taking(2 * HOUR, lookup).unwrap_err().is_timeout());
        assert_ne!(silent.read_from(&mut [0; 512]).unwrap().0, 0);
    });
}

#[test]
fn a_real_listener_is_out_of_reach() {
    let real = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = real.local_addr().unwrap().to_string();
    sim::run(move || assert_eq!(errno(net::dial("tcp", &address)), libc::ECONNREFUSED));
    real.set_nonblocking(true).unwrap();
    assert_eq!(real.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn what_is_not_simulated_says_so() {
    let (real, system) = (
        std::net::UdpSocket::bind("127.0.0.1:0").unwrap(),
        Resolver::system(),
    );
    sim::run(move || {
        let (ctx, (conn, _peer)) = (Context::background(), tcp_pair());
        let udp = net::listen_udp("udp", "127.0.0.1:0".parse().unwrap()).unwrap();
        let typed: TcpConn = {
            let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
            net::dial_tcp("tcp", None, listener.addr().socket_addr().unwrap()).unwrap()
        };
        let hooked = Dialer::new().control(|_, _, fd| SockRef::from(&fd).set_keepalive(true));
        let errors = [
            net::listen("unix", "@gonet-sim").unwrap_err().to_string(),
            UnixConn::pair(UnixNetwork::Stream).unwrap_err().to_string(),
            net::listen_packet("ip4:icmp", "127.0.0.1")
                .unwrap_err()
                .to_string(),
            net::listen_packet("udp", "224.0.0.251:5353")
                .unwrap_err()
                .to_string(),
            (udp.write_to_udp(b"x", (Ipv4Addr::BROADCAST, 9).into()))
                .unwrap_err()
                .to_string(),
            udp.set_receive_packet_info(true).unwrap_err().to_string(),
            tcp(&conn).file().unwrap_err().to_string(),
            tcp(&conn)
                .syscall_conn()
                .control(|_| Ok(()))
                .unwrap_err()
                .to_string(),
            tcp(&conn)
                .syscall_conn()
                .read(|_| Ok(()))
                .unwrap_err()
                .to_string(),
            OwnedFd::try_from(typed).unwrap_err().to_string(),
            hooked.dial("tcp", "127.0.0.1:80").unwrap_err().to_string(),
            net::UdpConn::try_from(real).unwrap_err().to_string(),
            net::FdConn::new(std::io::pipe().unwrap().0)
                .unwrap_err()
                .to_string(),
            net::interfaces().unwrap_err().to_string(),
            net::lookup_mx("main").unwrap_err().to_string(),
            system
                .lookup_host(&ctx, "localhost")
                .unwrap_err()
                .to_string(),
            #[cfg(feature = "signal")]
            (gonet::signal::notify(&[gonet::signal::Signal::INTERRUPT]))
                .unwrap_err()
                .to_string(),
        ];
        for error in errors {
            assert_has(&error, &["not supported in a simulation"]);
        }
        // As on a kernel that lacks it, plain TCP is used.
        let multipath = ListenConfig::new().multipath_tcp(true);
        multipath.listen(&ctx, "tcp", ":0").unwrap();
    });
}

#[test]
fn callers_that_make_a_host_local_value_at_once_all_get_the_same() {
    simulate(|| {
        let get = || {
            sim::host_local(|| {
                time::sleep(HOUR);
                Chan::<()>::new(0)
            })
        };
        let [first, second] = [go(get), go(get)].map(|caller| caller.join().unwrap());
        assert!(first.is_some() && first == second);
    });
}
