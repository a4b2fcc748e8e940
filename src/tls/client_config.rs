//! `ClientConfig`: which servers a client trusts, and what it offers them.

use std::path::Path;
use std::sync::Arc;

use super::pem::{certificates, in_file, read_file};
use super::trust::Trust;
use super::{invalid_config, provider};
use crate::net::Result;

/// What a TLS client trusts and offers. Needs the `tls` feature.
///
/// Pass it to [`dial`](super::dial), [`Dialer::new`](super::Dialer::new) or
/// [`client`](super::client). Clones are cheap, and share the sessions that can be resumed. For any
/// other setting, such as a client certificate, build a [`rustls::ClientConfig`] and convert it.
///
/// ```
/// use gonet::net::Result;
/// use gonet::tls::{self, ClientConfig, TlsConn};
///
/// fn dial_public(address: &str) -> Result<TlsConn> {
///     tls::dial("tcp", address, ClientConfig::system()?.with_alpn(["h2", "http/1.1"]))
/// }
///
/// fn dial_private(address: &str) -> Result<TlsConn> {
///     tls::dial("tcp", address, ClientConfig::trusting_pem_file("ca.pem")?)
/// }
/// ```
///
/// # What is checked
///
/// The server's certificate must be one of the trusted ones, or have a chain to a trusted
/// authority. It must be valid for the server's name, for server authentication, and at the present
/// time, and the authority must not have expired either. As in Go, revocation is not checked.
#[doc(alias = "Config")]
#[derive(Clone, Debug)]
pub struct ClientConfig(Arc<rustls::ClientConfig>);

impl ClientConfig {
    /// Trusts the system's root certificates, as Go's empty `tls.Config` does.
    ///
    /// `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's locations. The roots are read once,
    /// on the [`blocking`](crate::blocking) pool, and later calls share them.
    ///
    /// # Errors
    ///
    /// No root could be loaded. The next call tries again.
    #[doc(alias("SystemCertPool", "default", "native_roots"))]
    pub fn system() -> Result<Self> {
        Self::with_trust(Trust::system()?)
    }

    /// Trusts the certificates in `pem`, and no others.
    ///
    /// Each can be an authority's, or a server's own. A server's own need not be self-signed, and
    /// may be marked `CA:TRUE`, as one from `openssl req -x509` is.
    ///
    /// # Errors
    ///
    /// `pem` has no certificate, or has a malformed one.
    #[doc(alias("RootCAs", "AppendCertsFromPEM"))]
    pub fn trusting_pem(pem: impl AsRef<[u8]>) -> Result<Self> {
        Self::with_trust(Trust::only(certificates(pem.as_ref())?)?)
    }

    /// Like [`trusting_pem`](Self::trusting_pem), with a file that is read on the
    /// [`blocking`](crate::blocking) pool.
    ///
    /// # Errors
    ///
    /// The file cannot be read, has no certificate, or has a malformed one. The error names it.
    pub fn trusting_pem_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::trusting_pem(read_file(path)?).map_err(in_file(path))
    }

    /// Offers these application protocols, the preferred one first, in place of any set before.
    #[doc(alias("NextProtos", "alpn_protocols"))]
    #[must_use]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Arc::make_mut(&mut self.0).alpn_protocols = protocols.into_iter().map(Into::into).collect();
        self
    }

    /// The application protocols that it offers. At first there are none.
    pub fn alpn(&self) -> &[Vec<u8>] {
        &self.0.alpn_protocols
    }

    fn with_trust(trust: Arc<Trust>) -> Result<Self> {
        let config = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid_config)?
            .dangerous()
            .with_custom_certificate_verifier(trust)
            .with_no_client_auth();
        Ok(config.into())
    }
}

impl From<rustls::ClientConfig> for ClientConfig {
    fn from(config: rustls::ClientConfig) -> Self {
        Self(config.into())
    }
}

impl From<Arc<rustls::ClientConfig>> for ClientConfig {
    fn from(config: Arc<rustls::ClientConfig>) -> Self {
        Self(config)
    }
}

impl From<ClientConfig> for Arc<rustls::ClientConfig> {
    fn from(config: ClientConfig) -> Self {
        config.0
    }
}
