//! `SocketFile`: the entry that binding a listener made in a directory.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::net::Addr;

/// Removes the file when it is dropped, unless it is told not to.
pub(super) struct SocketFile {
    /// Absolute, since the working directory can change.
    path: PathBuf,
    /// The open socket keeps its inode from being reused, so no later file has the same.
    identity: (u64, u64),
    unlink: AtomicBool,
}

impl SocketFile {
    /// An abstract name has no file.
    pub(super) fn at(addr: &Addr) -> Option<Self> {
        let path = match addr {
            Addr::Unix(addr) if !addr.name.as_bytes().starts_with(b"@") => &addr.name,
            _ => return None,
        };
        let path = path::absolute(path).ok()?;
        Some(Self {
            identity: identity(&path)?,
            path,
            unlink: AtomicBool::new(true),
        })
    }

    pub(super) fn set_unlink(&self, unlink: bool) {
        self.unlink.store(unlink, SeqCst);
    }

    /// Removes the file, unless another has taken its place. The socket is still open.
    pub(super) fn unlink(&self) {
        if self.unlink.swap(false, SeqCst) && identity(&self.path) == Some(self.identity) {
            // As in Go, a file that cannot be removed does not fail the close.
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        self.unlink();
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let file = fs::symlink_metadata(path).ok()?;
    file.file_type()
        .is_socket()
        .then(|| (file.dev(), file.ino()))
}
