//! The client and the reverse proxy.

mod basics;
mod bodies;
mod dials;
mod ending;
mod faults;
mod http2;
mod jar;
mod mock;
mod pooling;
mod progress;
mod proxies;
mod redirects;
mod reverse_proxy;
#[cfg(feature = "tls")]
mod tls;
mod transports;
mod url;
