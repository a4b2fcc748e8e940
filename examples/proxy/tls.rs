//! TLS towards clients and towards the upstream.

use std::error::Error;
use std::sync::Arc;

use gonet::net::{self, DynConn};
use gonet::tls;
use gonet::tls::rustls::crypto::{CryptoProvider, ring};
use gonet::tls::rustls::pki_types::pem::PemObject;
use gonet::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use gonet::tls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::options::Options;

/// A side with no config stays plain.
pub(crate) struct Sides {
    front: Option<Arc<ServerConfig>>,
    back: Option<Arc<ClientConfig>>,
}

impl Sides {
    pub(crate) fn load(options: &Options) -> Result<Self, Box<dyn Error>> {
        let front = match (&options.cert, &options.key) {
            (Some(cert), Some(key)) => Some(server_config(cert, key)?),
            (None, None) => None,
            _ => return Err("--cert and --key go together".into()),
        };
        let back = options.upstream_ca.as_deref().map(client_config);
        let back = back.transpose()?;
        Ok(Self { front, back })
    }

    /// The handshake is done here, so that a client that fails it costs the upstream nothing.
    pub(crate) fn secure_client(&self, c: DynConn) -> net::Result<DynConn> {
        let Some(config) = &self.front else {
            return Ok(c);
        };
        let c = tls::server(c, Arc::clone(config))?;
        c.handshake()?;
        Ok(c.into())
    }

    pub(crate) fn secure_upstream(&self, c: DynConn, address: &str) -> net::Result<DynConn> {
        let Some(config) = &self.back else {
            return Ok(c);
        };
        let (host, _port) = net::split_host_port(address)?;
        let c = tls::client(c, Arc::clone(config), host)?;
        c.handshake()?;
        Ok(c.into())
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn server_config(cert: &str, key: &str) -> Result<Arc<ServerConfig>, Box<dyn Error>> {
    let chain = certificates(cert)?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{key}: {error}"))?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(config.into())
}

fn client_config(ca: &str) -> Result<Arc<ClientConfig>, Box<dyn Error>> {
    let mut roots = RootCertStore::empty();
    for cert in certificates(ca)? {
        roots.add(cert).map_err(|error| format!("{ca}: {error}"))?;
    }
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(config.into())
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certs) if certs.is_empty() => Err(format!("{path}: no PEM certificate in it")),
        loaded => loaded.map_err(|error| format!("{path}: {error}")),
    }
}
