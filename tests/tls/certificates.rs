//! Which certificates and keys are loaded, and which are trusted.

use std::io::ErrorKind;
use std::path::Path;
use std::{env, fs};

use gonet::net;
use gonet::tls::rustls::{self, CertificateError};
use gonet::tls::{ClientAuth, ClientConfig, ServerConfig, Version};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, date_time_ymd,
};

use crate::common::{Child, from_both, tcp_pair, watchdog};
use crate::pairs::{converse, fresh_over, shake_hands, tls_error};
use crate::pki::{NAME, server_config};

pub(crate) type Change = fn(&mut CertificateParams);

pub(crate) const AS_CA: Change = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
pub(crate) const EXPIRED: Change = |params| params.not_after = date_time_ymd(2001, 1, 1);
pub(crate) const FOR_CLIENTS: Change =
    |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];

pub(crate) fn self_signed(changes: &[Change]) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([NAME.into()]).unwrap();
    changes.iter().for_each(|change| change(&mut params));
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

pub(crate) fn presenting(own: &CertifiedIssuer<'_, KeyPair>) -> ServerConfig {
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
    let child = Child::new().env("SSL_CERT_DIR", folder.path().to_str().unwrap());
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
fn ssl_cert_file_replaces_the_bundle_and_not_the_folders() {
    for file in ["/no/such/file", "/dev/null", ""] {
        let folder = tempfile::tempdir().unwrap();
        let folders = format!("/no/such/folder:{}", folder.path().display());
        let child = Child::new().env("SSL_CERT_FILE", file);
        child.env("SSL_CERT_DIR", &folders).run(|| {
            let (folders, own) = (env::var("SSL_CERT_DIR").unwrap(), self_signed(&[]));
            let folder = Path::new(folders.split_once(':').unwrap().1);
            fs::write(folder.join("any name"), own.pem()).unwrap();
            let client = ClientConfig::system().unwrap();
            converse(&fresh_over(tcp_pair(), client, presenting(&own)));
        });
    }
}

#[test]
fn a_root_limits_the_length_of_its_chains() {
    let limits: [(Change, bool); 2] = [
        (
            |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)),
            false,
        ),
        (
            |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(1)),
            true,
        ),
    ];
    watchdog(move || {
        for (limit, allows_intermediate) in limits {
            let root = self_signed(&[limit]);
            verdict(&root.pem(), issued_by(&root).1).unwrap();

            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, "middle");
            AS_CA(&mut params);
            let middle = CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &root);
            let (middle, key) = (middle.unwrap(), KeyPair::generate().unwrap());
            let leaf = CertificateParams::new([NAME.into()]).unwrap();
            let chain = leaf.signed_by(&key, &middle).unwrap().pem() + &middle.pem();
            let server = ServerConfig::from_pem(chain, key.serialize_pem()).unwrap();
            let result = verdict(&root.pem(), server);
            if allows_intermediate {
                result.unwrap();
            } else {
                assert!(tls_error(result).to_string().contains("pathlen"));
            }
        }
    });
}

/// How a client that trusts a root judges a chain through an authority with `change`.
fn verdict_through(change: Change) -> net::Result<()> {
    let root = self_signed(&[AS_CA]);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "middle");
    AS_CA(&mut params);
    change(&mut params);
    let middle = CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &root);
    let (middle, key) = (middle.unwrap(), KeyPair::generate().unwrap());
    let leaf = CertificateParams::new([NAME.into()]).unwrap();
    let chain = leaf.signed_by(&key, &middle).unwrap().pem() + &middle.pem();
    let server = ServerConfig::from_pem(chain, key.serialize_pem()).unwrap();
    verdict(&root.pem(), server)
}

#[test]
fn an_intermediate_must_be_allowed_to_sign_certificates() {
    watchdog(|| {
        verdict_through(|it| it.key_usages = vec![KeyUsagePurpose::KeyCertSign]).unwrap();
        let result = verdict_through(|it| it.key_usages = vec![KeyUsagePurpose::CrlSign]);
        let refusal = tls_error(result).to_string();
        assert!(refusal.contains("keyCertSign"), "{refusal}");
    });
}

#[test]
fn a_certificate_for_any_purpose_may_be_in_a_chain() {
    watchdog(|| {
        verdict_through(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any]).unwrap();
        let refusal = tls_error(verdict_through(FOR_CLIENTS));
        assert_eq!(refusal, CertificateError::InvalidPurpose.into());
    });
}

#[test]
fn a_bundle_may_have_long_serials_and_byte_order_marks() {
    watchdog(|| {
        let long_serial: Change = |params| params.serial_number = Some(vec![0x7f; 32].into());
        let roots = [self_signed(&[AS_CA]), self_signed(&[AS_CA, long_serial])];
        let bundle = format!("\u{feff}{}\u{feff}{}", roots[0].pem(), roots[1].pem());
        for root in &roots {
            verdict(&bundle, issued_by(root).1).unwrap();
            let both = format!("\u{feff}{}{}", root.key().serialize_pem(), root.pem());
            verdict(&bundle, ServerConfig::from_pem(&both, &both).unwrap()).unwrap();
        }
    });
}

/// Blocks that Go skips, to go on with the next.
const BAD_BLOCKS: [&str; 7] = [
    "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    "-----BEGIN CERTIFICATE-----\n!!!!\n-----END CERTIFICATE-----\n",
    "-----BEGIN CERTIFICATE-----\nMIIB\n",
    "-----BEGIN CERTIFICATE-----\nMIIB\n-----END X509 CRL-----\n",
    "-----BEGIN CERTIFICATE--\nMIIB\n-----END CERTIFICATE-----\n",
    "-----BEGIN PRIVATE KEY-----\nMIIB\n",
    include_str!("pem/encrypted.pem"),
];

