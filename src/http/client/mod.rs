//! The client.

// From the bottom up. Code uses only its own group and those before it.

// Small parts.
mod conn;
mod failure;
mod origin;
mod proxy;
mod wait;

// Bodies and responses.
mod download;
mod response;
mod upload;

// One request on one conn.
mod http1;
mod http2;

// Finding a conn.
mod connect;
mod pool;
mod transport;

// A whole call.
#[expect(clippy::module_inception, reason = "it is named for its type")]
mod client;
mod jar;
mod redirect;

pub use client::{Client, RoundTripper, get, head, post, post_form};
pub use jar::CookieJar;
pub(super) use origin::Origin;
pub use proxy::Proxy;
pub use response::Response;
