//! `file_server` and `serve_file`: from a path to a file, an index page or a listing.

use std::ffi::OsStr;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use http::StatusCode;
use http::header::{CONTENT_TYPE, ETAG, LOCATION};
use percent_encoding::{percent_decode_str, percent_encode};
use rustix::fs::{AtFlags, Dir, FileType};

use super::content::{Content, answer_conditions, send_content};
use super::disk::{self, Links, Opened};
use super::form::ESCAPED_IN_VALUE;
use super::{Error, Handler, Request, ResponseWriter, Result, fields, handler_func, reply};
use crate::runtime::off_worker;

const INDEX: &str = "index.html";
/// Less than this is cheaper to copy, since it then goes out in one write with the header.
const MIN_SENDFILE: u64 = 96 << 10;

/// Serves the files under the directory `root`, by the request's path.
///
/// ```no_run
/// use gonet::http::{self, ServeMux};
///
/// let mut mux = ServeMux::new();
/// mux.handle("GET /static/", http::strip_prefix("/static", http::file_server("assets")));
/// ```
///
/// A file is served as by [`serve_file`]. A directory is served by its `index.html`, or else as a
/// listing. As in Go, names that begin with a dot are served too.
///
/// No path leads out of `root`. Unlike in Go, a symbolic link that does gives a 404. `root` itself may
/// be a link, and is looked up for each request, so a new release can be swapped in.
#[doc(alias("FileServer", "Dir"))]
pub fn file_server(root: impl Into<PathBuf>) -> impl Handler {
    let root = root.into();
    handler_func(move |w, r| {
        let mut name = PathBuf::from(".");
        for segment in decoded(r.uri().path()).split(|&byte| byte == b'/') {
            match segment {
                b"" | b"." => {}
                b".." if name.as_os_str() == "." => {}
                b".." => drop(name.pop()),
                _ => name.push(OsStr::from_bytes(segment)),
            }
        }
        serve_path(w, r, &root, &name, Links::Inside)
    })
}

/// Replies with the file at `path`, or with the index page or the listing of a directory.
///
/// It answers ranges and conditional requests as [`serve_content`](super::serve_content) does, with an
/// `ETag` from the file's time and size unless one is set. No worker waits for the disk, and over
/// plain HTTP/1 a large file stays in the kernel (`sendfile`). A file that is missing or not regular
/// gives a 404, and one that may not be read a 403. As in Go, a request whose path ends in
/// `/index.html` is redirected to its directory.
///
/// `path` is trusted, and its links are followed. To serve names that a client chooses, use
/// [`file_server`]. In case `path` was made from the request's path, a request whose path has `..` as a
/// segment, or a segment that begins with an escaped slash, gets a 400.
///
/// # Errors
///
/// Those of reading the file and of writing to `w`.
#[doc(alias = "ServeFile")]
pub fn serve_file(w: &mut ResponseWriter, r: &mut Request, path: impl AsRef<Path>) -> Result<()> {
    let leads_out = |segment: Vec<u8>| {
        let mut names = segment.split(|byte| b"/\\".contains(byte));
        // `Path::join` replaces its base with an absolute path.
        segment.starts_with(b"/") || names.any(|name| name == b"..")
    };
    if r.uri().path().split('/').map(decoded).any(leads_out) {
        fields::remove_success_fields(w.headers_mut());
        return reply::error(w, "invalid URL path", StatusCode::BAD_REQUEST);
    }
    let path = path.as_ref();
    let (dir, name) = match (path.parent(), path.file_name()) {
        (Some(dir), Some(name)) if dir.as_os_str().is_empty() => (Path::new("."), name),
        (Some(dir), Some(name)) => (dir, name),
        _ => (path, OsStr::new(".")),
    };
    serve_path(w, r, dir, Path::new(name), Links::All)
}

fn decoded(path: &str) -> Vec<u8> {
    percent_decode_str(path).collect()
}

