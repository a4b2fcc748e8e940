//! The server, as seen by clients that share no code with it above the frame level.

mod bodies;
mod departures;
mod failures;
mod framing;
mod helpers;
mod hijacking;
mod peer;
mod responses;
mod stalls;
mod stopping;
mod streams;
mod support;
mod timeouts;
#[cfg(feature = "tls")]
mod tls;
