//! The errors that this module adds to those of rustls.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use rustls::InvalidMessage;

use crate::net::Error;

/// The length of a TLS record's header.
pub(super) const HEADER_LEN: usize = 5;

/// The peer's first bytes were not TLS. Needs the `tls` feature.
///
/// No alert is sent, so a server can answer in plain text on the conn underneath:
///
/// ```
/// use gonet::net::Result;
/// use gonet::tls::{RecordHeaderError, TlsConn};
///
/// fn handshake(conn: &TlsConn) -> Result<()> {
///     conn.handshake().inspect_err(|error| {
///         if error.downcast_ref().is_some_and(RecordHeaderError::looks_like_http) {
///             let _ = conn.net_conn().write(b"HTTP/1.0 400 Bad Request\r\n\r\nUse HTTPS.\n");
///         }
///     })
/// }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("tls: first record does not look like a TLS handshake")]
pub struct RecordHeaderError {
    header: [u8; HEADER_LEN],
    source: rustls::Error,
}

impl RecordHeaderError {
    pub(super) fn new(header: [u8; HEADER_LEN]) -> Self {
        let source = InvalidMessage::InvalidContentType.into();
        Self { header, source }
    }

    /// The five bytes that came in place of a record's header.
    #[doc(alias = "RecordHeader")]
    pub fn record_header(&self) -> &[u8] {
        &self.header
    }

    /// Whether they are the start of a plain HTTP request with a standard method, or of a response.
    pub fn looks_like_http(&self) -> bool {
        const STARTS: [&str; 11] = [
            "GET ", "HEAD ", "POST ", "PUT ", "DELET", "CONNE", "OPTIO", "TRACE", "PATCH", "PRI *",
            "HTTP/",
        ];
        let starts_with = |start: &&str| self.header.starts_with(start.as_bytes());
        STARTS.iter().any(starts_with)
    }
}

/// The error of a certificate, a key or a configuration that cannot be used.
pub(super) fn invalid_config(reason: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
    io::Error::new(ErrorKind::InvalidInput, reason).into()
}

/// The error of a peer that has broken the protocol, or has refused this end.
pub(super) fn invalid_data(reason: impl StdError + Send + Sync + 'static) -> Error {
    io::Error::new(ErrorKind::InvalidData, reason).into()
}
