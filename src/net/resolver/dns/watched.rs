//! Configuration files that are parsed again when they change.
//!
//! They are small and local, so they are read on the lookup's own goroutine. On the blocking pool,
//! a lookup would have to wait for whatever else had filled it.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::net::{Addr, Error, Result};
use crate::runtime::maybe_yield;
use crate::sync::Mutex;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) trait ConfigFile: Send + Sync {
    fn parse(text: &str) -> Self;

    /// Whether the file asks not to be read again.
    fn is_final(&self) -> bool {
        false
    }
}

pub(super) struct Watched<T> {
    path: PathBuf,
    /// Held while the file is read, so that a burst of lookups reads it once.
    current: Mutex<Option<Version<T>>>,
}

struct Version<T> {
    parsed: Arc<T>,
    stamp: Option<Stamp>,
    checked: Instant,
}

/// The inode, size and time of change, which unlike the time of modification cannot be set back.
type Stamp = (u64, u64, i64, i64);

impl<T: ConfigFile> Watched<T> {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            current: Mutex::new(None),
        }
    }

    pub(super) fn get(&self, now: Instant) -> Result<Arc<T>> {
        let mut current = self.current.lock();
        let Some(version) = &mut *current else {
            let first = self.read(now).map_err(|error| self.explain(error))?;
            return Ok(Arc::clone(&current.insert(first).parsed));
        };
        if now >= version.checked + CHECK_INTERVAL && !version.parsed.is_final() {
            version.checked = now;
            if self.stamp() != version.stamp
                && let Ok(newer) = self.read(now)
            {
                *version = newer;
            }
        }
        Ok(Arc::clone(&version.parsed))
    }

    fn stamp(&self) -> Option<Stamp> {
        let file = fs::metadata(&self.path).ok()?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }

    fn read(&self, now: Instant) -> io::Result<Version<T>> {
        // Taken first, so that a write during the read is noticed next time.
        let stamp = self.stamp();
        let bytes = fs::read(&self.path).or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied => Ok(Vec::new()),
            _ => Err(error),
        })?;
        Ok(Version {
            parsed: Arc::new(T::parse(&String::from_utf8_lossy(&bytes))),
            stamp,
            checked: now,
        })
    }

    fn explain(&self, error: io::Error) -> Error {
        let path = self.path.display().to_string();
        Error::from(error).with_op("error reading DNS config", &path, Addr::Nil, Addr::Nil)
    }
}

/// The words of each line, up to a character that starts a comment.
pub(super) fn lines_of_words<'a>(
    text: &'a str,
    comment: &[char],
) -> impl Iterator<Item = Vec<&'a str>> {
    text.lines().map(move |line| {
        // A hosts file that blocks advertising has a hundred thousand lines.
        maybe_yield();
        let (content, _comment) = line.split_once(comment).unwrap_or((line, ""));
        content.split_ascii_whitespace().collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl ConfigFile for String {
        fn parse(text: &str) -> Self {
            text.to_owned()
        }

        fn is_final(&self) -> bool {
            self == "final"
        }
    }

    /// Reads a file that holds `first`, changes it, and returns what is seen after `elapsed`.
    fn seen_after(first: &str, change: fn(&Path) -> io::Result<()>, elapsed: Duration) -> String {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(&path, first).unwrap();
        let (file, start) = (Watched::<String>::new(&path), Instant::now());
        assert_eq!(*file.get(start).unwrap(), first);
        change(&path).unwrap();
        file.get(start + elapsed).unwrap().to_string()
    }

    fn rewrite(path: &Path) -> io::Result<()> {
        fs::write(path, "changed")
    }

    #[test]
    fn a_change_is_seen_after_five_seconds_and_not_before() {
        assert_eq!(
            seen_after("old", rewrite, Duration::from_millis(4999)),
            "old"
        );
        assert_eq!(
            seen_after("old", rewrite, Duration::from_secs(5)),
            "changed"
        );
    }

    #[test]
    fn a_final_version_is_kept() {
        assert_eq!(seen_after("final", rewrite, CHECK_INTERVAL), "final");
    }

    #[test]
    fn a_removed_file_becomes_empty() {
        assert_eq!(
            seen_after("old", |path| fs::remove_file(path), CHECK_INTERVAL),
            ""
        );
    }

    #[test]
    fn a_failed_read_leaves_the_last_version_in_use() {
        let spoil = |path: &Path| fs::remove_file(path).and_then(|()| fs::create_dir(path));
        assert_eq!(seen_after("old", spoil, CHECK_INTERVAL), "old");
    }
}
