//! `ConnectionState`: what a handshake settled.

use rustls::pki_types::CertificateDer;
use rustls::{CipherSuite, Connection, HandshakeKind, ProtocolVersion};

/// What the two ends of a [`TlsConn`](super::TlsConn) agreed on. Needs the `tls` feature.
#[derive(Clone, Debug)]
pub struct ConnectionState {
    version: ProtocolVersion,
    cipher_suite: CipherSuite,
    did_resume: bool,
    negotiated_protocol: Option<Vec<u8>>,
    server_name: Option<String>,
    peer_certificates: Vec<CertificateDer<'static>>,
}

impl ConnectionState {
    /// `None` while `session` is handshaking. A client's session does not keep the name that it
    /// `requested`.
    pub(super) fn of(session: &Connection, requested: Option<&str>) -> Option<Self> {
        if session.is_handshaking() {
            return None;
        }
        let server_name = match session {
            Connection::Client(_) => requested,
            Connection::Server(server) => server.server_name(),
        };
        Some(Self {
            version: session.protocol_version()?,
            cipher_suite: session.negotiated_cipher_suite()?.suite(),
            did_resume: session.handshake_kind() == Some(HandshakeKind::Resumed),
            negotiated_protocol: session.alpn_protocol().map(Vec::from),
            server_name: server_name.map(String::from),
            peer_certificates: session.peer_certificates().unwrap_or_default().to_vec(),
        })
    }

    /// The version of TLS.
    pub fn version(&self) -> ProtocolVersion {
        self.version
    }

    /// The cipher suite.
    #[doc(alias = "CipherSuite")]
    pub fn cipher_suite(&self) -> CipherSuite {
        self.cipher_suite
    }

    /// Whether an earlier session was resumed.
    #[doc(alias = "DidResume")]
    pub fn did_resume(&self) -> bool {
        self.did_resume
    }

    /// The application protocol that ALPN chose, such as `b"h2"`.
    #[doc(alias("NegotiatedProtocol", "ALPN", "alpn_protocol"))]
    pub fn negotiated_protocol(&self) -> Option<&[u8]> {
        self.negotiated_protocol.as_deref()
    }

    /// The DNS name that the client asked for. One that dialled an IP address names none.
    #[doc(alias("ServerName", "SNI"))]
    pub fn server_name(&self) -> Option<&str> {
        self.server_name.as_deref()
    }

    /// The peer's chain, with its own certificate first. It is empty if a client sent none.
    #[doc(alias = "PeerCertificates")]
    pub fn peer_certificates(&self) -> &[CertificateDer<'static>] {
        &self.peer_certificates
    }
}
