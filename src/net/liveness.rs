//! `Liveness`: whether a conn that has been lying idle is fit to use.

/// What [`Conn::liveness`](super::Conn::liveness) found.
///
/// It is only what this host has heard: a peer that vanished without a word leaves a conn
/// [`Idle`](Self::Idle) until a write or a keep-alive probe fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Liveness {
    /// It is open, and nothing has arrived.
    Idle,
    /// It is open, and data is waiting. In a protocol of requests and replies that is a bad sign.
    Readable,
    /// It is closed, the stream has ended or an error is waiting. There may be data before that.
    Dead,
    /// This kind of conn cannot tell.
    Unknown,
}
