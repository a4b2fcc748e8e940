//! The files that the HTTP programs serve, and that their clients upload.

use std::fs;

use anyhow::Result;
use harness::sizes::MEBIBYTE;
use tempfile::TempDir;

use crate::workspace;

/// Writes them to a folder that is removed when the result is dropped.
pub fn write() -> Result<TempDir> {
    let folder = TempDir::new()?;
    let path = |name| folder.path().join(name);
    fs::write(path("small.txt"), [b'x'; 4096])?;
    fs::write(path("upload.bin"), vec![b'x'; MEBIBYTE])?;
    fs::write(path("large.bin"), vec![b'x'; 16 * MEBIBYTE])?;
    let httptest = workspace().join("../src/http/httptest");
    fs::copy(httptest.join("certificate.pem"), path("certificate.pem"))?;
    fs::copy(httptest.join("insecure_test_key.pem"), path("key.pem"))?;
    Ok(folder)
}
