//! Serving a conn that speaks HTTP/1.
//!
//! httparse, which is hyper's parser, reads the heads. hyper's own server is not used, since it keeps
//! the conn to itself: a handler could not write from its own buffer, or send a file.

mod decode;
mod session;
mod transport;

pub(super) use session::serve;
