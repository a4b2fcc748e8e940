//! The form in a request's body, and the files that were uploaded with it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use http::StatusCode;

use super::multipart::{Part, Reader};
use super::{Body, Error, Result, Values, disk, fields};
use crate::runtime::off_worker;

/// The most that a form may have in memory for its names and values.
pub(super) const MAX_TEXT: u64 = 10 << 20;
const MAX_PARTS: usize = 10_000;
/// The limit of a multipart form whose handler has set none.
pub(super) const DEFAULT_UPLOAD_LIMIT: u64 = 256 << 20;
/// Once a form's files take this much memory, they are moved to a temporary file.
const SPOOL_MEMORY: usize = 512 << 10;

/// What a request's body held.
#[derive(Clone, Default)]
pub(super) struct FormData {
    pub(super) values: Values,
    pub(super) files: Vec<FormFile>,
}

impl FormData {
    pub(super) fn from_urlencoded(body: &mut Body) -> Result<Self> {
        let mut encoded = Vec::new();
        body.read_to_end(&mut encoded)?;
        Ok(Self {
            values: Values::parse(encoded)?,
            files: Vec::new(),
        })
    }

    pub(super) fn from_multipart(mut parts: Reader<Body>) -> Result<Self> {
        let mut form = Self::default();
        let mut spool = Spool::default();
        let mut files = Vec::new();
        let (mut count, mut text_len) = (0, 0);
        while let Some(mut part) = parts.next_part()? {
            count += 1;
            if count > MAX_PARTS {
                return Err(too_large("10,000 parts"));
            }
            let Some(name) = part.form_name_bytes().map(Vec::from) else {
                continue;
            };
            text_len += name.len();
            if let Some(file_name) = part.file_name().map(OsStr::to_owned) {
                let content_type = fields::get(part.headers(), "content-type").map(str::to_owned);
                text_len += file_name.len() + content_type.as_ref().map_or(0, String::len);
                let start = spool.len();
                spool.append(&mut part)?;
                files.push(SpooledFile {
                    name,
                    file_name,
                    content_type,
                    start,
                    size: spool.len() - start,
                });
            } else {
                let mut value = Vec::new();
                let allowed = (MAX_TEXT + 1).saturating_sub(text_len as u64);
                text_len += part.take(allowed).read_to_end(&mut value)?;
                form.values.add(name, value);
            }
            if text_len as u64 > MAX_TEXT {
                return Err(too_large("10 MiB of names and values"));
            }
        }
        let spool = Arc::new(spool);
        for upload in files {
            form.files.push(FormFile {
                upload,
                spool: Arc::clone(&spool),
                position: 0,
            });
        }
        Ok(form)
    }
}

fn too_large(limit: &str) -> Error {
    let text = format!("multipart: message too large: it has more than {limit}");
    Error::new(ErrorKind::InvalidData, text).with_status(StatusCode::PAYLOAD_TOO_LARGE)
}

/// The content of all the files of one form, end to end, so that they take one descriptor at most.
#[derive(Default)]
struct Spool {
    /// Has the first `stored` bytes. It has no name, so nothing is left behind, even by a crash.
    file: Option<File>,
    stored: u64,
    rest: Vec<u8>,
}

impl Spool {
    fn len(&self) -> u64 {
        self.stored + self.rest.len() as u64
    }

    fn append(&mut self, part: &mut Part<'_, Body>) -> Result<()> {
        loop {
            let content = part.fill_buf()?;
            if content.is_empty() {
                return Ok(());
            }
            if self.rest.len() + content.len() > SPOOL_MEMORY {
                let stored = off_worker(|| self.store());
                stored.map_err(|error| Error::from(error).prefixed("store an upload"))?;
            }
            self.rest.extend_from_slice(content);
            let count = content.len();
            part.consume(count);
        }
    }

    fn store(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.rest)?;
        self.stored += self.rest.len() as u64;
        self.rest.clear();
        Ok(())
    }

    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        match &self.file {
            Some(file) if offset < self.stored => disk::read_at(file, buf, offset),
            _ => (&self.rest[(offset - self.stored) as usize..]).read(buf),
        }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        disk::close(self.file.take());
    }
}

/// What a form says of one file, and where that is in the [`Spool`].
#[derive(Clone, Debug)]
struct SpooledFile {
    name: Vec<u8>,
    file_name: OsString,
    content_type: Option<String>,
    start: u64,
    size: u64,
}

/// A file that was uploaded with a form. It is std's [`Read`] and [`Seek`].
///
/// Beyond 512 KiB, the files of a form are kept in an unnamed file in [`std::env::temp_dir`], which
/// goes when the request and its last `FormFile` are dropped. No call makes a worker wait for the disk.
///
/// ```
/// use gonet::http::{self, OrStatus, Request, ResponseWriter};
/// use std::path::Path;
///
/// fn upload(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
///     r.limit_body(20 << 20);
///     let photo = r.form_file("photo")?.or_status(400)?;
///     photo.save(Path::new("uploads").join(photo.file_name()))
/// }
/// ```
#[doc(alias("FileHeader", "File"))]
#[derive(Clone)]
pub struct FormFile {
    upload: SpooledFile,
    spool: Arc<Spool>,
    position: u64,
}

impl FormFile {
    /// The name of the form's field, if it is UTF-8.
    pub fn form_name(&self) -> Option<&str> {
        str::from_utf8(&self.upload.name).ok()
    }

    /// The name of the form's field, whatever its bytes.
    pub fn form_name_bytes(&self) -> &[u8] {
        &self.upload.name
    }

    /// The name that the client gave the file, [made safe](Part::file_name) to join to a directory.
    /// It need not be UTF-8, so [`OsStr::to_str`] checks it for use as text.
    #[doc(alias = "Filename")]
    pub fn file_name(&self) -> &OsStr {
        &self.upload.file_name
    }

    /// The type that the client claims for it.
    pub fn content_type(&self) -> Option<&str> {
        self.upload.content_type.as_deref()
    }

    /// Its length in bytes.
    #[doc(alias = "Size")]
    pub fn size(&self) -> u64 {
        self.upload.size
    }

    /// Writes all of it to `path`, in place of any file that is there. It gets that name only once it
    /// is whole, so no reader sees a part of it, and a failure leaves the old file.
    ///
    /// # Errors
    ///
    /// The file cannot be created or written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        use std::os::unix::fs::PermissionsExt;

        let path = path.as_ref();
        let mut content = self.clone();
        let saved = off_worker(|| -> io::Result<()> {
            let file = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(path.parent().unwrap_or(path))?;
            content.rewind()?;
            let mut content = io::BufReader::with_capacity(128 << 10, content);
            io::copy(&mut content, &mut file.as_file())?;
            file.persist(path)?;
            Ok(())
        });
        saved.map_err(|error| Error::from(error).prefixed(format_args!("save {}", path.display())))
    }
}

impl Read for FormFile {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let left = self.size().saturating_sub(self.position);
        let len = left.min(buf.len() as u64) as usize;
        if len == 0 {
            return Ok(0);
        }
        let offset = self.upload.start + self.position;
        let count = self.spool.read_at(&mut buf[..len], offset)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FormFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.size().checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl fmt::Debug for FormFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FormFile").field(&self.upload).finish()
    }
}
