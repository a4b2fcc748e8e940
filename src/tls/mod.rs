//! TLS over any [`Conn`](crate::net::Conn), as Go's `crypto/tls` has it. Needs the `tls` feature.
//!
//! [`dial`] and [`listen`] make secure connections from addresses. [`client`], [`server`] and
//! [`new_listener`] secure a conn or a listener that you already have. Each takes a
//! [`ClientConfig`] or a [`ServerConfig`].
//!
//! ```
//! use gonet::go;
//! use gonet::tls::{self, ClientConfig, ServerConfig};
//!
//! # let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
//! # let (cert_pem, key_pem) = (made.cert.pem(), made.signing_key.serialize_pem());
//! let config = ServerConfig::from_pem(&cert_pem, &key_pem)?;
//! let listener = tls::listen("tcp", "127.0.0.1:0", config)?;
//! let address = listener.addr().to_string();
//! go(move || {
//!     let conn = listener.accept()?;
//!     conn.write(b"hello")?;
//!     conn.close()
//! });
//!
//! let conn = tls::dial("tcp", &address, ClientConfig::trusting_pem(&cert_pem)?)?;
//! assert_eq!(std::io::read_to_string(conn)?, "hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Other settings
//!
//! The protocol is `rustls`'s, and every function here takes its configuration types too. Use them
//! through the re-export here, which is always the version that gonet uses.
//!
//! gonet's own configurations use the `aws_lc_rs` provider, and prefer the post-quantum key exchange
//! X25519MLKEM768, as Go does. One that you build with another provider is used as it is.
//!
//! If another crate turns on rustls's `ring` feature too, rustls's deprecated builders that take no
//! provider panic until the process has a default. gonet's first configuration installs one if there
//! is none. To use such a builder before that, or to choose the default, start `main` like this:
//!
//! ```
//! let _ = gonet::tls::rustls::crypto::aws_lc_rs::default_provider().install_default();
//! ```

mod certificate;
mod config;
mod conn;
mod dial;
mod error;
mod listen;
mod pem;
mod state;
mod stream;
mod trust;

pub use config::{ClientConfig, ClientHello, ServerConfig, Version};
pub use conn::{TlsConn, client, server};
pub use dial::{Dialer, dial};
pub use error::RecordHeaderError;
pub use listen::{listen, new_listener};
#[doc(no_inline)]
pub use rustls;
pub use state::ConnectionState;
pub use trust::ClientAuth;
