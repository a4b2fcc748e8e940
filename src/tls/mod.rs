//! TLS over any [`Conn`](crate::net::Conn), as Go's `crypto/tls` has it. Needs the `tls` feature.
//!
//! [`dial`] and [`listen`] make secure connections from addresses. [`client`], [`server`] and
//! [`new_listener`] secure what is there already. The protocol is `rustls`'s, with `ring`, and so
//! are the configuration types. Use them through the re-export here, which is always the version
//! that fits. rustls trusts no authority by itself: take roots from a file, or from a crate such as
//! `rustls-native-certs` or `webpki-roots`.
//!
//! rustls marks its `ring` provider as deprecated, because it has no post-quantum key exchange. A
//! configuration that you build with another provider is used as it is. Name the provider, as
//! below: the builders that do not take one panic if another crate turns on rustls's `aws_lc_rs`
//! feature beside `ring`.
//!
//! ```
//! use gonet::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
//! use gonet::tls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto::ring};
//! use gonet::{go, tls};
//! use std::{io::Read, sync::Arc};
//!
//! # let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
//! # let (cert_pem, key_pem) = (made.cert.pem(), made.signing_key.serialize_pem());
//! let cert = CertificateDer::from_pem_slice(cert_pem.as_bytes())?;
//! let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?;
//! #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
//! let provider = Arc::new(ring::default_provider());
//!
//! let config = ServerConfig::builder_with_provider(Arc::clone(&provider))
//!     .with_safe_default_protocol_versions()?
//!     .with_no_client_auth()
//!     .with_single_cert(vec![cert.clone()], key)?;
//! let listener = tls::listen("tcp", "127.0.0.1:0", config)?;
//! let address = listener.addr().to_string();
//! go(move || {
//!     let conn = listener.accept()?;
//!     conn.write(b"hello")?;
//!     conn.close()
//! });
//!
//! let mut roots = RootCertStore::empty();
//! roots.add(cert)?;
//! let config = ClientConfig::builder_with_provider(provider)
//!     .with_safe_default_protocol_versions()?
//!     .with_root_certificates(roots)
//!     .with_no_client_auth();
//! let mut greeting = String::new();
//! tls::dial("tcp", &address, config)?.read_to_string(&mut greeting)?;
//! assert_eq!(greeting, "hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conn;
mod dial;
mod listen;
mod state;
mod stream;

pub use conn::{TlsConn, client, server};
pub use dial::{Dialer, dial};
pub use listen::{listen, new_listener};
#[doc(no_inline)]
pub use rustls;
pub use state::ConnectionState;
