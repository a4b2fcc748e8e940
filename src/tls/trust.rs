//! Verifying a peer's certificate against a set of trusted ones, by Go's rules.
//!
//! webpki takes every trusted certificate for an authority that never expires and allows chains of
//! any length, and it refuses an authority's certificate as a peer's own. This module adds those
//! checks, and leaves chains, names and signatures to webpki.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::{env, fmt, fs};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, ServerName, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, OtherError, PeerMisbehaved,
    SignatureScheme,
};
use webpki::{EndEntityCert, KeyPurposeId, KeyPurposeIdIter, RawPublicKeyEntity, VerifiedPath};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::{
    ANY_EXTENDED_KEY_USAGE, ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH,
};

use super::certificate::Certificate;
use super::pem;
use crate::net::{Error, Result};
use crate::runtime::{off_worker, sim};
use crate::sync::Mutex;

type Verdict<T> = std::result::Result<T, rustls::Error>;

/// Where distributions keep their bundle of roots. The first that exists is read.
const SYSTEM_BUNDLES: [&str; 6] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS: &str = "/etc/ssl/certs:/etc/pki/tls/certs";

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| crypto::aws_lc_rs::default_provider().signature_verification_algorithms);

/// The certificates that are trusted.
pub(super) struct Roots(Vec<Root>);

impl Roots {
    /// As in Go, certificates that are unusable are skipped, provided that one is left.
    pub(super) fn from_pem(text: &[u8]) -> Result<Arc<Self>> {
        let (mut roots, mut first_failure) = (Vec::new(), None);
        for der in pem::certificates(text)? {
            match Root::parse(der) {
                Ok(root) => roots.push(root),
                Err(why) => first_failure = first_failure.or(Some(why)),
            }
        }
        match first_failure {
            Some(why) if roots.is_empty() => Err(pem::malformed(why)),
            _ => Ok(Arc::new(Self(roots))),
        }
    }

    pub(super) fn system() -> Result<Arc<Self>> {
        crate::runtime::primitives::statics! {
            static LOADED: Mutex<Option<Arc<Roots>>> = Mutex::new(None);
        }

        if sim::is_active() {
            // Other simulations, and the real runtime, share the lock.
            return sim::outside(Self::system);
        }
        let mut loaded = LOADED.lock();
        if let Some(roots) = &*loaded {
            return Ok(Arc::clone(roots));
        }
        Ok(Arc::clone(loaded.insert(off_worker(Self::load)?)))
    }

    /// Files and certificates that are unusable are passed over, as Go passes over them.
    fn load() -> Result<Arc<Self>> {
        const FAILURE: &str = "cannot load the system's root certificates";

        let mut failures = Vec::new();
        let mut found = BTreeSet::new();
        for path in system_files(&mut failures) {
            match fs::read(&path) {
                Ok(text) => {
                    let certificates = pem::blocks::<CertificateDer>(&text);
                    found.extend(certificates.iter().map(|der| der.to_vec()));
                }
                Err(error) => failures.push((path, error.into())),
            }
        }
        let roots = Vec::from_iter(found.into_iter().flat_map(|der| Root::parse(der.into())));
        // A set that is incomplete for lack of descriptors must not be kept.
        let shortage = failures.iter().find(|(_, error)| error.is_temporary());
        if shortage.is_none() && !roots.is_empty() {
            return Ok(Arc::new(Self(roots)));
        }
        let (kind, reason) = match shortage.or(failures.first()) {
            Some((path, error)) => (error.kind(), format!("{}: {error}", path.display())),
            None => {
                let advice = "there are none: install ca-certificates, or set SSL_CERT_FILE";
                (ErrorKind::NotFound, advice.to_owned())
            }
        };
        Err(io::Error::new(kind, format!("{FAILURE}: {reason}")).into())
    }

