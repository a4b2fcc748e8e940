//! `ClientConfig` and `ServerConfig`: what each end presents, trusts and accepts.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{self, Ticketer, cipher_suite, kx_group};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoClientAuth, NoServerSessionStorage};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CipherSuite, NamedGroup, ServerConnection, SupportedProtocolVersion, version};

use super::error::invalid_config;
use super::pem;
use super::trust::{ClientAuth, ClientVerifier, Roots, ServerVerifier};
use crate::net::{Addr, DynConn, Result};

/// The cryptography of gonet's own configurations, in Go's order of preference.
fn provider() -> CryptoProvider {
    // With two providers compiled in, rustls's builders panic until the process has a default.
    // This does nothing if it has one.
    let _ = aws_lc_rs::default_provider().install_default();
    CryptoProvider {
        cipher_suites: vec![
            cipher_suite::TLS13_AES_128_GCM_SHA256,
            cipher_suite::TLS13_AES_256_GCM_SHA384,
            cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
            cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
            cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
            cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
            cipher_suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
            cipher_suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
            cipher_suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        ],
        kx_groups: vec![
            kx_group::X25519MLKEM768,
            kx_group::X25519,
            kx_group::SECP256R1,
            kx_group::SECP384R1,
        ],
        ..aws_lc_rs::default_provider()
    }
}

/// A version of TLS. Needs the `tls` feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// TLS 1.2, which is the oldest that gonet speaks.
    #[doc(alias = "VersionTLS12")]
    Tls12,
    /// TLS 1.3.
    #[doc(alias = "VersionTLS13")]
    Tls13,
}

impl Version {
    fn and_later(self) -> &'static [&'static SupportedProtocolVersion] {
        static TLS13: [&SupportedProtocolVersion; 1] = [&version::TLS13];
        match self {
            Self::Tls12 => rustls::ALL_VERSIONS,
            Self::Tls13 => &TLS13,
        }
    }
}

/// What a TLS client trusts and offers. Needs the `tls` feature.
///
/// Pass it to [`dial`](super::dial), [`Dialer::new`](super::Dialer::new) or
/// [`client`](super::client). Clones are cheap, and share the sessions that can be resumed. For a
/// setting that it lacks, build a [`rustls::ClientConfig`] and convert it.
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
pub struct ClientConfig {
    built: Arc<rustls::ClientConfig>,
    /// `None` if it was converted from one of rustls's, which does not give its verifier back.
    verifier: Option<Arc<ServerVerifier>>,
}

impl ClientConfig {
    /// Trusts the system's root certificates, as Go's empty `tls.Config` does.
    ///
    /// They come from a bundle, which `SSL_CERT_FILE` replaces, and from folders, which
    /// `SSL_CERT_DIR` replaces. They are read once, on the [`blocking`](crate::blocking) pool.
    ///
    /// # Errors
    ///
    /// No root could be loaded. The next call tries again.
    #[doc(alias("SystemCertPool", "default", "native_roots"))]
    pub fn system() -> Result<Self> {
        Roots::system().map(Self::trusting)
    }

    /// Trusts the certificates in `pem`, and no others.
    ///
    /// Each can be an authority's, or a server's own. A server's own need not be self-signed, and
    /// may be marked `CA:TRUE`, as one from `openssl req -x509` is. As in Go, a damaged or malformed
    /// certificate is skipped, and so is any other PEM block.
    ///
    /// # Errors
    ///
    /// `pem` has no usable certificate.
    #[doc(alias("RootCAs", "AppendCertsFromPEM"))]
    pub fn trusting_pem(pem: impl AsRef<[u8]>) -> Result<Self> {
        Roots::from_pem(pem.as_ref()).map(Self::trusting)
    }

    /// Like [`trusting_pem`](Self::trusting_pem), with a file that is read on the
    /// [`blocking`](crate::blocking) pool.
    ///
    /// # Errors
    ///
    /// The file cannot be read, or has no usable certificate. The error names it.
    pub fn trusting_pem_file(path: impl AsRef<Path>) -> Result<Self> {
        pem::load(path.as_ref(), Roots::from_pem).map(Self::trusting)
    }

