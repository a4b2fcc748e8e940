//! The key exchange, versions, client certificates and resumption of gonet's own configurations.

use std::sync::Arc;

use gonet::net;
use gonet::tls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use gonet::tls::rustls::{self, ClientConnection, HandshakeKind, NamedGroup, RootCertStore};
use gonet::tls::{self, ClientAuth, ClientConfig, ServerConfig, Version};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};

use crate::certificates::{AS_CA, Change, EXPIRED, FOR_CLIENTS, presenting, self_signed};
use crate::common::{Child, spawn, tcp_pair, watchdog};
use crate::pairs::{converse, fresh_over, shake_hands, tls_error};
use crate::pki::{NAME, client_config_for, roots};

/// A client with `provider`, after its handshake with a server of gonet's.
fn visit_with(provider: CryptoProvider) -> ClientConnection {
    let own = self_signed(&[]);
    let mut roots = RootCertStore::empty();
    roots.add(own.der().clone()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (mut near, far) = tcp_pair();
    let server = tls::server(far, presenting(&own)).unwrap();
    let serving = spawn(move || server.handshake());
    let mut client = ClientConnection::new(config.into(), NAME.try_into().unwrap()).unwrap();
    client.complete_io(&mut near).unwrap();
    serving.join().unwrap().unwrap();
    client
}

#[test]
fn a_server_takes_the_first_key_share_of_go_of_openssl_and_of_a_client_with_one_curve() {
    use aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};

    watchdog(|| {
        for groups in [
            &[X25519MLKEM768, X25519, SECP256R1, SECP384R1][..],
            &[X25519, SECP256R1, SECP384R1],
            &[SECP256R1, SECP384R1],
            &[SECP384R1],
        ] {
            let client = visit_with(CryptoProvider {
                kx_groups: groups.to_vec(),
                ..aws_lc_rs::default_provider()
            });
            let chosen = client.negotiated_key_exchange_group().unwrap();
            assert_eq!(chosen.name(), groups[0].name());
            assert_eq!(client.handshake_kind(), Some(HandshakeKind::Full));
        }
    });
}

#[test]
fn a_server_prefers_aes_128_unless_the_client_prefers_chacha() {
    use aws_lc_rs::cipher_suite::{
        TLS13_AES_128_GCM_SHA256 as AES_128, TLS13_AES_256_GCM_SHA384 as AES_256,
        TLS13_CHACHA20_POLY1305_SHA256 as CHACHA,
    };

    watchdog(|| {
        for (offered, chosen) in [
            ([AES_256, CHACHA, AES_128], AES_128),
            ([CHACHA, AES_128, AES_256], CHACHA),
        ] {
            let client = visit_with(CryptoProvider {
                cipher_suites: offered.to_vec(),
                ..aws_lc_rs::default_provider()
            });
            assert_eq!(client.negotiated_cipher_suite(), Some(chosen));
        }
    });
}

/// These tests have both of rustls's providers compiled in.
#[test]
#[expect(deprecated, reason = "other crates still call this builder")]
fn rustls_has_a_default_provider_once_there_is_a_configuration() {
    Child::new().run(|| {
        let _config = ClientConfig::dangerous_skip_verification();
        let own = rustls::ClientConfig::builder().with_root_certificates(roots());
        let group = own.with_no_client_auth().crypto_provider().kx_groups[0];
        assert_eq!(group.name(), NamedGroup::X25519MLKEM768);
    });
}

#[test]
fn a_default_provider_that_the_program_has_installed_stays() {
    Child::new().run(|| {
        let mut own = aws_lc_rs::default_provider();
        own.kx_groups = vec![aws_lc_rs::kx_group::SECP256R1];
        own.install_default().unwrap();
        let client = visit_with(aws_lc_rs::default_provider());
        let chosen = client.negotiated_key_exchange_group().unwrap();
        assert_eq!(chosen.name(), NamedGroup::X25519MLKEM768);
        assert_eq!(CryptoProvider::get_default().unwrap().kx_groups.len(), 1);
    });
}

#[test]
fn skipping_verification_accepts_any_certificate_in_either_version() {
    watchdog(|| {
        let own = self_signed(&[EXPIRED, |params| params.subject_alt_names.clear()]);
        for server in [presenting(&own), tls12_server().1] {
            let client = ClientConfig::dangerous_skip_verification();
            converse(&fresh_over(tcp_pair(), client, server));
        }
    });
}

/// A server that speaks only TLS 1.2, and its certificate.
fn tls12_server() -> (String, ServerConfig) {
    let own = self_signed(&[]);
    let key = own.key().serialize_der().try_into().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&rustls::version::TLS12])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.der().clone()], key);
    (own.pem(), config.unwrap().into())
}

