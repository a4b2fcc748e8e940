//! An authority, the certificates that it signs, and configurations that trust it.

use std::sync::{Arc, LazyLock};

use gonet::tls::rustls::crypto::{CryptoProvider, ring};
use gonet::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use gonet::tls::rustls::server::WebPkiClientVerifier;
use gonet::tls::rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, SupportedProtocolVersion,
    WantsVerifier, version,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

pub(crate) const NAME: &str = "gonet.test";
pub(crate) static VERSIONS: [&SupportedProtocolVersion; 2] = [&version::TLS13, &version::TLS12];

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub(crate) type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

pub(crate) fn identity(names: &[&str]) -> Identity {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(Vec::from_iter(names.iter().map(|&name| name.into())));
    let cert = params.unwrap().signed_by(&key, &AUTHORITY).unwrap();
    (vec![cert.into()], key.into())
}

pub(crate) fn roots() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).unwrap();
    roots.into()
}

#[allow(deprecated, reason = "these tests need no post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub(crate) fn client_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    let builder = ClientConfig::builder_with_provider(provider());
    builder.with_protocol_versions(&VERSIONS).unwrap()
}

fn server_builder() -> ConfigBuilder<ServerConfig, WantsVerifier> {
    let builder = ServerConfig::builder_with_provider(provider());
    builder.with_protocol_versions(&VERSIONS).unwrap()
}

pub(crate) fn client_config() -> ClientConfig {
    client_config_for(&version::TLS13)
}

pub(crate) fn client_config_for(version: &'static SupportedProtocolVersion) -> ClientConfig {
    ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots())
        .with_no_client_auth()
}

pub(crate) fn client_config_as((chain, key): Identity) -> ClientConfig {
    let builder = client_builder().with_root_certificates(roots());
    builder.with_client_auth_cert(chain, key).unwrap()
}

pub(crate) fn server_config() -> ServerConfig {
    server_config_as(identity(&[NAME, "127.0.0.1"]))
}

pub(crate) fn server_config_as((chain, key): Identity) -> ServerConfig {
    let builder = server_builder().with_no_client_auth();
    builder.with_single_cert(chain, key).unwrap()
}

/// A server that insists on a client's certificate.
pub(crate) fn strict_server_config((chain, key): Identity) -> ServerConfig {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(), provider())
        .build()
        .unwrap();
    let builder = server_builder().with_client_cert_verifier(verifier);
    builder.with_single_cert(chain, key).unwrap()
}
