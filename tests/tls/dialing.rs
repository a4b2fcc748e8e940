//! `dial`, `Dialer`, `listen` and `new_listener`.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::time::Instant;

use gonet::context::Context;
use gonet::net::{self, DynListener, Resolver};
use gonet::runtime::JoinHandle;
use gonet::tls::{self, Dialer, TlsConn, rustls};

use crate::common::{blocked, dial_to, from_both, ms, past, spawn, tcp_listener, watchdog};
use crate::pairs::{expect, tls_error};
use crate::pki::{NAME, client_config, server_config};

fn listen() -> (DynListener, String) {
    let listener = tls::listen("tcp", "127.0.0.1:0", server_config()).unwrap();
    let address = listener.addr().to_string();
    (listener, address)
}

/// Greets the next client, and returns the name that it asked for.
fn greet(listener: &DynListener) -> JoinHandle<net::Result<Option<String>>> {
    let listener = listener.clone();
    spawn(move || {
        let conn = listener.accept()?;
        conn.write(b"hello")?;
        let state = conn.downcast_ref().and_then(TlsConn::connection_state);
        Ok(state.unwrap().server_name().map(String::from))
    })
}

#[test]
fn a_silent_client_holds_up_no_accept() {
    from_both(|| {
        let (listener, address) = listen();
        let _silent = dial_to(&listener);
        let _unserved = listener.accept().unwrap();
        let greeting = greet(&listener);
        let conn = tls::dial("tcp", &address, client_config()).unwrap();
        assert_eq!(conn.connection_state().unwrap().server_name(), None);
        expect(&conn, b"hello");
        assert_eq!(greeting.join().unwrap().unwrap(), None);
    });
}

#[test]
fn the_name_is_the_host_that_was_dialled_unless_one_is_given() {
    watchdog(|| {
        let (listener, address) = listen();
        let loopback = Resolver::from_fn(|_| Ok(vec![Ipv4Addr::LOCALHOST.into()]));
        let dialer = Dialer::new(client_config()).net_dialer(net::Dialer::new().resolver(loopback));
        let at = |host| address.replace("127.0.0.1", host);
        for (dialer, host) in [
            (dialer.clone(), NAME),
            (dialer.clone(), "gonet.test."),
            (dialer.clone().server_name(NAME), "other.test"),
        ] {
            let greeting = greet(&listener);
            let conn = dialer.dial("tcp", &at(host)).unwrap();
            assert_eq!(conn.connection_state().unwrap().server_name(), Some(NAME));
            expect(&conn, b"hello");
            assert_eq!(greeting.join().unwrap().unwrap().as_deref(), Some(NAME));
        }
        let greeting = greet(&listener);
        let refusal = tls_error(dialer.dial("tcp", &at("other.test")));
        assert!(matches!(refusal, rustls::Error::InvalidCertificate(_)));
        assert!(greeting.join().unwrap().is_err());
    });
}

#[test]
fn an_address_that_names_no_server_fails_before_connecting() {
    for (address, text) in [
        (":0", "dial tcp: missing TLS server name"),
        (
            "127.0.0.1",
            "dial tcp: address 127.0.0.1: missing port in address",
        ),
    ] {
        let error = tls::dial("tcp", address, client_config()).unwrap_err();
        assert_eq!(error.to_string(), text);
    }
}

#[test]
fn the_dialers_timeout_covers_the_handshake() {
    from_both(|| {
        let mute = tcp_listener();
        let dialer = Dialer::new(client_config()).net_dialer(net::Dialer::new().timeout(ms(30)));
        let start = Instant::now();
        let error = dialer.dial("tcp", &mute.addr().to_string()).unwrap_err();
        assert!(error.is_timeout() && start.elapsed() >= ms(30));
    });
}

#[test]
fn cancelling_a_dial_in_its_handshake_closes_the_conn() {
    from_both(|| {
        let mute = tcp_listener();
        let address = mute.addr().to_string();
        let (ctx, cancel) = Context::background().with_cancel();
        let dialer = Dialer::new(client_config());
        let dialling = spawn(move || dialer.dial_context(&ctx, "tcp", &address));
        let mut accepted = mute.accept().unwrap();
        assert_eq!(accepted.read(&mut [0]).unwrap(), 1);
        cancel.cancel();
        assert!(dialling.join().unwrap().unwrap_err().is_canceled());
        let rest_of_hello = io::copy(&mut accepted, &mut io::sink()).unwrap();
        assert!(rest_of_hello > 0);
    });
}

#[test]
fn a_conn_outlives_the_context_of_its_dial() {
    watchdog(|| {
        let (listener, address) = listen();
        let greeting = greet(&listener);
        let (ctx, cancel) = Context::background().with_cancel();
        let conn = Dialer::new(client_config()).dial_context(&ctx, "tcp", &address);
        cancel.cancel();
        expect(&conn.unwrap(), b"hello");
        greeting.join().unwrap().unwrap();
    });
}

#[test]
fn a_wrapped_listener_keeps_its_address_deadline_and_close() {
    from_both(|| {
        let inner = tcp_listener();
        let listener = tls::new_listener(inner.clone(), server_config());
        assert_eq!(listener.addr(), inner.addr());
        listener.set_deadline(past()).unwrap();
        assert!(listener.accept().unwrap_err().is_timeout());
        listener.set_deadline(None).unwrap();
        let theirs = listener.clone();
        let accepting = blocked(move || theirs.accept());
        listener.close().unwrap();
        assert!(accepting.join().unwrap().unwrap_err().is_closed());
    });
}

#[test]
fn listen_refuses_a_config_that_no_accept_could_use() {
    let mut config = server_config();
    config.max_fragment_size = Some(1);
    let error = tls::listen("tcp", "127.0.0.1:0", config).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(
        error.downcast_ref(),
        Some(&rustls::Error::BadMaxFragmentSize)
    );
}