#[test]
fn a_bad_block_is_skipped_unless_nothing_else_is_there() {
    watchdog(|| {
        let (own, root) = (self_signed(&[]), self_signed(&[AS_CA]));
        for bad in BAD_BLOCKS {
            let bundle = format!("{bad}{}{bad}{}{bad}", own.pem(), root.pem());
            verdict(&bundle, issued_by(&root).1).unwrap();

            let both = format!("{}{bad}{}", own.pem(), own.key().serialize_pem());
            let client = ClientConfig::trusting_pem(&bundle).unwrap();
            let client = client.with_certificate_pem(&both, &both).unwrap();
            let server = ServerConfig::from_pem(&both, &both).unwrap();
            let server = server.with_client_authorities_pem(&bundle, ClientAuth::Required);
            converse(&fresh_over(tcp_pair(), client, server.unwrap()));

            let error = ClientConfig::trusting_pem(bad).unwrap_err().to_string();
            let cause = if bad.contains("KEY") {
                "no PEM certificate"
            } else {
                "malformed"
            };
            assert!(error.contains(cause), "{error}");
        }
        let disabled = root.pem().replace("-----BEGIN", "# -----BEGIN");
        tls_error(verdict(&(own.pem() + &disabled), issued_by(&root).1));
    });
}

#[test]
fn a_bad_block_hides_none_of_the_systems_roots() {
    let folder = tempfile::tempdir().unwrap();
    let child = Child::new().env("SSL_CERT_DIR", folder.path().to_str().unwrap());
    let bundle = folder.path().join("more/bundle.pem");
    child
        .env("SSL_CERT_FILE", bundle.to_str().unwrap())
        .run(|| {
            let (folder, bundle) = (env::var("SSL_CERT_DIR"), env::var("SSL_CERT_FILE"));
            let folder = Path::new(folder.as_ref().unwrap());
            fs::create_dir(folder.join("more")).unwrap();
            let mut roots = Vec::new();
            for path in [folder.join("roots.pem"), bundle.unwrap().into()] {
                let mut text = String::new();
                for bad in BAD_BLOCKS {
                    let root = self_signed(&[AS_CA]);
                    text.extend([bad, &root.pem()]);
                    roots.push(root);
                }
                fs::write(path, text).unwrap();
            }
            for root in &roots {
                let client = ClientConfig::system().unwrap();
                converse(&fresh_over(tcp_pair(), client, presenting(root)));
            }
        });
}

#[test]
fn a_root_may_have_the_rare_values_that_go_allows() {
    let oddities: [&[Change]; 4] = [
        // CA:TRUE, pathlen:1000
        &[|it| {
            let constraints = vec![0x30, 7, 1, 1, 0xff, 2, 2, 0x03, 0xe8];
            let extension = CustomExtension::from_oid_content(&[2, 5, 29, 19], constraints);
            it.custom_extensions.push(extension);
        }],
        &[AS_CA, |it| it.not_before = date_time_ymd(1, 1, 1)],
        &[AS_CA, |it| it.not_before = date_time_ymd(1960, 1, 1)],
        &[AS_CA, |it| {
            let long_id = vec![1; 60];
            let extension = CustomExtension::from_oid_content(&long_id, vec![5, 0]);
            it.custom_extensions.push(extension);
            it.extended_key_usages = vec![
                ExtendedKeyUsagePurpose::Other(long_id),
                ExtendedKeyUsagePurpose::ServerAuth,
            ];
        }],
    ];
    watchdog(move || {
        for changes in oddities {
            let root = self_signed(changes);
            verdict(&root.pem(), issued_by(&root).1).unwrap();
        }
        let ancient = self_signed(&[|it| it.not_after = date_time_ymd(1960, 1, 1)]);
        let refusal = tls_error(verdict(&ancient.pem(), presenting(&ancient))).to_string();
        assert!(refusal.contains("expired"), "{refusal}");
    });
}

#[test]
fn keys_and_signatures_of_other_tools_are_accepted() {
    watchdog(|| {
        let keytool = include_str!("pem/keytool.pem");
        verdict(keytool, ServerConfig::from_pem(keytool, keytool).unwrap()).unwrap();
        let leaf = include_str!("pem/p521-leaf.pem");
        let server = ServerConfig::from_pem(leaf, leaf).unwrap();
        verdict(include_str!("pem/p521-sha512-root.pem"), server).unwrap();
    });
}

#[test]
fn a_version_1_certificate_is_served_and_a_client_says_why_it_is_refused() {
    watchdog(|| {
        let own = include_str!("pem/version-1.pem");
        let server = ServerConfig::from_pem(own, own).unwrap();
        let refusal = tls_error(verdict(own, server.clone())).to_string();
        assert!(refusal.contains("version 1: issue it again"), "{refusal}");
        let client = ClientConfig::dangerous_skip_verification();
        let client = client.with_min_version(Version::Tls13).unwrap();
        converse(&fresh_over(tcp_pair(), client, server));
    });
}

#[test]
fn a_key_that_cannot_be_used_is_refused_with_what_can() {
    let own = self_signed(&[]).pem();
    for (key, advice) in [
        (include_str!("pem/rsa-1024.pem"), "RSA of 2048 to 8192 bits"),
        (include_str!("pem/encrypted.pem"), "openssl pkey"),
    ] {
        let error = ServerConfig::from_pem(&own, key).unwrap_err();
        assert!(error.to_string().contains(advice), "{error}");
    }
}
