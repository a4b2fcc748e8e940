//! The options that decide how conns are made and kept, and their defaults.

use std::time::Duration;

use super::http1::HeadLimits;
use super::pool::Limits;
use super::proxy::Proxy;
use crate::net::{DialFn, Dialer};

pub(super) const USER_AGENT: &str = concat!("gonet/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub(super) struct Options {
    pub(super) dial: DialFn,
    pub(super) proxy: Proxy,
    /// `None` trusts the system's roots, which are loaded when they are first needed.
    #[cfg(feature = "tls")]
    pub(super) tls: Option<crate::tls::ClientConfig>,
    #[cfg(feature = "tls")]
    pub(super) tls_handshake_timeout: Option<Duration>,
    pub(super) unencrypted_http2: bool,
    pub(super) head: HeadLimits,
    pub(super) pool: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dial: Dialer::new().timeout(Duration::from_secs(30)).into(),
            proxy: Proxy::from_env(),
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(feature = "tls")]
            tls_handshake_timeout: Some(Duration::from_secs(10)),
            unencrypted_http2: false,
            head: HeadLimits {
                bytes: 256 << 10,
                fields: None,
            },
            pool: Limits {
                idle: 512,
                idle_per_host: 256,
                idle_timeout: Some(Duration::from_secs(90)),
            },
        }
    }
}
