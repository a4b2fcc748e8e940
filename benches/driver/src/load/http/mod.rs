//! Loads of HTTP requests for `/hello/NAME`, each of which must be answered with its own greeting.
//!
//! A general client would cost as much as the server and leave it idle, so these know only as much
//! of each protocol as that exchange needs.

mod http1;
mod http2;
mod upstream;

pub use http1::{http1, http1_idle};
pub use http2::http2;
pub use upstream::Upstream;

fn greeting(name: impl std::fmt::Display) -> String {
    format!("hello, {name}\n")
}

/// Splits an HTTP/1.1 message after its head, if all of that is there.
fn split_head(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = message.windows(4).position(|bytes| bytes == b"\r\n\r\n")?;
    Some(message.split_at(end + 4))
}
