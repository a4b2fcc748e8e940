//! Serving a conn that speaks HTTP/1.

mod codec;
mod response;
mod session;

pub(super) use session::serve;
