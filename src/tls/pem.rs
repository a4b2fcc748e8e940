//! Reading certificates and keys from PEM text and files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::invalid_config;
use crate::net::{Error, Result};
use crate::runtime::off_worker;

/// All the certificates in `text`, of which there must be at least one.
pub(super) fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let parsed: std::result::Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
    match parsed.map_err(malformed)? {
        found if found.is_empty() => Err(invalid_config("no PEM certificate found")),
        found => Ok(found),
    }
}

pub(super) fn private_key(text: &[u8]) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(text).map_err(|error| match error {
        pem::Error::NoItemsFound => invalid_config("no unencrypted PEM private key found"),
        error => malformed(error),
    })
}

fn malformed(error: pem::Error) -> Error {
    invalid_config(format!("malformed PEM: {error}"))
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    off_worker(|| fs::read(path)).map_err(|error| in_file(path)(error.into()))
}

/// Puts a file's name in front of an error about it.
pub(super) fn in_file(path: &Path) -> impl FnOnce(Error) -> Error {
    #[derive(Debug, thiserror::Error)]
    #[error("{}: {source}", path.display())]
    struct FileError {
        path: PathBuf,
        source: Error,
    }

    move |source| {
        let (kind, path) = (source.kind(), path.to_owned());
        io::Error::new(kind, FileError { path, source }).into()
    }
}
