//! `ServerConfig::from_fn`: a configuration that is chosen for each client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{self, Error, Liveness};
use gonet::runtime::{Builder, Placement, no_yield};
use gonet::sync::Chan;
use gonet::tls::rustls::{self, AlertDescription};
use gonet::tls::{self, ClientConfig, ServerConfig};

use crate::common::{from_both, tcp_pair, watchdog};
use crate::pairs::{blocked_on, converse, establish, fresh_over, shake_hands, tls_error};
use crate::pki::{NAME, VERSIONS, client_config, client_config_for, server_config};

#[test]
fn a_server_chooses_its_configuration_from_the_hello() {
    from_both(|| {
        for version in VERSIONS {
            let (seen, site) = (Chan::new(2), ServerConfig::from(server_config()));
            let hellos = seen.clone();
            let server = ServerConfig::from_fn(move |hello| {
                let name = hello.server_name().map(String::from);
                let alpn = Vec::from_iter(hello.alpn().map(Vec::from));
                hellos.send((name, alpn, hello.remote_addr())).unwrap();
                Ok(site.clone())
            });
            let client = ClientConfig::from(client_config_for(version)).with_alpn(["a", "b"]);
            for resumed in [false, true] {
                // A buffer of three bytes splits even the first header.
                let ends = [net::buffered_pipe(3), tcp_pair()];
                let ends = ends.into_iter().nth(resumed.into()).unwrap();
                let pair = fresh_over(ends, client.clone(), server.clone().with_alpn(["b"]));
                converse(&pair);
                let state = pair.1.connection_state().unwrap();
                assert_eq!(state.negotiated_protocol(), Some(&b"b"[..]));
                assert_eq!(state.did_resume(), resumed);
                let expected = (Some(NAME.into()), client.alpn().into(), pair.0.local_addr());
                assert_eq!(seen.recv(), Some(expected));
            }
        }
    });
}

#[test]
fn a_chosen_configuration_keeps_its_own_protocols() {
    watchdog(|| {
        let site = ServerConfig::from(server_config()).with_alpn(["own"]);
        let server = ServerConfig::from_fn(move |_| Ok(site.clone())).with_alpn(["outer"]);
        let client = ClientConfig::from(client_config()).with_alpn(["outer", "own"]);
        let (client, _server) = establish(fresh_over(tcp_pair(), client, server));
        let state = client.connection_state().unwrap();
        assert_eq!(state.negotiated_protocol(), Some(&b"own"[..]));
    });
}

#[test]
fn a_failed_choice_fails_both_ends() {
    watchdog(|| {
        let server = ServerConfig::from_fn(|_| Err(Error::other("no such site")));
        let pair = fresh_over(tcp_pair(), client_config(), server);
        let (client, server) = shake_hands(&pair);
        let alert = rustls::Error::AlertReceived(AlertDescription::InternalError);
        assert_eq!(tls_error(client), alert);
        for error in [server.unwrap_err(), pair.1.read(&mut [0]).unwrap_err()] {
            assert!(error.to_string().ends_with(": no such site"), "{error}");
        }
        pair.1.close().unwrap();
    });
}

#[test]
fn a_choice_that_was_interrupted_is_made_again() {
    from_both(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        let site = Arc::new(server_config());
        let server = ServerConfig::from_fn(move |_| {
            cancel.cancel();
            Context::current().err().map_or(Ok(()), Err)?;
            Ok(Arc::clone(&site).into())
        });
        let pair = fresh_over(tcp_pair(), client_config(), server);
        let shaking = blocked_on(&pair.0, tls::TlsConn::handshake);
        assert!(pair.1.handshake_context(&ctx).unwrap_err().is_canceled());
        converse(&pair);
        shaking.join().unwrap().unwrap();
    });
}

#[test]
fn a_malformed_hello_gets_an_alert_before_any_choice() {
    watchdog(|| {
        let (near, far) = tcp_pair();
        let server = tls::server(far, ServerConfig::from_fn(|_| panic!("no hello came"))).unwrap();
        near.write(&[22, 3, 3, 0, 5, 1, 0, 0, 1, 0]).unwrap();
        tls_error(server.handshake());
        let mut reply = [0; 16];
        assert_eq!((near.read(&mut reply).unwrap(), reply[0]), (7, 21));
    });
}

/// The write must wait for the handshake's holder, who needs the same worker.
#[test]
fn a_write_whose_time_slice_is_over_waits_for_a_handshake_in_progress() {
    watchdog(|| {
        let writer = gonet::go(|| {
            let (client, server) = fresh_over(tcp_pair(), client_config(), server_config());
            let (holder, near) = (client.clone(), Builder::new().placement(Placement::Near));
            let shaking = near.go(move || holder.handshake()).unwrap();
            while server.net_conn().liveness() != Liveness::Readable {
                gonet::time::sleep(Duration::from_millis(1));
            }
            let serving = std::thread::spawn(move || server.read(&mut [0]));
            let (lock, start) = (gonet::sync::Mutex::new(()), Instant::now());
            no_yield(|| {
                while start.elapsed() < Duration::from_millis(50) {
                    drop(lock.lock());
                }
            });
            client.write(b"x").unwrap();
            shaking.join().unwrap().unwrap();
            assert_eq!(serving.join().unwrap().unwrap(), 1);
        });
        writer.join().unwrap();
    });
}