    /// Checks that `own` is trusted, or has a chain to an authority that is.
    fn verify(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
    ) -> Verdict<()> {
        let parsed = EndEntityCert::try_from(own).map_err(explain)?;
        if let Some(root) = self.0.iter().find(|root| root.der == *own) {
            return root.check_usable(role, now);
        }
        let (mut anchors, mut limits) = (Vec::new(), Vec::new());
        for root in &self.0 {
            if let Some(anchor) = &root.anchor
                && root.check_usable(role, now).is_ok()
            {
                anchors.push(TrustAnchor {
                    subject: anchor.subject[..].into(),
                    subject_public_key_info: anchor.subject_public_key_info[..].into(),
                    name_constraints: anchor.name_constraints.as_deref().map(Into::into),
                });
                limits.push(root.fields.max_intermediates);
            }
        }
        let check_path = |path: &VerifiedPath<'_>| {
            let mut length = 0;
            for intermediate in path.intermediate_certificates() {
                // webpki does not read the key usage.
                if !Certificate::parse(&intermediate.der()).is_ok_and(|it| it.can_sign) {
                    return Err(webpki::Error::EndEntityUsedAsCa);
                }
                length += 1;
            }
            let mut roots = anchors.iter().zip(&limits);
            if roots.any(|(anchor, &limit)| anchor == path.anchor() && length <= limit) {
                return Ok(());
            }
            Err(webpki::Error::PathLenConstraintViolated)
        };
        let verified = parsed.verify_for_usage(
            ALGORITHMS.all,
            &anchors,
            intermediates,
            now,
            role,
            None,
            Some(&check_path),
        );
        verified.map(drop).map_err(explain)
    }
}

impl fmt::Debug for Roots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} trusted certificates", self.0.len())
    }
}

/// The bundle and the files of the folders. As in Go, each variable replaces only its own default.
fn system_files(failures: &mut Vec<(PathBuf, Error)>) -> Vec<PathBuf> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
    let default_bundle = || {
        SYSTEM_BUNDLES
            .iter()
            .map(PathBuf::from)
            .find(|it| it.exists())
    };
    let bundle = setting("SSL_CERT_FILE").map(PathBuf::from);
    let mut files = Vec::from_iter(bundle.or_else(default_bundle));
    let folders = setting("SSL_CERT_DIR").unwrap_or_else(|| SYSTEM_FOLDERS.into());
    for folder in env::split_paths(&folders) {
        match fs::read_dir(&folder) {
            Ok(entries) => {
                let paths = entries.flatten().map(|entry| entry.path());
                files.extend(paths.filter(|path| path.is_file()));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => failures.push((folder, error.into())),
        }
    }
    files
}

/// Which end of a connection presents a certificate.
#[derive(Clone, Copy)]
enum Role {
    Server,
    Client,
}

impl Role {
    /// The extended key usages that allow it. Unlike webpki, Go takes the one for any purpose.
    fn purposes(self) -> [ObjectIdentifier; 2] {
        match self {
            Self::Server => [ID_KP_SERVER_AUTH, ANY_EXTENDED_KEY_USAGE],
            Self::Client => [ID_KP_CLIENT_AUTH, ANY_EXTENDED_KEY_USAGE],
        }
    }
}

impl webpki::ExtendedKeyUsageValidator for Role {
    fn validate(&self, listed: KeyPurposeIdIter<'_, '_>) -> std::result::Result<(), webpki::Error> {
        let listed = listed.collect::<std::result::Result<Vec<_>, _>>()?;
        let is_listed = |id: &ObjectIdentifier| listed.contains(&KeyPurposeId::new(id.as_bytes()));
        if listed.is_empty() || self.purposes().iter().any(is_listed) {
            return Ok(());
        }
        let required = match self {
            Self::Server => webpki::KeyUsage::server_auth(),
            Self::Client => webpki::KeyUsage::client_auth(),
        };
        let present = listed.iter().map(KeyPurposeId::to_decoded_oid).collect();
        let context = webpki::RequiredEkuNotFoundContext { required, present };
        Err(webpki::Error::RequiredEkuNotFoundContext(context))
    }
}

/// One trusted certificate.
struct Root {
    der: CertificateDer<'static>,
    fields: Certificate,
    /// `None` if it may not sign other certificates.
    anchor: Option<TrustAnchor<'static>>,
}

impl Root {
    fn parse(
        der: CertificateDer<'static>,
    ) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let fields = Certificate::parse(&der)?;
        let anchor = webpki::anchor_from_trusted_cert(&der)?.to_owned();
        Ok(Self {
            anchor: fields.can_sign.then_some(anchor),
            der,
            fields,
        })
    }

    fn check_usable(&self, role: Role, time: UnixTime) -> Verdict<()> {
        let (not_before, not_after) = (self.fields.not_before, self.fields.not_after);
        let is_listed = |id: &ObjectIdentifier| self.fields.purposes.contains(id);
        if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before }.into())
        } else if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after }.into())
        } else if !role.purposes().iter().any(is_listed) {
            Err(CertificateError::InvalidPurpose.into())
        } else {
            Ok(())
        }
    }
}

