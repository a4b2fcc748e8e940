//! Addresses that are spelled in a way which some calls might not expect.

use std::net::{Ipv4Addr, SocketAddr};

use gonet::net::{self, Dialer, Resolver};

use crate::common::{from_both, watchdog};

const PLAIN: Ipv4Addr = Ipv4Addr::LOCALHOST;

fn mapped(port: u16) -> SocketAddr {
    (PLAIN.to_ipv6_mapped(), port).into()
}

#[test]
fn tcp_takes_a_mapped_address_everywhere_and_reports_it_plain() {
    from_both(|| {
        for network in ["tcp", "tcp4"] {
            let by_text = net::listen(network, &mapped(0).to_string()).unwrap();
            for listener in [by_text, net::listen_tcp(network, mapped(0)).unwrap().into()] {
                let to = mapped(listener.addr().socket_addr().unwrap().port());
                let by_name = Dialer::new().resolver(Resolver::from_fn(move |_| Ok(vec![to.ip()])));
                for client in [
                    net::dial(network, &to.to_string()),
                    net::dial_tcp(network, Some(mapped(0)), to).map(Into::into),
                    by_name.dial(network, &format!("name.test:{}", to.port())),
                ] {
                    let (client, server) = (client.unwrap(), listener.accept().unwrap());
                    assert_eq!(client.remote_addr(), listener.addr());
                    assert_eq!(client.local_addr(), server.remote_addr());
                    for addr in [client.local_addr(), listener.addr()] {
                        assert_eq!(addr.socket_addr().unwrap().ip(), PLAIN);
                    }
                }
            }
        }
    });
}

#[test]
fn a_udp_socket_can_be_bound_and_connected_to_a_mapped_address() {
    from_both(|| {
        for network in ["udp", "udp4"] {
            let server = net::listen_udp(network, mapped(0)).unwrap();
            let to = mapped(server.local_addr().socket_addr().unwrap().port());
            let client = net::dial_udp(network, Some(mapped(0)), to).unwrap();
            client.write(b"x").unwrap();
            let (_, from) = server.read_from_udp(&mut [0]).unwrap();
            assert_eq!(Some(from), client.local_addr().socket_addr());
            assert_eq!(from.ip(), PLAIN);
            assert_eq!(client.remote_addr(), server.local_addr());
        }
    });
}

#[test]
fn a_nul_in_any_part_of_an_address_is_an_error_and_cuts_nothing_short() {
    watchdog(|| {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let port = listener.addr().socket_addr().unwrap().port();
        let dialer = Dialer::new().resolver(Resolver::from_fn(|_| Ok(vec![PLAIN.into()])));
        for (network, address) in [
            ("tcp", format!("name.test\0.other:{port}")),
            ("tcp", format!("127.0.0.1\0:{port}")),
            ("tcp", format!("127.0.0.1:{port}\0")),
            ("tcp\0", format!("127.0.0.1:{port}")),
        ] {
            dialer.dial(network, &address).unwrap_err();
        }
        net::lookup_port("tcp", "http\0").unwrap_err();

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket").display().to_string();
        net::listen("unix", &format!("{path}\0tail")).unwrap_err();
        let _listener = net::listen("unix", &path).unwrap();
        net::dial("unix", &format!("{path}\0tail")).unwrap_err();
    });
}
