//! What `ListenConfig` adds to Go's, and listening on a name or a multicast address.

use std::net::IpAddr;

use gonet::context::Context;
use gonet::net::{self, ListenConfig, Resolver, TcpListener};

use crate::common::{dial_to, from_both, in_child, in_network_namespace, ms, wait_readable};

#[test]
fn a_small_backlog_leaves_further_clients_unanswered() {
    from_both(|| {
        let config = ListenConfig::new().backlog(0);
        let listener = config
            .listen(&Context::background(), "tcp", "127.0.0.1:0")
            .unwrap();
        let _queued = dial_to(&listener);
        wait_readable(listener.downcast_ref::<TcpListener>().unwrap());
        let error = net::dial_timeout("tcp", &listener.addr().to_string(), ms(50)).unwrap_err();
        assert!(error.is_timeout(), "{error}");
    });
}

#[test]
fn a_backlog_beyond_the_kernels_limit_is_that_limit() {
    from_both(|| {
        let config = ListenConfig::new().backlog(u32::MAX);
        let listener = config
            .listen(&Context::background(), "tcp", "127.0.0.1:0")
            .unwrap();
        let clients = [(); 8].map(|()| dial_to(&listener));
        assert!(
            clients
                .iter()
                .all(|client| client.remote_addr() == listener.addr())
        );
    });
}

#[test]
fn reuse_port_shares_an_address_among_those_who_ask() {
    from_both(|| {
        let (config, ctx) = (ListenConfig::new().reuse_port(true), Context::background());

        let first = config.listen(&ctx, "tcp", "127.0.0.1:0").unwrap();
        let address = first.addr().to_string();
        assert_eq!(
            config.listen(&ctx, "tcp", &address).unwrap().addr(),
            first.addr()
        );
        let error = net::listen("tcp", &address).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EADDRINUSE));

        let first = config.listen_packet(&ctx, "udp", "127.0.0.1:0").unwrap();
        let address = first.local_addr().to_string();
        config.listen_packet(&ctx, "udp", &address).unwrap();
        let error = net::listen_packet("udp", &address).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EADDRINUSE));

        // The kernel refuses the option on a Unix socket, where it would mean nothing.
        config.listen(&ctx, "unix", "").unwrap();
    });
}

#[test]
fn a_name_is_listened_on_at_its_first_ipv4_address_and_the_context_limits_only_the_lookup() {
    in_child(|| {
        let ips = ["::1", "127.0.0.2", "127.0.0.3"].map(|ip| ip.parse::<IpAddr>().unwrap());
        Resolver::set_default(Resolver::from_fn(move |_| Ok(ips.to_vec())));
        let (ctx, cancel) = Context::background().with_cancel();
        let listener = ListenConfig::new()
            .listen(&ctx, "tcp", "here.test:0")
            .unwrap();
        assert_eq!(listener.addr().socket_addr().unwrap().ip(), ips[1]);

        cancel.cancel();
        let client = dial_to(&listener);
        assert_eq!(
            listener.accept().unwrap().remote_addr(),
            client.local_addr()
        );
        let error = ListenConfig::new()
            .listen(&ctx, "tcp", "here.test:0")
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "listen tcp: lookup here.test: operation was canceled"
        );
    });
}

#[test]
fn a_multicast_address_binds_a_shared_port_on_every_address() {
    in_network_namespace(|| {
        let sockets = [(); 2].map(|()| net::listen_packet("udp", "239.1.2.3:5000").unwrap());
        for socket in sockets {
            assert_eq!(socket.local_addr().to_string(), "0.0.0.0:5000");
        }
    });
}