/// Turns webpki's verdict into rustls's, which decides the alert, and into words where it has none.
fn explain(error: webpki::Error) -> rustls::Error {
    use webpki::Error::*;

    let in_words = |text: &str| {
        let cause: Box<dyn std::error::Error + Send + Sync> = text.into();
        CertificateError::Other(OtherError(cause.into()))
    };
    rustls::Error::InvalidCertificate(match error {
        UnknownIssuer => CertificateError::UnknownIssuer,
        InvalidSignatureForPublicKey => CertificateError::BadSignature,
        RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        BadDer | BadDerTime | TrailingData(_) => CertificateError::BadEncoding,
        CertExpired { time, not_after } => CertificateError::ExpiredContext { time, not_after },
        CertNotValidYet { time, not_before } => {
            CertificateError::NotValidYetContext { time, not_before }
        }
        UnsupportedCertVersion => {
            in_words("it has version 1: issue it again with an extension, such as subjectAltName")
        }
        UnsupportedSignatureAlgorithmContext(_)
        | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => in_words(
            "its signature is of an unsupported kind, such as SHA-1: issue it again with SHA-256",
        ),
        CaUsedAsEndEntity => in_words("it is marked CA:TRUE, and is not itself trusted"),
        EndEntityUsedAsCa => in_words("an issuer in its chain lacks CA:TRUE or keyCertSign"),
        PathLenConstraintViolated => in_words("its chain is longer than an authority's pathlen"),
        error => CertificateError::Other(OtherError(Arc::new(error))),
    })
}

/// The methods that check the peer's proof of its key, which both of rustls's verifiers have. They
/// take the key from a certificate of any version, since the certificate has been judged by then.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            verify_tls12_signature(message, certificate, signature)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            let key = public_key(certificate)?;
            crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &ALGORITHMS)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            ALGORITHMS.supported_schemes()
        }
    };
}

fn public_key(certificate: &CertificateDer<'_>) -> Verdict<SubjectPublicKeyInfoDer<'static>> {
    match EndEntityCert::try_from(certificate) {
        Ok(parsed) => Ok(parsed.subject_public_key_info()),
        Err(error) => match Certificate::parse(certificate) {
            Ok(parsed) => Ok(parsed.public_key),
            Err(_) => Err(explain(error)),
        },
    }
}

fn verify_tls12_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Verdict<HandshakeSignatureValid> {
    let key = public_key(certificate)?;
    let key = RawPublicKeyEntity::try_from(&key).map_err(explain)?;
    let mut schemes = ALGORITHMS.mapping.iter();
    let Some((_, algorithms)) = schemes.find(|(scheme, _)| *scheme == signed.scheme) else {
        return Err(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into());
    };
    // In TLS 1.2 a scheme names no curve, so it stands for several algorithms.
    for &algorithm in *algorithms {
        if key
            .verify_signature(algorithm, message, signed.signature())
            .is_ok()
        {
            return Ok(HandshakeSignatureValid::assertion());
        }
    }
    Err(CertificateError::BadSignature.into())
}

/// How a client judges servers.
#[derive(Debug)]
pub(super) enum ServerVerifier {
    Trusting(Arc<Roots>),
    AcceptingAny,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Self::Trusting(roots) = self {
            roots.verify(own, intermediates, Role::Server, now)?;
            verify_server_name(&ParsedCertificate::try_from(own)?, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

/// How a server judges clients.
#[derive(Debug)]
pub(super) struct ClientVerifier {
    roots: Arc<Roots>,
    auth: ClientAuth,
    /// The names by which a client that has several certificates chooses one.
    issuers: Vec<DistinguishedName>,
}

impl ClientVerifier {
    pub(super) fn new(roots: Arc<Roots>, auth: ClientAuth) -> Self {
        let mut issuers = Vec::new();
        for root in &roots.0 {
            if let Some(anchor) = &root.anchor {
                issuers.push(DistinguishedName::in_sequence(&anchor.subject));
            } else if let Ok(own) = EndEntityCert::try_from(&root.der) {
                issuers.push(DistinguishedName::in_sequence(own.issuer()));
            }
        }
        Self {
            roots,
            auth,
            issuers,
        }
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.auth == ClientAuth::Required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.issuers
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.roots.verify(own, intermediates, Role::Client, now)?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}

/// Whether a client must present a certificate. Needs the `tls` feature.
#[doc(alias = "ClientAuthType")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientAuth {
    /// A client without one is refused.
    #[doc(alias = "RequireAndVerifyClientCert")]
    Required,
    /// A client may present none. One that it does present must be valid.
    #[doc(alias = "VerifyClientCertIfGiven")]
    Optional,
}
