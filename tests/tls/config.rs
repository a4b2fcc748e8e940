//! `ClientConfig` and `ServerConfig`.

use std::io::ErrorKind;
use std::sync::Arc;
use std::{env, fs};

use gonet::context::Context;
use gonet::net::{self, Error};
use gonet::sync::Chan;
use gonet::tls::rustls::{self, AlertDescription, CertificateError};
use gonet::tls::{self, ClientConfig, ServerConfig};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};

use crate::common::{Child, from_both, tcp_pair, watchdog};
use crate::pairs::{blocked_on, converse, establish, fresh_over, shake_hands, tls_error};
use crate::pki::{NAME, VERSIONS, client_config, client_config_for, server_config};

type Change = fn(&mut CertificateParams);

const AS_CA: Change = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
const EXPIRED: Change = |params| params.not_after = date_time_ymd(2001, 1, 1);
const FOR_CLIENTS: Change =
    |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];

fn self_signed(changes: &[Change]) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([NAME.into()]).unwrap();
    changes.iter().for_each(|change| change(&mut params));
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn presenting(own: &CertifiedIssuer<'_, KeyPair>) -> ServerConfig {
    ServerConfig::from_pem(own.pem(), own.key().serialize_pem()).unwrap()
}

/// A certificate that `issuer` signed, and a server that presents it.
fn issued_by(issuer: &CertifiedIssuer<'_, KeyPair>) -> (String, ServerConfig) {
    let mut params = CertificateParams::new([NAME.into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, "leaf");
    let key = KeyPair::generate().unwrap();
    let pem = params.signed_by(&key, issuer).unwrap().pem();
    let server = ServerConfig::from_pem(&pem, key.serialize_pem()).unwrap();
    (pem, server)
}

/// How a client that trusts `pem` judges `server`.
fn verdict(pem: &str, server: ServerConfig) -> net::Result<()> {
    let client = ClientConfig::trusting_pem(pem).unwrap();
    shake_hands(&fresh_over(tcp_pair(), client, server)).0
}

#[test]
fn a_servers_own_certificate_can_be_trusted_whoever_signed_it() {
    watchdog(|| {
        for own in [self_signed(&[]), self_signed(&[AS_CA])] {
            verdict(&own.pem(), presenting(&own)).unwrap();
        }
        let authority = self_signed(&[AS_CA]);
        let (leaf, server) = issued_by(&authority);
        verdict(&leaf, server.clone()).unwrap();
        verdict(&(self_signed(&[]).pem() + &authority.pem()), server).unwrap();
    });
}

#[test]
fn a_trusted_certificate_is_still_checked_for_its_name_its_dates_and_its_purpose() {
    let faults: [(Change, &str); 4] = [
        (EXPIRED, "expired"),
        (
            |params| params.not_before = date_time_ymd(4000, 1, 1),
            "not valid yet",
        ),
        (|params| params.subject_alt_names.clear(), "not valid for"),
        (FOR_CLIENTS, "InvalidPurpose"),
    ];
    watchdog(move || {
        for (fault, text) in faults {
            for own in [self_signed(&[fault]), self_signed(&[fault, AS_CA])] {
                let refusal = tls_error(verdict(&own.pem(), presenting(&own))).to_string();
                assert!(refusal.contains(text), "{refusal}");
            }
        }
    });
}

#[test]
fn another_certificate_with_the_same_names_is_refused() {
    watchdog(|| {
        for changes in [&[][..], &[AS_CA]] {
            let (trusted, other) = (self_signed(changes), self_signed(changes));
            let refusal = tls_error(verdict(&trusted.pem(), presenting(&other)));
            assert!(matches!(refusal, rustls::Error::InvalidCertificate(_)));
        }
    });
}

#[test]
fn only_a_valid_authority_can_vouch_for_another_certificate() {
    let cannot_sign: Change = |params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    watchdog(move || {
        for changes in [
            &[][..],
            &[AS_CA, EXPIRED],
            &[AS_CA, FOR_CLIENTS],
            &[AS_CA, cannot_sign],
        ] {
            let issuer = self_signed(changes);
            let refusal = tls_error(verdict(&issuer.pem(), issued_by(&issuer).1));
            assert_eq!(refusal, CertificateError::UnknownIssuer.into());
        }
    });
}

#[test]
fn pem_files_are_loaded_and_a_bad_one_is_named() {
    from_both(|| {
        let (folder, own) = (tempfile::tempdir().unwrap(), self_signed(&[AS_CA]));
        let at = |name| folder.path().join(name);
        let garbled = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for (name, text) in [
            ("cert", own.pem()),
            ("key", own.key().serialize_pem()),
            ("both", own.key().serialize_pem() + &own.pem()),
            ("other key", self_signed(&[]).key().serialize_pem()),
            ("garbled", garbled.into()),
        ] {
            fs::write(at(name), text).unwrap();
        }
        for (chain, key) in [("cert", "key"), ("both", "both")] {
            let server = ServerConfig::from_pem_files(at(chain), at(key)).unwrap();
            let client = ClientConfig::trusting_pem_file(at(chain)).unwrap();
            converse(&fresh_over(tcp_pair(), client, server));
        }
        let server = |chain, key| ServerConfig::from_pem_files(at(chain), at(key)).unwrap_err();
        let client = |name| ClientConfig::trusting_pem_file(at(name)).unwrap_err();
        assert_eq!(client("missing").kind(), ErrorKind::NotFound);
        for (error, text) in [
            (server("cert", "missing"), "/missing: no such file"),
            (server("key", "cert"), "/key: no PEM certificate"),
            (server("cert", "cert"), "/cert: no unencrypted PEM private"),
            (server("cert", "other key"), "/other key: the private key"),
            (server("garbled", "key"), "/garbled: "),
            (client("key"), "/key: no PEM certificate"),
            (client("garbled"), "/garbled: certificate 1 is malformed"),
        ] {
            assert!(error.to_string().contains(text), "{error}");
        }
    });
}

#[test]
fn the_system_roots_are_read_until_that_succeeds_and_are_then_kept() {
    let folder = tempfile::tempdir().unwrap();
    let child = Child::new().env("SSL_CERT_DIR", "");
    let child = child.env(
        "SSL_CERT_FILE",
        folder.path().join("roots.pem").to_str().unwrap(),
    );
    child.run(|| {
        let (path, authority) = (env::var("SSL_CERT_FILE").unwrap(), self_signed(&[AS_CA]));
        let error = ClientConfig::system().unwrap_err();
        assert!(error.to_string().contains(&path), "{error}");

        fs::write(&path, authority.pem()).unwrap();
        let client = || ClientConfig::system().unwrap();
        converse(&fresh_over(tcp_pair(), client(), issued_by(&authority).1));
        fs::remove_file(&path).unwrap();
        converse(&fresh_over(tcp_pair(), client(), presenting(&authority)));
        tls_error(shake_hands(&fresh_over(tcp_pair(), client(), server_config())).0);
    });
}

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
