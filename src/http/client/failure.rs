//! The errors that the client finds by itself, and what a failed attempt says about trying again.

use std::io::ErrorKind;

use http::StatusCode;

use crate::http::Error;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("invalid Host header")]
    HostHeader,
    #[error("invalid Content-Length header")]
    ContentLength,
    #[cfg(not(feature = "tls"))]
    #[error("https needs gonet's feature `tls`")]
    NoTls,
    #[cfg(feature = "tls")]
    #[error("http: server gave HTTP response to HTTPS client")]
    NotTls,
    #[cfg(feature = "tls")]
    #[error("TLS handshake timeout")]
    HandshakeTimeout,
    #[error("timeout awaiting response headers")]
    HeadTimeout,
    #[error("timeout: the server has stopped reading the request")]
    UploadStalled,
    #[error("timeout: the server has stopped sending the response's body")]
    DownloadStalled,
    #[error("the dial ended without a result")]
    DialAborted,
    #[error("malformed HTTP response: {0}")]
    MalformedHead(httparse::Error),
    #[error("server response headers exceeded {0} bytes")]
    HeadTooLarge(usize),
    #[error("unsupported transfer encoding: \"{0}\"")]
    TransferCoding(String),
    #[error("too many 1xx informational responses")]
    TooManyInformational,
    #[error("the request's body is not of its declared length, {0} bytes")]
    BodyLength(u64),
    #[error("the request's body was not read to its end")]
    UploadAborted,
    #[error("stopped after {0} redirects")]
    TooManyRedirects(usize),
    #[error("the response did not switch protocols")]
    NotUpgraded,
    #[error("invalid proxy address: {0}")]
    ProxyAddress(String),
    #[error("refusing to use HTTP_PROXY value in CGI environment")]
    ProxyUnderCgi,
    #[error("the proxy answered CONNECT with {0}")]
    TunnelRefused(StatusCode),
    #[error("SOCKS5 proxy: {0}")]
    Socks(&'static str),
}

impl Failure {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::HostHeader
            | Self::ContentLength
            | Self::BodyLength(_)
            | Self::ProxyAddress(_) => ErrorKind::InvalidInput,
            #[cfg(not(feature = "tls"))]
            Self::NoTls => ErrorKind::Unsupported,
            #[cfg(feature = "tls")]
            Self::NotTls => ErrorKind::InvalidData,
            #[cfg(feature = "tls")]
            Self::HandshakeTimeout => ErrorKind::TimedOut,
            Self::HeadTimeout | Self::UploadStalled | Self::DownloadStalled => ErrorKind::TimedOut,
            Self::HeadTooLarge(_)
            | Self::MalformedHead(_)
            | Self::TransferCoding(_)
            | Self::TooManyInformational => ErrorKind::InvalidData,
            Self::UploadAborted
            | Self::DialAborted
            | Self::TooManyRedirects(_)
            | Self::NotUpgraded
            | Self::ProxyUnderCgi
            | Self::TunnelRefused(_)
            | Self::Socks(_) => ErrorKind::Other,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind(), failure)
    }
}

/// An attempt to send a request that brought no response.
pub(super) struct Attempt {
    pub(super) error: Error,
    pub(super) retry: Retry,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    /// The server has not acted on the request: it was not sent, or the server said so.
    Safe,
    /// A conn from the pool ended before any of the response. It had probably died while idle, but
    /// the server may have acted.
    IfIdempotent,
    Never,
}

impl<E: Into<Error>> From<E> for Attempt {
    fn from(error: E) -> Self {
        Self {
            error: error.into(),
            retry: Retry::Never,
        }
    }
}
