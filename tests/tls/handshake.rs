//! What a handshake settles, and how it fails.

use std::io::{ErrorKind, Write};
use std::sync::Arc;

use gonet::runtime::Builder;
use gonet::tls::rustls::{
    AlertDescription, CertificateError, ClientConnection, Error, RootCertStore,
};
use gonet::tls::{self, RecordHeaderError, ServerConfig};

use crate::common::{from_both, spawn, tcp_pair, watchdog};
use crate::pairs::{
    blocked_on, converse, establish, expect, fresh, fresh_over, shake_hands, tls_error,
};
use crate::pki::{
    NAME, VERSIONS, client_builder, client_config, client_config_as, client_config_for, identity,
    server_config, server_config_as, strict_server_config,
};

#[test]
fn the_first_read_or_write_does_the_handshake() {
    from_both(|| {
        for version in VERSIONS {
            let pair = fresh_over(tcp_pair(), client_config_for(version), server_config());
            assert!(pair.0.connection_state().is_none());
            converse(&pair);
            let [client, server] = [&pair.0, &pair.1].map(|end| end.connection_state().unwrap());
            assert_eq!([client.version(), server.version()], [version.version; 2]);
            assert_eq!(client.cipher_suite(), server.cipher_suite());
            assert_eq!(client.negotiated_protocol(), None);
            assert!(server.peer_certificates().is_empty());
        }
    });
}

#[test]
fn both_ends_see_the_protocol_the_name_and_the_others_certificate() {
    watchdog(|| {
        let (client_identity, server_identity) = (identity(&["client.test"]), identity(&[NAME]));
        let peers_chains = [server_identity.0.clone(), client_identity.0.clone()];
        let mut client = client_config_as(client_identity);
        let mut server = strict_server_config(server_identity);
        client.alpn_protocols = vec![b"spdy".into(), b"h2".into()];
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let (client, server) = establish(fresh_over(tcp_pair(), client, server));
        for (end, chain) in [client, server].iter().zip(peers_chains) {
            let state = end.connection_state().unwrap();
            assert_eq!(state.negotiated_protocol(), Some(&b"h2"[..]));
            assert_eq!(state.server_name(), Some(NAME));
            assert_eq!(state.peer_certificates(), chain);
        }
    });
}

#[test]
fn a_second_conn_resumes_the_session() {
    watchdog(|| {
        for version in VERSIONS {
            let (client, server) = (
                Arc::new(client_config_for(version)),
                Arc::new(server_config()),
            );
            for resumed in [false, true] {
                let pair = fresh_over(tcp_pair(), Arc::clone(&client), Arc::clone(&server));
                converse(&pair);
                assert_eq!(pair.0.connection_state().unwrap().did_resume(), resumed);
            }
        }
    });
}

#[test]
fn early_data_is_declined_rather_than_lost() {
    watchdog(|| {
        let (mut client, mut server) = (client_config(), server_config());
        client.enable_early_data = true;
        server.max_early_data_size = 1024;
        let (client, server) = (Arc::new(client), Arc::new(server));
        converse(&fresh_over(
            tcp_pair(),
            Arc::clone(&client),
            Arc::clone(&server),
        ));

        let (mut near, far) = tcp_pair();
        let serving = spawn(|| expect(&tls::server(far, server).unwrap(), b"again"));
        let mut session = ClientConnection::new(client, NAME.try_into().unwrap()).unwrap();
        session.early_data().unwrap().write_all(b"early").unwrap();
        session.complete_io(&mut near).unwrap();
        assert!(!session.is_early_data_accepted());
        session.writer().write_all(b"again").unwrap();
        session.complete_io(&mut near).unwrap();
        serving.join().unwrap();
    });
}

#[test]
fn an_unknown_authority_fails_both_ends_for_good() {
    from_both(|| {
        let distrustful = client_builder()
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let pair = fresh_over(tcp_pair(), distrustful, server_config());
        let (client, server) = shake_hands(&pair);
        let (local, remote) = (pair.0.local_addr(), pair.0.remote_addr());
        assert_eq!(
            client.unwrap_err().to_string(),
            format!("handshake tcp {local}->{remote}: invalid peer certificate: UnknownIssuer")
        );
        assert_eq!(
            tls_error(server),
            Error::AlertReceived(AlertDescription::UnknownCA)
        );
        let refusal = Error::InvalidCertificate(CertificateError::UnknownIssuer);
        assert_eq!(tls_error(pair.0.handshake()), refusal);
        assert_eq!(tls_error(pair.0.write(b"secret")), refusal);
        assert_eq!(tls_error(pair.0.read(&mut [0])), refusal);
        assert!(pair.0.connection_state().is_none());
    });
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    watchdog(|| {
        let impostor = server_config_as(identity(&["other.test"]));
        let (client, _) = shake_hands(&fresh_over(tcp_pair(), client_config(), impostor));
        let refusal = tls_error(client).to_string();
        assert!(
            refusal.contains("not valid for name \"gonet.test\""),
            "{refusal}"
        );
    });
}

#[test]
fn a_client_without_a_certificate_hears_so_at_its_first_read() {
    watchdog(|| {
        let server = strict_server_config(identity(&[NAME]));
        let pair = fresh_over(tcp_pair(), client_config(), server);
        let (client, server) = shake_hands(&pair);
        client.unwrap();
        assert_eq!(tls_error(server), Error::NoCertificatesPresented);
        let alert = Error::AlertReceived(AlertDescription::CertificateRequired);
        assert_eq!(tls_error(pair.0.read(&mut [0])), alert);
    });
}

