//! The client.

// From the bottom up. Code uses only its own group and those before it.

// Small parts.
mod failure;
mod origin;
mod owned;
mod signal;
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
mod message;
mod options;
mod pool;
mod proxy;
mod socks;
mod transport;

// A whole call.
mod functions;
mod gzip;
mod handle;
mod redirect;

pub use functions::{get, head, post, post_form};
pub use handle::Client;
pub(super) use origin::check_url;
pub use proxy::Proxy;
pub use response::Response;
