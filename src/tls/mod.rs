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
//! gonet's own configurations use the `ring` provider, which rustls marks as deprecated because it
//! has no post-quantum key exchange. One that you build with another provider is used as it is.
//! Build it with `builder_with_provider`: the builders that take none panic if another crate turns
//! on rustls's `aws_lc_rs` feature beside `ring`.

mod client_config;
mod conn;
mod dial;
mod error;
mod listen;
mod pem;
mod server_config;
mod state;
mod stream;
mod trust;

use std::sync::Arc;

pub use client_config::ClientConfig;
pub use conn::{TlsConn, client, server};
pub use dial::{Dialer, dial};
pub use error::RecordHeaderError;
use error::invalid_config;
pub use listen::{listen, new_listener};
#[doc(no_inline)]
pub use rustls;
pub use server_config::{ClientHello, ServerConfig};
pub use state::ConnectionState;

#[allow(deprecated, reason = "ring has no post-quantum key exchange")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