#[test]
fn a_peer_that_does_not_speak_tls_is_an_error() {
    watchdog(|| {
        let (client, server) = fresh();
        client.net_conn().write(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        assert!(matches!(
            tls_error(server.read(&mut [0])),
            Error::InvalidMessage(_)
        ));
    });
}

#[test]
fn a_client_of_another_protocol_gets_no_alert_and_can_be_answered_in_plain_text() {
    watchdog(|| {
        let fixed = ServerConfig::from(server_config());
        let chosen = ServerConfig::from_fn(|_| panic!("no hello came"));
        for (request, is_http) in [
            ("GET / HTTP/1.1\r\n", true),
            ("DELETE / HTTP/1.1\r\n", true),
            ("SSH-2.0-client\r\n", false),
        ] {
            for config in [&fixed, &chosen] {
                let (near, far) = tcp_pair();
                let server = tls::server(far, config.clone()).unwrap().into();
                near.write(&request.as_bytes()[..2]).unwrap();
                let shaking = blocked_on(&server, |server| server.handshake());
                near.write(&request.as_bytes()[2..]).unwrap();
                let error = shaking.join().unwrap().unwrap_err();
                let header = error.downcast_ref::<RecordHeaderError>().unwrap();
                assert_eq!(header.record_header(), &request.as_bytes()[..5]);
                assert_eq!(header.looks_like_http(), is_http);
                server.net_conn().write(b"plain").unwrap();
                server.close().unwrap();
                assert_eq!(std::io::read_to_string(near).unwrap(), "plain");
            }
        }
    });
}

#[test]
fn a_client_recognises_a_plain_http_server() {
    watchdog(|| {
        let (client, server) = fresh();
        server.net_conn().write(b"HTTP/1.1 400 \r\n").unwrap();
        let error = client.handshake().unwrap_err();
        assert!(
            error
                .downcast_ref()
                .is_some_and(RecordHeaderError::looks_like_http)
        );
    });
}

#[test]
fn a_server_name_may_have_brackets_a_zone_capitals_or_final_dots() {
    watchdog(|| {
        let names = [NAME, "a_b.test", "127.0.0.1", "fe80::1"];
        let config = Arc::new(server_config_as(identity(&names)));
        for (name, sent) in [
            ("[fe80::1]", None),
            ("fe80::1%eth0", None),
            ("[fe80::1%eth0]", None),
            ("[127.0.0.1]", None),
            ("::ffff:127.0.0.1", None),
            ("GONET.test", Some(NAME)),
            ("gonet.test..", Some(NAME)),
            ("a_b.test", Some("a_b.test")),
        ] {
            let (near, far) = tcp_pair();
            let client = tls::client(near, client_config(), name).unwrap();
            let server = tls::server(far, Arc::clone(&config)).unwrap();
            let (_client, server) = establish((client.into(), server.into()));
            assert_eq!(server.connection_state().unwrap().server_name(), sent);
        }
    });
}

#[test]
fn a_peer_that_hangs_up_in_the_handshake_is_an_unexpected_end() {
    watchdog(|| {
        let (client, server) = fresh();
        client.net_conn().close().unwrap();
        assert_eq!(
            server.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::UnexpectedEof
        );
    });
}

#[test]
fn a_handshake_message_without_end_is_cut_off() {
    watchdog(|| {
        let (client, server) = fresh();
        let flooding = spawn(move || {
            let raw = client.net_conn();
            // A ClientHello that claims 65,535 bytes, in records of one byte.
            raw.write(&[22, 3, 3, 0, 4, 1, 0, 255, 255]).unwrap();
            let _ = raw.write(&[22, 3, 3, 0, 1, 0].repeat(20_000));
            client
        });
        assert_eq!(
            server.handshake().unwrap_err().kind(),
            ErrorKind::InvalidData
        );
        server.close().unwrap();
        flooding.join().unwrap();
    });
}

#[test]
fn a_bad_server_name_is_refused_with_the_name() {
    for (name, text) in [
        ("", "missing TLS server name"),
        (
            "gonet.test:443",
            "address gonet.test:443: invalid TLS server name",
        ),
    ] {
        let error = tls::client(tcp_pair().0, client_config(), name).unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), error.kind()),
            (text, ErrorKind::InvalidInput)
        );
    }
}

#[test]
fn a_handshake_needs_under_half_of_the_default_stack() {
    watchdog(|| {
        let client = client_config_as(identity(&["client.test"]));
        let mutual = fresh_over(tcp_pair(), client, strict_server_config(identity(&[NAME])));
        let older = fresh_over(tcp_pair(), client_config_for(VERSIONS[1]), server_config());
        let calls = [mutual.0, mutual.1, older.0, older.1].map(|end| {
            let call = move || {
                end.write(b"hello").unwrap();
                expect(&end, b"hello");
                end
            };
            Builder::new().stack_size(128 << 10).go(call).unwrap()
        });
        let ends = calls.map(|call| call.join().unwrap());
        assert!(ends.iter().all(|end| end.connection_state().is_some()));
    });
}
