//! Verifying a server's certificate against a set of trusted ones, by Go's rules.
//!
//! rustls takes every trusted certificate for an authority that never expires, and refuses an
//! authority's certificate as a server's own. This module adds those checks, and leaves chains,
//! names and signatures to rustls.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};
use x509_cert::time::Time;
use x509_cert::{Certificate, Version};

use super::{invalid_config, provider};
use crate::net::{Error, Result};
use crate::runtime::{off_worker, sim};
use crate::sync::Mutex;

type Verdict<T> = std::result::Result<T, rustls::Error>;

pub(super) struct Trust {
    certificates: Vec<Trusted>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub(super) fn only(certificates: Vec<CertificateDer<'static>>) -> Result<Arc<Self>> {
        let parsed = certificates.into_iter().zip(1..).map(|(der, number)| {
            Trusted::parse(der)
                .map_err(|why| invalid_config(format!("certificate {number} is malformed: {why}")))
        });
        parsed.collect::<Result<_>>().map(Self::new)
    }

    pub(super) fn system() -> Result<Arc<Self>> {
        crate::runtime::primitives::statics! {
            static LOADED: Mutex<Option<Arc<Trust>>> = Mutex::new(None);
        }

        if sim::is_active() {
            // Other simulations, and the real runtime, share the lock.
            return sim::outside(Self::system);
        }
        let mut loaded = LOADED.lock();
        let trust = loaded.clone().map_or_else(|| off_worker(Self::load), Ok)?;
        *loaded = Some(Arc::clone(&trust));
        Ok(trust)
    }

    /// Files and certificates that are unusable are passed over, as Go passes over them.
    fn load() -> Result<Arc<Self>> {
        const FAILURE: &str = "cannot load the system's root certificates";

        let found = rustls_native_certs::load_native_certs();
        // A set that is incomplete for lack of descriptors must not be kept.
        if let Some(shortage) = found.errors.iter().find(|error| is_temporary(error)) {
            return Err(Error::other(format!("{FAILURE}: {shortage}")));
        }
        let parsed = found.certs.into_iter().map(Trusted::parse);
        let certificates = Vec::from_iter(parsed.flatten());
        if certificates.is_empty() {
            let reason = found.errors.first().map(ToString::to_string);
            let advice = "there are none: install ca-certificates, or set SSL_CERT_FILE";
            let text = format!("{FAILURE}: {}", reason.as_deref().unwrap_or(advice));
            return Err(io::Error::new(ErrorKind::NotFound, text).into());
        }
        Ok(Self::new(certificates))
    }

    fn new(certificates: Vec<Trusted>) -> Arc<Self> {
        Arc::new(Self {
            certificates,
            algorithms: provider().signature_verification_algorithms,
        })
    }

    /// The authorities that can vouch for a server at `now`.
    fn authorities(&self, now: UnixTime) -> RootCertStore {
        let usable = self.certificates.iter();
        let usable = usable.filter(|trusted| trusted.check_usable(now).is_ok());
        usable
            .filter_map(|trusted| trusted.anchor.clone())
            .collect()
    }
}

fn is_temporary(error: &rustls_native_certs::Error) -> bool {
    let rustls_native_certs::ErrorKind::Io { inner, .. } = &error.kind else {
        return false;
    };
    let errno = inner.raw_os_error();
    errno.is_some_and(|errno| Error::from(io::Error::from_raw_os_error(errno)).is_temporary())
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let mut trusted = self.certificates.iter();
        match trusted.find(|trusted| trusted.der == *end_entity) {
            Some(trusted) => trusted.check_usable(now)?,
            None => verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.authorities(now),
                intermediates,
                now,
                self.algorithms.all,
            )?,
        }
        verify_server_name(&parsed, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl std::fmt::Debug for Trust {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trust")
            .field("certificates", &self.certificates.len())
            .finish_non_exhaustive()
    }
}

/// One trusted certificate.
struct Trusted {
    der: CertificateDer<'static>,
    validity: RangeInclusive<UnixTime>,
    /// Whether its extended key usage, if it has one, allows server authentication.
    is_for_servers: bool,
    /// `None` if it may not sign other certificates.
    anchor: Option<TrustAnchor<'static>>,
}

impl Trusted {
    fn parse(
        der: CertificateDer<'static>,
    ) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let certificate = Certificate::from_der(&der)?;
        let fields = certificate.tbs_certificate();
        let is_authority = match fields.get_extension::<BasicConstraints>()? {
            Some((_, constraints)) => constraints.ca,
            // The versions before 3 have no extensions to say so with.
            None => fields.version() != Version::V3,
        };
        let key_usage = fields.get_extension::<KeyUsage>()?;
        let mut anchors = RootCertStore::empty();
        if is_authority && key_usage.is_none_or(|(_, usage)| usage.key_cert_sign()) {
            anchors.add(der.clone())?;
        }
        let purposes = fields.get_extension::<ExtendedKeyUsage>()?;
        let unix = |time: Time| UnixTime::since_unix_epoch(time.to_unix_duration());
        Ok(Self {
            der,
            validity: unix(fields.validity().not_before)..=unix(fields.validity().not_after),
            is_for_servers: purposes.is_none_or(|(_, ExtendedKeyUsage(listed))| {
                listed.contains(&ID_KP_SERVER_AUTH) || listed.contains(&ANY_EXTENDED_KEY_USAGE)
            }),
            anchor: anchors.roots.pop(),
        })
    }

    fn check_usable(&self, time: UnixTime) -> std::result::Result<(), CertificateError> {
        let (not_before, not_after) = self.validity.clone().into_inner();
        if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before })
        } else if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after })
        } else if !self.is_for_servers {
            Err(CertificateError::InvalidPurpose)
        } else {
            Ok(())
        }
    }
}
