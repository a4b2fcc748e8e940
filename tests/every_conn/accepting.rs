//! Accepts that meet an aborted client, the descriptor limit or a duplicate.

use std::sync::atomic::Ordering::SeqCst;

use gonet::time::{from_now, sleep};
use socket2::SockRef;

use crate::common::{
    Child, Limit, from_both, in_child, ms, on_goroutine, set_limit, spawn, tcp_listener,
};
use crate::kinds::socket_servers;
use crate::sys::ABORTED_CLIENTS;

#[test]
fn a_client_that_was_aborted_is_passed_over_for_the_next() {
    in_child(|| {
        from_both(|| {
            for server in socket_servers() {
                let _client = (server.dial)();
                ABORTED_CLIENTS.store(3, SeqCst);
                server.listener.accept().unwrap();
                assert_eq!(ABORTED_CLIENTS.load(SeqCst), 0);
            }
        });
    });
}

#[test]
fn aborted_clients_without_end_hold_off_neither_a_neighbour_nor_the_deadline() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let listener = tcp_listener();
            let same = listener.clone();
            spawn(move || {
                sleep(ms(5));
                same.set_deadline(from_now(ms(5)))
            });
            ABORTED_CLIENTS.store(usize::MAX, SeqCst);
            assert!(listener.accept().unwrap_err().is_timeout());
        });
    });
}

#[test]
fn at_the_descriptor_limit_an_accept_fails_for_now_and_keeps_its_client() {
    in_child(|| {
        from_both(|| {
            for server in socket_servers() {
                let _client = (server.dial)();
                let limit = set_limit(Limit::Descriptors, 0);
                let error = server.listener.accept().unwrap_err();
                set_limit(Limit::Descriptors, limit);
                assert!(error.is_temporary() && !error.is_timeout(), "{error}");
                server.listener.accept().unwrap();
            }
        });
    });
}

#[test]
fn a_unix_listener_keeps_its_deadline_when_its_socket_is_made_blocking() {
    from_both(|| {
        for network in ["unix", "unixpacket"] {
            let listener = gonet::net::listen(network, "").unwrap();
            let raw = listener.syscall_conn().unwrap();
            raw.control(|fd| SockRef::from(&fd).set_nonblocking(false))
                .unwrap();
            listener.set_deadline(from_now(ms(5))).unwrap();
            assert!(listener.accept().unwrap_err().is_timeout());
        }
    });
}