    /// Accepts any certificate for any name, so anyone on the path can read and change the traffic.
    ///
    /// For a self-signed certificate, use [`trusting_pem`](Self::trusting_pem) instead.
    #[doc(alias = "InsecureSkipVerify")]
    pub fn dangerous_skip_verification() -> Self {
        Self::build(ServerVerifier::AcceptingAny.into(), Version::Tls12)
    }

    /// Presents the certificates in `chain` to a server that asks, and signs with `key`.
    ///
    /// # Errors
    ///
    /// Those of [`ServerConfig::from_pem`].
    #[doc(alias("Certificates", "mTLS", "with_client_auth_cert"))]
    pub fn with_certificate_pem(
        self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self> {
        Ok(self.presenting(pem::identity(chain.as_ref(), key.as_ref())?))
    }

    /// Like [`with_certificate_pem`](Self::with_certificate_pem), with files.
    ///
    /// # Errors
    ///
    /// Those of [`ServerConfig::from_pem_files`].
    pub fn with_certificate_pem_files(
        self,
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self> {
        Ok(self.presenting(pem::load_identity(chain.as_ref(), key.as_ref())?))
    }

    /// Refuses a server that speaks only older versions. The default is TLS 1.2.
    ///
    /// # Errors
    ///
    /// This was converted from a configuration of rustls's, whose versions are fixed.
    #[doc(alias = "MinVersion")]
    pub fn with_min_version(self, version: Version) -> Result<Self> {
        let Some(verifier) = self.verifier else {
            return Err(invalid_config("set the versions on rustls's own builder"));
        };
        let mut config = Self::build(verifier, version);
        let built = Arc::make_mut(&mut config.built);
        built.alpn_protocols = self.built.alpn_protocols.clone();
        built.client_auth_cert_resolver = Arc::clone(&self.built.client_auth_cert_resolver);
        Ok(config)
    }

    /// Offers these application protocols, the preferred one first, in place of any set before.
    #[doc(alias("NextProtos", "alpn_protocols"))]
    #[must_use]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Arc::make_mut(&mut self.built).alpn_protocols =
            protocols.into_iter().map(Into::into).collect();
        self
    }

    /// The application protocols that it offers. At first there are none.
    pub fn alpn(&self) -> &[Vec<u8>] {
        &self.built.alpn_protocols
    }

    fn trusting(roots: Arc<Roots>) -> Self {
        Self::build(ServerVerifier::Trusting(roots).into(), Version::Tls12)
    }

    fn build(verifier: Arc<ServerVerifier>, min_version: Version) -> Self {
        let built = rustls::ClientConfig::builder_with_provider(provider().into())
            .with_protocol_versions(min_version.and_later())
            .expect("the provider has both versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_no_client_auth();
        Self {
            built: built.into(),
            verifier: Some(verifier),
        }
    }

    fn presenting(mut self, identity: CertifiedKey) -> Self {
        let resolver = Arc::new(SingleCertAndKey::from(identity));
        Arc::make_mut(&mut self.built).client_auth_cert_resolver = resolver;
        self
    }
}

impl From<rustls::ClientConfig> for ClientConfig {
    fn from(config: rustls::ClientConfig) -> Self {
        Arc::new(config).into()
    }
}

impl From<Arc<rustls::ClientConfig>> for ClientConfig {
    fn from(built: Arc<rustls::ClientConfig>) -> Self {
        let verifier = None;
        Self { built, verifier }
    }
}

impl From<ClientConfig> for Arc<rustls::ClientConfig> {
    fn from(config: ClientConfig) -> Self {
        config.built
    }
}

/// What a TLS server presents and accepts. Needs the `tls` feature.
///
/// Pass it to [`listen`](super::listen), [`new_listener`](super::new_listener) or
/// [`server`](super::server). Clones are cheap, and share the sessions that can be resumed. For a
/// setting that it lacks, build a [`rustls::ServerConfig`] and convert it.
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
pub struct ServerConfig(ServerSource);

type Choose = dyn Fn(&ClientHello<'_>) -> Result<ServerConfig> + Send + Sync;

#[derive(Clone)]
enum ServerSource {
    Fixed {
        built: Arc<rustls::ServerConfig>,
        /// `None` if it was converted from one of rustls's.
        settings: Option<ServerSettings>,
    },
    Chosen {
        choose: Arc<Choose>,
        alpn: Arc<[Vec<u8>]>,
    },
}

impl ServerConfig {
    /// Presents the certificates in `chain`, the server's own first, and signs with `key`.
    ///
    /// As in Go, damaged and other PEM blocks are skipped, so one text can serve as both arguments.
    ///
    /// # Errors
    ///
    /// There is no certificate or no unencrypted key, one is malformed, or they do not match.
    #[doc(alias = "X509KeyPair")]
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self> {
        Self::presenting(pem::identity(chain.as_ref(), key.as_ref())?)
    }

    /// Like [`from_pem`](Self::from_pem), with files that are read on the
    /// [`blocking`](crate::blocking) pool.
    ///
    /// # Errors
    ///
    /// A file cannot be read, or [`from_pem`](Self::from_pem) fails. The error names the file.
    #[doc(alias = "LoadX509KeyPair")]
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        Self::presenting(pem::load_identity(chain.as_ref(), key.as_ref())?)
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
        Self(ServerSource::Chosen {
            choose: Arc::new(choose),
            alpn: Arc::default(),
        })
    }

    /// Asks each client for a certificate, which must be one of those in `pem` or have a chain to
    /// one. It is checked as [a server's](ClientConfig#what-is-checked) is, but for its name.
    ///
    /// [`peer_certificates`](super::ConnectionState::peer_certificates) then has it. No session is
    /// resumed, since that would outlast the certificate.
    ///
    /// # Errors
    ///
    /// `pem` has no usable certificate. Or this was made by [`from_fn`](Self::from_fn), or converted
    /// from a configuration of rustls's.
    #[doc(alias("ClientCAs", "mTLS"))]
    pub fn with_client_authorities_pem(
        self,
        pem: impl AsRef<[u8]>,
        auth: ClientAuth,
    ) -> Result<Self> {
        self.verifying_clients(Roots::from_pem(pem.as_ref())?, auth)
    }

    /// Like [`with_client_authorities_pem`](Self::with_client_authorities_pem), with a file.
    ///
    /// # Errors
    ///
    /// The same, or the file cannot be read.
    pub fn with_client_authorities_pem_file(
        self,
        path: impl AsRef<Path>,
        auth: ClientAuth,
    ) -> Result<Self> {
        self.verifying_clients(pem::load(path.as_ref(), Roots::from_pem)?, auth)
    }

    /// Refuses a client that speaks only older versions. The default is TLS 1.2.
    ///
    /// # Errors
    ///
    /// This was made by [`from_fn`](Self::from_fn), or converted from a configuration of rustls's.
    #[doc(alias = "MinVersion")]
    pub fn with_min_version(self, version: Version) -> Result<Self> {
        self.rebuild(|settings| settings.min_version = version)
    }

    /// Accepts these application protocols, the preferred one first, in place of any set before.
    ///
    /// After [`from_fn`](Self::from_fn), they apply to a chosen configuration that has none.
    #[doc(alias("NextProtos", "alpn_protocols"))]
    #[must_use]
    pub fn with_alpn(mut self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let protocols = protocols.into_iter().map(Into::into);
        match &mut self.0 {
            ServerSource::Fixed { built, .. } => {
                Arc::make_mut(built).alpn_protocols = protocols.collect()
            }
            ServerSource::Chosen { alpn, .. } => *alpn = protocols.collect(),
        }
        self
    }

    /// The application protocols that it accepts. At first there are none.
    pub fn alpn(&self) -> &[Vec<u8>] {
        match &self.0 {
            ServerSource::Fixed { built, .. } => &built.alpn_protocols,
            ServerSource::Chosen { alpn, .. } => alpn,
        }
    }

    fn presenting(identity: CertifiedKey) -> Result<Self> {
        Self::build(ServerSettings {
            identity: Arc::new(identity.into()),
            verifier: Arc::new(NoClientAuth),
            min_version: Version::Tls12,
        })
    }

    fn verifying_clients(self, roots: Arc<Roots>, auth: ClientAuth) -> Result<Self> {
        self.rebuild(|settings| settings.verifier = Arc::new(ClientVerifier::new(roots, auth)))
    }

    /// The result resumes none of the sessions from before the change.
    fn rebuild(&self, change: impl FnOnce(&mut ServerSettings)) -> Result<Self> {
        let ServerSource::Fixed {
            settings: Some(settings),
            ..
        } = &self.0
        else {
            let reason =
                "only a configuration from `from_pem` or `from_pem_files` has this setting";
            return Err(invalid_config(reason));
        };
        let mut settings = settings.clone();
        change(&mut settings);
        Ok(Self::build(settings)?.with_alpn(self.alpn().iter().cloned()))
    }

    fn build(settings: ServerSettings) -> Result<Self> {
        let mut built = settings.build(ClientNeeds::default());
        if !settings.verifier.offer_client_auth() {
            built.ticketer = Ticketer::new().map_err(invalid_config)?;
        }
        Ok(Self(ServerSource::Fixed {
            built: built.into(),
            settings: Some(settings),
        }))
    }

    /// A new session, unless it depends on the client's hello.
    pub(super) fn session(&self) -> Result<Option<ServerConnection>> {
        let ServerSource::Fixed {
            built,
            settings: None,
        } = &self.0
        else {
            return Ok(None);
        };
        let mut session = ServerConnection::new(Arc::clone(built)).map_err(invalid_config)?;
        // rustls keeps early data apart from the stream, where no `read` would find it.
        session.reject_early_data();
        Ok(Some(session))
    }

    pub(super) fn for_client(&self, hello: &ClientHello<'_>) -> Result<Arc<rustls::ServerConfig>> {
        match &self.0 {
            ServerSource::Fixed {
                built,
                settings: Some(settings),
            } if hello.needs() != ClientNeeds::default() => {
                let mut special = settings.build(hello.needs());
                special.alpn_protocols = built.alpn_protocols.clone();
                special.ticketer = Arc::clone(&built.ticketer);
                Ok(special.into())
            }
            ServerSource::Fixed { built, .. } => Ok(Arc::clone(built)),
            ServerSource::Chosen { choose, alpn } => {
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
        Self(ServerSource::Fixed {
            built: config.into(),
            settings: None,
        })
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

/// What rustls's configuration of a server is built from, and does not give back.
#[derive(Clone)]
struct ServerSettings {
    identity: Arc<SingleCertAndKey>,
    verifier: Arc<dyn ClientCertVerifier>,
    min_version: Version,
}

impl ServerSettings {
    fn build(&self, needs: ClientNeeds) -> rustls::ServerConfig {
        let mut provider = provider();
        // Whatever the provider's order, rustls prefers P-384 to X25519. OpenSSL would have to send
        // a second hello for it, and it is several times slower. So it is a last resort.
        let groups = &mut provider.kx_groups;
        groups.retain(|group| needs.p384 || group.name() != NamedGroup::secp384r1);
        let mut built = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(self.min_version.and_later())
            .expect("the provider has both versions")
            .with_client_cert_verifier(Arc::clone(&self.verifier))
            .with_cert_resolver(self.identity.clone());
        // As in Go, a session is kept in one ticket that its client holds, and not on the server.
        built.session_storage = Arc::new(NoServerSessionStorage {});
        built.send_tls13_tickets = 1;
        built.ignore_client_order = !needs.chacha;
        built
    }
}

/// How a client differs from most.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ClientNeeds {
    /// It has neither of the faster curves.
    p384: bool,
    /// It prefers ChaCha20, as a device does that has no instructions for AES.
    chacha: bool,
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

    fn needs(&self) -> ClientNeeds {
        let groups = self.message.named_groups().unwrap_or_default();
        // Browsers start their list with a number that stands for no suite.
        let mut suites = self.message.cipher_suites().iter();
        let favourite = suites.find(|suite| !matches!(suite, CipherSuite::Unknown(_)));
        ClientNeeds {
            p384: !groups.contains(&NamedGroup::X25519) && !groups.contains(&NamedGroup::secp256r1),
            chacha: matches!(
                favourite,
                Some(
                    CipherSuite::TLS13_CHACHA20_POLY1305_SHA256
                        | CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256
                        | CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
                )
            ),
        }
    }
}