fn serve_path(
    w: &mut ResponseWriter,
    r: &Request,
    dir: &Path,
    name: &Path,
    links: Links,
) -> Result<()> {
    let url_path = r.uri().path();
    let has_slash = url_path.ends_with('/');
    let last_segment = url_path.trim_end_matches('/').rsplit('/').next();
    let last_segment = last_segment.unwrap_or_default();
    if last_segment == INDEX && !has_slash {
        return redirect(w, r, "./");
    }
    let mut opened = match disk::open(dir, name, links) {
        Ok(opened) => opened,
        Err(error) => return refuse(w, error),
    };
    if opened.metadata.is_dir() {
        // Relative links in a page work only if a directory's URL ends with a slash.
        if !has_slash {
            // A colon would end a scheme, and a browser takes a backslash for a slash.
            let segment = last_segment.replace(':', "%3A").replace('\\', "%5C");
            return redirect(w, r, &format!("{segment}/"));
        }
        return match disk::open(dir, &name.join(INDEX), links) {
            Ok(mut index) if index.metadata.is_file() => send_file(w, r, INDEX, &mut index),
            // A listing would show what an index page is there to hide.
            Err(error) if error.kind() != ErrorKind::NotFound => refuse(w, error),
            _ => send_listing(w, &opened),
        };
    }
    if !opened.metadata.is_file() {
        return refuse(w, ErrorKind::NotFound.into());
    }
    if has_slash && links == Links::Inside {
        return redirect(w, r, &format!("../{}", last_segment.replace('\\', "%5C")));
    }
    send_file(w, r, &name.to_string_lossy(), &mut opened)
}

/// `location` stays relative, since a prefix may have been stripped from the request's path.
fn redirect(w: &mut ResponseWriter, r: &Request, location: &str) -> Result<()> {
    match r.uri().query() {
        Some(query) => w.set_header(LOCATION, format!("{location}?{query}"))?,
        None => w.set_header(LOCATION, location)?,
    }
    w.write_header(StatusCode::MOVED_PERMANENTLY);
    Ok(())
}

/// Answers a failure to open a file, unless it is the server's own.
fn refuse(w: &mut ResponseWriter, error: io::Error) -> Result<()> {
    use ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound, PermissionDenied};
    let not_found = ("404 page not found", StatusCode::NOT_FOUND);
    let (text, status) = match (error.kind(), error.raw_os_error()) {
        (NotFound | NotADirectory | InvalidFilename | InvalidInput, _) => not_found,
        // A loop of links, or a socket.
        (_, Some(libc::ELOOP | libc::ENXIO)) => not_found,
        (PermissionDenied, _) => ("403 Forbidden", StatusCode::FORBIDDEN),
        _ => return Err(Error::from(error).prefixed("open")),
    };
    fields::remove_success_fields(w.headers_mut());
    reply::error(w, text, status)
}

fn send_file(w: &mut ResponseWriter, r: &Request, name: &str, opened: &mut Opened) -> Result<()> {
    let metadata = &opened.metadata;
    let (len, seconds, nanos) = (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
    // Reproducible builds give every file the time 0 or 1, which tells no two versions apart.
    let modified = metadata.modified().ok().filter(|_| seconds > 1);
    if modified.is_some() && !w.headers().contains_key(ETAG) {
        w.set_header(ETAG, format!("\"{seconds:x}.{nanos:x}-{len:x}\""))?;
    }
    if answer_conditions(w, r, modified)? {
        return Ok(());
    }
    send_content(w, r, name, modified, opened, len)
}

impl Content for Opened {
    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        disk::read_at(self.file(), buf, offset)
    }

    fn send_directly(&mut self, w: &mut ResponseWriter, range: Range<u64>) -> Result<bool> {
        let len = range.end - range.start;
        Ok(len >= MIN_SENDFILE && w.send_file(self.file(), range.start, len)?)
    }
}

fn send_listing(w: &mut ResponseWriter, dir: &Opened) -> Result<()> {
    let page = off_worker(|| listing(dir.file()))?;
    w.set_header(CONTENT_TYPE, "text/html; charset=utf-8")?;
    w.write_bytes(page.into())
}

fn listing(dir: &File) -> io::Result<String> {
    let mut entries = Vec::new();
    for entry in Dir::read_from(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        let file_type = match entry.file_type() {
            FileType::Unknown => rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |it| FileType::from_raw_mode(it.st_mode)),
            known => known,
        };
        if name != b"." && name != b".." {
            entries.push((name.to_vec(), if file_type.is_dir() { "/" } else { "" }));
        }
    }
    entries.sort_unstable();

    let mut page = String::from(
        "<!doctype html>\n<meta name=\"viewport\" content=\"width=device-width\">\n<pre>\n",
    );
    for (name, slash) in entries {
        // None of the name may be taken for a scheme, a query or markup.
        let link = percent_encode(&name, ESCAPED_IN_VALUE);
        let text = reply::escape_html(&String::from_utf8_lossy(&name));
        writeln!(page, "<a href=\"{link}{slash}\">{text}{slash}</a>").map_err(io::Error::other)?;
    }
    Ok(page + "</pre>\n")
}
