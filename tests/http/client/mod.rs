//! The client and the reverse proxy.

mod basics;
mod bodies;
mod ending;
mod faults;
mod http2;
mod mock;
mod pooling;
mod proxies;
mod redirects;
mod reverse_proxy;
#[cfg(feature = "tls")]
mod tls;
mod url;
