//! Loads of HTTP requests for `/ROUTE/NAME`, each of which must be answered with its own greeting.
//!
//! A general client would cost as much as the server and leave it idle, so these know only as much
//! of each protocol as that exchange needs. h2load makes every other kind of request.

mod h2load;
mod http1;
mod http2;
mod upstream;

pub use h2load::h2load;
pub use http1::{http1, http1_idle, http1_probed, http1_stalled};
pub use http2::{http2, http2_stalled};
pub use upstream::Upstream;

/// The route that greets and does nothing else.
pub const HELLO: &str = "/hello";
/// The route whose response never ends.
const ENDLESS: &str = "/endless";

fn greeting(name: impl std::fmt::Display) -> String {
    format!("hello, {name}\n")
}

/// Splits an HTTP/1.1 message after its head, if all of that is there.
fn split_head(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = message.windows(4).position(|bytes| bytes == b"\r\n\r\n")?;
    Some(message.split_at(end + 4))
}
