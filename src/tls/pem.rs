//! Reading certificates and keys from PEM text and files, with errors that say how to convert them.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SubjectPublicKeyInfoDer};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::error::invalid_config;
use crate::net::{Error, Result};
use crate::runtime::off_worker;

/// A chain of certificates, and the key of the first.
pub(super) fn identity(chain: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    certify(own_chain(chain)?, key)
}

pub(super) fn load_identity(chain: &Path, key: &Path) -> Result<CertifiedKey> {
    let chain = load(chain, own_chain)?;
    load(key, |key| certify(chain, key))
}

/// Reads a file and parses it. An error has the file's name in front.
pub(super) fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let text = off_worker(|| fs::read(path)).map_err(|error| in_file(path, error.into()))?;
    parse(&text).map_err(|error| in_file(path, error))
}

fn in_file(path: &Path, source: Error) -> Error {
    #[derive(Debug, thiserror::Error)]
    #[error("{}: {source}", path.display())]
    struct FileError {
        path: PathBuf,
        source: Error,
    }

    let (kind, path) = (source.kind(), path.to_owned());
    io::Error::new(kind, FileError { path, source }).into()
}

/// The blocks of one kind in `text`. As in Go, those that cannot be decoded are skipped.
pub(super) fn blocks<T: PemObject>(text: &[u8]) -> Vec<T> {
    // A byte-order mark would hide the line that it starts. Each file of a bundle may have had one.
    let text = String::from_utf8_lossy(text).replace('\u{feff}', "");
    // Each block is decoded by itself, since one that has lost its end would spoil the next.
    let mut found = Vec::new();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let len = rest.find("\n-----BEGIN ").map_or(rest.len(), |at| at + 1);
        found.extend(T::pem_slice_iter(&rest.as_bytes()[..len]).flatten());
        rest = &rest[len..];
    }
    found
}

/// The certificates in `text`, of which there must be at least one.
pub(super) fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found = blocks(text);
    if !found.is_empty() {
        Ok(found)
    } else if String::from_utf8_lossy(text).contains("-BEGIN CERTIFICATE-") {
        Err(invalid_config(
            "malformed PEM: every certificate is damaged or cut short",
        ))
    } else {
        Err(invalid_config(
            "no PEM certificate found (`openssl x509 -inform DER` converts a binary one)",
        ))
    }
}

/// The error of a text whose first certificate cannot be parsed.
pub(super) fn malformed(why: impl fmt::Display) -> Error {
    invalid_config(format!("certificate 1 is malformed: {why}"))
}

/// The certificates that this end presents.
struct OwnChain {
    certificates: Vec<CertificateDer<'static>>,
    public_key: SubjectPublicKeyInfoDer<'static>,
}

fn own_chain(text: &[u8]) -> Result<OwnChain> {
    let certificates = certificates(text)?;
    // rustls's own parser would refuse version 1, which is for the peer to judge.
    let public_key = Certificate::parse(&certificates[0])
        .map_err(malformed)?
        .public_key;
    Ok(OwnChain {
        certificates,
        public_key,
    })
}

fn certify(chain: OwnChain, key: &[u8]) -> Result<CertifiedKey> {
    const MISSING: &str = "no unencrypted PEM private key found, or it is damaged (`openssl pkey` \
        converts an encrypted or binary one)";
    const UNSUPPORTED: &str = "the private key is malformed or of an unsupported kind: use RSA of \
        2048 to 8192 bits, Ed25519, or ECDSA on P-256, P-384 or P-521";

    let Some(key) = blocks::<PrivateKeyDer>(key).into_iter().next() else {
        return Err(invalid_config(MISSING));
    };
    let key = any_supported_type(&key).map_err(|_| invalid_config(UNSUPPORTED))?;
    if key.public_key().is_some_and(|key| key != chain.public_key) {
        let reason = "the private key does not match the first certificate";
        return Err(invalid_config(reason));
    }
    Ok(CertifiedKey::new(chain.certificates, key))
}
