//! `ServerConfig`: a server's certificate and protocols, fixed or chosen for each client.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustls::InconsistentKeys;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::pem::{certificates, in_file, private_key, read_file};
use super::{invalid_config, provider};
use crate::net::{Addr, DynConn, Result};

/// What a TLS server presents and accepts. Needs the `tls` feature.
///
/// Pass it to [`listen`](super::listen), [`new_listener`](super::new_listener) or
/// [`server`](super::server). Clones are cheap, and share the sessions that can be resumed. For any
/// other setting, such as client certificates, build a [`rustls::ServerConfig`] and convert it.
///
/// ```
/// use gonet::net::{DynListener, Result};
/// use gonet::tls::{self, ServerConfig};
///
/// fn listen(address: &str) -> Result<DynListener> {
///     tls::listen("tcp", address, ServerConfig::from_pem_files("cert.pem", "key.pem")?)
/// }
/// ```
#[doc(alias = "Config")]
#[derive(Clone)]
pub struct ServerConfig(Source);

type Choose = dyn Fn(&ClientHello<'_>) -> Result<ServerConfig> + Send + Sync;

#[derive(Clone)]
enum Source {
    Fixed(Arc<rustls::ServerConfig>),
    Chosen {
        choose: Arc<Choose>,
        alpn: Arc<[Vec<u8>]>,
    },
}

impl ServerConfig {
    /// Presents the certificates in `chain`, the server's own first, and signs with `key`.
    ///
    /// Other PEM blocks are skipped, so one text can serve as both arguments.
    ///
    /// # Errors
    ///
    /// There is no certificate or no unencrypted key, one is malformed, or they do not match.
    #[doc(alias = "X509KeyPair")]
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self> {
        Self::presenting(certificates(chain.as_ref())?, private_key(key.as_ref())?)
    }

    /// Like [`from_pem`](Self::from_pem), with files that are read on the
    /// [`blocking`](crate::blocking) pool.
    ///
    /// # Errors
    ///
    /// A file cannot be read, or [`from_pem`](Self::from_pem) fails. The error names the file.
    #[doc(alias = "LoadX509KeyPair")]
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let (chain_path, key_path) = (chain.as_ref(), key.as_ref());
        let chain = certificates(&read_file(chain_path)?).map_err(in_file(chain_path))?;
        let key = private_key(&read_file(key_path)?).map_err(in_file(key_path))?;
        Self::presenting(chain, key).map_err(|error| match error.downcast_ref::<rustls::Error>() {
            Some(rustls::Error::InvalidCertificate(_)) => in_file(chain_path)(error),
            _ => in_file(key_path)(error),
        })
    }

    /// Calls `choose` with each client's hello, and goes on with the configuration that it returns.
    ///
    /// It runs within the handshake, and may block. If it fails, the client gets an alert and the
    /// handshake fails with that error. If the handshake's deadline or context interrupts it, it is
    /// called again when the handshake resumes. Return clones of configurations that you keep, since
    /// a new one can resume no session.
    ///
    /// ```
    /// use gonet::net::Error;
    /// use gonet::tls::ServerConfig;
    /// use std::collections::HashMap;
    ///
    /// fn by_name(sites: HashMap<String, ServerConfig>) -> ServerConfig {
    ///     ServerConfig::from_fn(move |hello| {
    ///         let site = hello.server_name().and_then(|name| sites.get(name));
    ///         site.cloned().ok_or_else(|| Error::other("unknown server name"))
    ///     })
    /// }
    /// ```
    #[doc(alias("GetConfigForClient", "GetCertificate", "SNI"))]
    pub fn from_fn(
        choose: impl Fn(&ClientHello<'_>) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        Self(Source::Chosen {
            choose: Arc::new(choose),
            alpn: Arc::default(),
        })
    }

    /// Accepts these application protocols, the preferred one first, in place of any set before.
    ///
    /// After [`from_fn`](Self::from_fn), they apply to a chosen configuration that has none.
    #[doc(alias("NextProtos", "alpn_protocols"))]
    #[must_use]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let protocols = protocols.into_iter().map(Into::into);
        match &mut self.0 {
            Source::Fixed(config) => Arc::make_mut(config).alpn_protocols = protocols.collect(),
            Source::Chosen { alpn, .. } => *alpn = protocols.collect(),
        }
        self
    }

    /// The application protocols that it accepts. At first there are none.
    pub fn alpn(&self) -> &[Vec<u8>] {
        match &self.0 {
            Source::Fixed(config) => &config.alpn_protocols,
            Source::Chosen { alpn, .. } => alpn,
        }
    }

    fn presenting(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self> {
        let config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map(Self::from).map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                invalid_config("the private key does not match the first certificate")
            }
            error => invalid_config(error),
        })
    }

    /// The configuration, unless it depends on the client.
    pub(super) fn fixed(&self) -> Option<Arc<rustls::ServerConfig>> {
        match &self.0 {
            Source::Fixed(config) => Some(Arc::clone(config)),
            Source::Chosen { .. } => None,
        }
    }

    pub(super) fn for_client(&self, hello: &ClientHello<'_>) -> Result<Arc<rustls::ServerConfig>> {
        match &self.0 {
            Source::Fixed(config) => Ok(Arc::clone(config)),
            Source::Chosen { choose, alpn } => {
                let mut chosen = choose(hello)?;
                if chosen.alpn().is_empty() && !alpn.is_empty() {
                    chosen = chosen.with_alpn(alpn.iter().cloned());
                }
                chosen.for_client(hello)
            }
        }
    }
}

/// Takes a [`rustls::ServerConfig`], or an `Arc` of one.
impl<T: Into<Arc<rustls::ServerConfig>>> From<T> for ServerConfig {
    fn from(config: T) -> Self {
        Self(Source::Fixed(config.into()))
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alpn = self.alpn().iter().map(|name| String::from_utf8_lossy(name));
        f.debug_struct("ServerConfig")
            .field("alpn", &Vec::from_iter(alpn))
            .finish_non_exhaustive()
    }
}

/// What a client asks for, as [`ServerConfig::from_fn`] sees it. Needs the `tls` feature.
#[doc(alias = "ClientHelloInfo")]
#[derive(Debug)]
pub struct ClientHello<'a> {
    pub(super) message: rustls::server::ClientHello<'a>,
    pub(super) transport: &'a DynConn,
}

impl ClientHello<'_> {
    /// The DNS name that the client asks for, in lower case. One that dials an IP address has none.
    #[doc(alias("ServerName", "SNI"))]
    pub fn server_name(&self) -> Option<&str> {
        self.message.server_name()
    }

    /// The application protocols that the client offers, the preferred one first.
    #[doc(alias = "SupportedProtos")]
    pub fn alpn(&self) -> impl Iterator<Item = &[u8]> {
        self.message.alpn().into_iter().flatten()
    }

    /// The address that the client has connected to.
    pub fn local_addr(&self) -> Addr {
        self.transport.local_addr()
    }

    /// The client's address.
    pub fn remote_addr(&self) -> Addr {
        self.transport.remote_addr()
    }
}