#[test]
fn a_peer_that_signs_with_another_key_is_refused_in_either_version() {
    watchdog(|| {
        for version in rustls::ALL_VERSIONS {
            let (own, provider) = (self_signed(&[]), aws_lc_rs::default_provider());
            let other = KeyPair::generate().unwrap().into();
            let other = provider.key_provider.load_private_key(other).unwrap();
            let identity = rustls::sign::CertifiedKey::new(vec![own.der().clone()], other);
            let server = rustls::ServerConfig::builder_with_provider(provider.into())
                .with_protocol_versions(&[version])
                .unwrap()
                .with_no_client_auth()
                .with_cert_resolver(Arc::new(rustls::sign::SingleCertAndKey::from(identity)));
            let client = ClientConfig::trusting_pem(own.pem()).unwrap();
            let refusal = tls_error(shake_hands(&fresh_over(tcp_pair(), client, server)).0);
            assert_eq!(refusal, rustls::CertificateError::BadSignature.into());
        }
    });
}

#[test]
fn either_end_can_refuse_tls_12() {
    watchdog(|| {
        let (pem, server) = tls12_server();
        let client = ClientConfig::trusting_pem(pem).unwrap().with_alpn(["a"]);
        converse(&fresh_over(tcp_pair(), client.clone(), server.clone()));
        let client = client.with_min_version(Version::Tls13).unwrap();
        assert_eq!(client.alpn(), [b"a"]);
        tls_error(shake_hands(&fresh_over(tcp_pair(), client, server)).0);

        let server = presenting(&self_signed(&[])).with_alpn(["a"]);
        let server = server.with_min_version(Version::Tls13).unwrap();
        assert_eq!(server.alpn(), [b"a"]);
        let client = client_config_for(&rustls::version::TLS12);
        let refusal = tls_error(shake_hands(&fresh_over(tcp_pair(), client, server)).1);
        assert!(matches!(refusal, rustls::Error::PeerIncompatible(_)));
    });
}

#[test]
fn a_setting_that_cannot_apply_is_an_error() {
    let client = ClientConfig::from(client_config_for(&rustls::version::TLS12));
    client.with_min_version(Version::Tls13).unwrap_err();
    let chosen = ServerConfig::from_fn(|_| Ok(tls12_server().1));
    for server in [tls12_server().1, chosen] {
        let strict =
            server.with_client_authorities_pem(self_signed(&[]).pem(), ClientAuth::Required);
        strict.unwrap_err();
    }
}

#[test]
fn a_server_verifies_its_clients() {
    let for_servers: Change =
        |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    watchdog(move || {
        let (own, authority) = (self_signed(&[]), self_signed(&[AS_CA]));
        let (pinned, stranger) = (self_signed(&[AS_CA]), self_signed(&[]));
        let issue = |change: Change| {
            let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
            params.distinguished_name.push(DnType::CommonName, "client");
            change(&mut params);
            Some(params.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem())
        };
        // How many certificates the server has seen.
        let visit = |auth, identity: Option<String>| -> net::Result<usize> {
            let trusted = authority.pem() + &pinned.pem();
            let server = presenting(&own).with_client_authorities_pem(trusted, auth)?;
            let mut client = ClientConfig::trusting_pem(own.pem())?;
            if let Some(both) = identity {
                client = client.with_certificate_pem(&both, &both)?;
            }
            let pair = fresh_over(tcp_pair(), client.with_min_version(Version::Tls13)?, server);
            shake_hands(&pair).1?;
            Ok(pair.1.connection_state().unwrap().peer_certificates().len())
        };
        for auth in [ClientAuth::Required, ClientAuth::Optional] {
            assert_eq!(visit(auth, issue(FOR_CLIENTS)).unwrap(), 1);
            let both = pinned.pem() + &pinned.key().serialize_pem();
            assert_eq!(visit(auth, Some(both)).unwrap(), 1);
            let unknown = Some(stranger.pem() + &stranger.key().serialize_pem());
            for identity in [issue(EXPIRED), issue(for_servers), unknown] {
                let refusal = tls_error(visit(auth, identity));
                assert!(matches!(refusal, rustls::Error::InvalidCertificate(_)));
            }
        }
        assert_eq!(visit(ClientAuth::Optional, None).unwrap(), 0);
        let refusal = tls_error(visit(ClientAuth::Required, None));
        assert_eq!(refusal, rustls::Error::NoCertificatesPresented);
    });
}

#[test]
fn a_session_is_resumed_unless_the_server_verifies_clients() {
    watchdog(|| {
        let own = self_signed(&[]);
        let (open, client) = (
            presenting(&own),
            ClientConfig::trusting_pem(own.pem()).unwrap(),
        );
        let strict = open
            .clone()
            .with_client_authorities_pem(own.pem(), ClientAuth::Optional);
        let strict = strict.unwrap();
        for (server, resumes) in [
            (&open, false),
            (&open, true),
            (&strict, false),
            (&strict, false),
        ] {
            let pair = fresh_over(tcp_pair(), client.clone(), server.clone());
            converse(&pair);
            assert_eq!(pair.1.connection_state().unwrap().did_resume(), resumes);
        }
    });
}
