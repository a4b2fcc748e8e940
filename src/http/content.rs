//! `serve_content`: conditional requests and ranges, by RFC 9110.

use std::borrow::Cow;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{
    ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_MATCH,
    IF_NONE_MATCH, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::cookie::format_date;
use super::{
    Error, Request, ResponseWriter, Result, detect_content_type, fields, multipart, reply,
};
use crate::runtime::off_worker;

/// The most that is read at once.
const CHUNK: u64 = 128 << 10;
/// A request for more ranges than this gets the whole content.
const MAX_RANGES: usize = 200;

/// Replies with `content`, or with the ranges of it that the request asks for.
///
/// Unless a `Content-Type` is set, it comes from the extension of `name`, or else from the first
/// bytes. `modified`, and an `ETag` that is set before the call, answer conditional requests with a
/// 304 or a 412. `content` is read from its start, on the [`blocking`](crate::blocking) pool. For a
/// file, [`serve_file`](super::serve_file) is faster.
///
/// ```
/// use gonet::http::{self, Method, Request, httptest::ResponseRecorder};
/// use std::io::Cursor;
///
/// let (mut w, mut r) = (ResponseRecorder::new(), Request::new(Method::GET, "/", "")?);
/// r.set_header("range", "bytes=-5")?;
/// http::serve_content(&mut w, &r, "greeting.txt", None, Cursor::new("hello, world"))?;
/// assert_eq!(w.status(), 206);
/// assert_eq!(w.body(), b"world");
/// # Ok::<(), http::Error>(())
/// ```
///
/// # Errors
///
/// Those of reading `content` and of writing to `w`.
#[doc(alias = "ServeContent")]
pub fn serve_content(
    w: &mut ResponseWriter,
    r: &Request,
    name: &str,
    modified: Option<SystemTime>,
    mut content: impl Read + Seek + Send,
) -> Result<()> {
    if answer_conditions(w, r, modified)? {
        return Ok(());
    }
    // Small content takes this one trip to the pool.
    let (len, start) = off_worker(|| -> io::Result<_> {
        let len = content.seek(SeekFrom::End(0))?;
        let mut start = vec![0; len.min(CHUNK) as usize];
        content.rewind()?;
        content.read_exact(&mut start)?;
        Ok((len, start))
    })?;
    send_content(w, r, name, modified, &mut Seekable { content, start }, len)
}

/// Bytes that can be read in any order, without making a worker wait.
pub(super) trait Content {
    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Writes `range` to `w` without reading it, if it can, and returns whether it did.
    fn send_directly(&mut self, _: &mut ResponseWriter, _range: Range<u64>) -> Result<bool> {
        Ok(false)
    }
}

struct Seekable<R> {
    content: R,
    /// The first bytes of `content`.
    start: Vec<u8>,
}

impl<R: Read + Seek + Send> Content for Seekable<R> {
    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset < self.start.len() as u64 {
            return (&self.start[offset as usize..]).read(buf);
        }
        off_worker(|| {
            self.content.seek(SeekFrom::Start(offset))?;
            self.content.read_exact(buf)?;
            Ok(buf.len())
        })
    }
}

/// Sets `Last-Modified`, and replies with a 304 or a 412 if the request's conditions call for one.
/// Returns whether it replied.
pub(super) fn answer_conditions(
    w: &mut ResponseWriter,
    r: &Request,
    modified: Option<SystemTime>,
) -> Result<bool> {
    let modified = modified.and_then(in_whole_seconds);
    if let Some(modified) = modified {
        w.set_header(LAST_MODIFIED, format_date(modified))?;
    }
    let changed_since = |name| Some(modified? > httpdate::parse_http_date(r.header(name)?).ok()?);
    let etag = w.headers().get(ETAG).map_or(&[][..], HeaderValue::as_bytes);
    let is_read = matches!(*r.method(), Method::GET | Method::HEAD);

    let is_expected = match lists_etag(r, IF_MATCH, |it| is_strong_match(it, etag)) {
        Some(is_listed) => is_listed,
        None => changed_since("if-unmodified-since") != Some(true),
    };
    let client_has_it = match lists_etag(r, IF_NONE_MATCH, |it| opaque(it) == opaque(etag)) {
        Some(is_listed) => is_listed,
        None => is_read && changed_since("if-modified-since") == Some(false),
    };
    if is_expected && !client_has_it {
        return Ok(false);
    }

    let headers = w.headers_mut();
    for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING] {
        headers.remove(name);
    }
    if is_expected && is_read {
        if headers.contains_key(ETAG) {
            headers.remove(LAST_MODIFIED);
        }
        w.write_header(StatusCode::NOT_MODIFIED);
    } else {
        w.write_header(StatusCode::PRECONDITION_FAILED);
    }
    Ok(true)
}

/// The time as a date gives it. As in Go, the epoch stands for a time that is unknown.
fn in_whole_seconds(time: SystemTime) -> Option<SystemTime> {
    let seconds = time.duration_since(UNIX_EPOCH).ok()?.as_secs();
    (seconds > 0).then(|| UNIX_EPOCH + Duration::from_secs(seconds))
}

/// Whether the field `name` has `*` or an entity tag that `matches`, or `None` if it is empty.
fn lists_etag(r: &Request, name: HeaderName, matches: impl Fn(&[u8]) -> bool) -> Option<bool> {
    let mut etags = etags(r.headers(), name).peekable();
    etags.peek()?;
    Some(etags.any(|etag| etag == b"*" || matches(etag)))
}

/// The items of a list of entity tags, in which a comma between quotes separates nothing.
fn etags(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lists = headers.get_all(name).into_iter();
    let items = lists.flat_map(|list| {
        let mut is_quoted = false;
        list.as_bytes().split(move |&byte| {
            is_quoted ^= byte == b'"';
            byte == b',' && !is_quoted
        })
    });
    items.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}

fn is_strong_match(given: &[u8], etag: &[u8]) -> bool {
    given == etag && etag.starts_with(b"\"")
}

/// An entity tag without the mark of a weak one.
fn opaque(etag: &[u8]) -> &[u8] {
    etag.strip_prefix(b"W/").unwrap_or(etag)
}

/// Replies with `content`, which has `len` bytes, once the conditions have been answered.
pub(super) fn send_content(
    w: &mut ResponseWriter,
    r: &Request,
    name: &str,
    modified: Option<SystemTime>,
    content: &mut dyn Content,
    len: u64,
) -> Result<()> {
    let ranges = match r.header("range").filter(|_| may_resume(w, r, modified)) {
        Some(field) if len > 0 && !field.is_empty() => parse_ranges(field, len),
        _ => Ok(Vec::new()),
    };
    let ranges = match ranges {
        Ok(ranges) => ranges,
        Err(text) => {
            fields::remove_success_fields(w.headers_mut());
            w.set_header(CONTENT_RANGE, format!("bytes */{len}"))?;
            return reply::error(w, text, StatusCode::RANGE_NOT_SATISFIABLE);
        }
    };
    if !w.headers().contains_key(CONTENT_TYPE) {
        w.set_header(CONTENT_TYPE, content_type(name, content, len)?.as_bytes())?;
    }
    w.set_header(ACCEPT_RANGES, "bytes")?;

    let (status, range) = match &ranges[..] {
        [] => (StatusCode::OK, 0..len),
        [range] => {
            w.set_header(CONTENT_RANGE, content_range(range, len))?;
            (StatusCode::PARTIAL_CONTENT, range.clone())
        }
        _ => return send_ranges(w, r, content, &ranges, len),
    };
    w.headers_mut()
        .insert(CONTENT_LENGTH, (range.end - range.start).into());
    w.write_header(status);
    if r.method() == Method::HEAD {
        return Ok(());
    }
    send_range(w, content, range)
}

fn content_type(name: &str, content: &mut dyn Content, len: u64) -> Result<Cow<'static, str>> {
    match mime_guess::from_path(name).first_raw() {
        Some(text) if text.starts_with("text/") => Ok(format!("{text}; charset=utf-8").into()),
        Some(other) => Ok(other.into()),
        None => {
            let start = &mut [0; 512][..len.min(512) as usize];
            let count = content.read_at(start, 0)?;
            Ok(detect_content_type(&start[..count]).into())
        }
    }
}

/// Whether the part that the client already has, by its `If-Range`, is of this content.
fn may_resume(w: &ResponseWriter, r: &Request, modified: Option<SystemTime>) -> bool {
    let Some(given) = r.headers().get("if-range") else {
        return true;
    };
    match httpdate::parse_http_date(given.to_str().unwrap_or_default()) {
        Ok(date) => Some(date) == modified.and_then(in_whole_seconds),
        Err(_) => {
            let etag = w.headers().get(ETAG);
            etag.is_some_and(|etag| is_strong_match(given.as_bytes(), etag.as_bytes()))
        }
    }
}

/// The ranges that a `Range` field selects of `len` bytes. None at all means the whole content.
fn parse_ranges(field: &str, len: u64) -> std::result::Result<Vec<Range<u64>>, &'static str> {
    const INVALID: &str = "invalid range";
    let number = |text: &str| text.trim_ascii().parse::<u64>().map_err(|_| INVALID);
    let items = field.strip_prefix("bytes=").ok_or(INVALID)?.split(',');
    let mut ranges = Vec::new();
    for item in items.map(str::trim_ascii).filter(|it| !it.is_empty()) {
        ranges.push(match item.split_once('-').ok_or(INVALID)? {
            ("", suffix) => len.saturating_sub(number(suffix)?)..len,
            (first, "") => number(first)?..len,
            (first, last) if number(first)? > number(last)? => return Err(INVALID),
            (first, last) => number(first)?..number(last)?.saturating_add(1).min(len),
        });
    }
    if !ranges.is_empty() && ranges.iter().all(Range::is_empty) {
        return Err("invalid range: failed to overlap");
    }
    ranges.retain(|range| !range.is_empty());
    // Ranges that overlap could make a response many times as long as the content.
    let total: u128 = ranges.iter().map(|it| u128::from(it.end - it.start)).sum();
    if ranges.len() > MAX_RANGES || total > len.into() {
        ranges.clear();
    }
    Ok(ranges)
}

fn content_range(range: &Range<u64>, len: u64) -> String {
    format!("bytes {}-{}/{len}", range.start, range.end - 1)
}

/// Replies with a `multipart/byteranges` body.
fn send_ranges(
    w: &mut ResponseWriter,
    r: &Request,
    content: &mut dyn Content,
    ranges: &[Range<u64>],
    len: u64,
) -> Result<()> {
    // The framing is written first, since its length is part of the `Content-Length`.
    let mut parts = multipart::Writer::new(Vec::new());
    let mut header = HeaderMap::from_iter([(CONTENT_TYPE, w.headers()[CONTENT_TYPE].clone())]);
    let mut heads = Vec::new();
    let mut total = 0;
    for range in ranges {
        fields::set(&mut header, CONTENT_RANGE, content_range(range, len))?;
        let head = std::mem::take(parts.create_part(&header)?);
        total += head.len() as u64 + (range.end - range.start);
        heads.push(head);
    }
    let content_type = format!("multipart/byteranges; boundary={}", parts.boundary());
    let end = parts.close()?;

    w.set_header(CONTENT_TYPE, content_type)?;
    w.headers_mut()
        .insert(CONTENT_LENGTH, (total + end.len() as u64).into());
    w.write_header(StatusCode::PARTIAL_CONTENT);
    if r.method() == Method::HEAD {
        return Ok(());
    }
    for (head, range) in heads.iter().zip(ranges) {
        w.write_all(head)?;
        send_range(w, content, range.clone())?;
    }
    Ok(w.write_all(&end)?)
}

fn send_range(w: &mut ResponseWriter, content: &mut dyn Content, range: Range<u64>) -> Result<()> {
    if content.send_directly(w, range.clone())? {
        return Ok(());
    }
    let mut offset = range.start;
    let mut buf = vec![0; CHUNK.min(range.end - offset) as usize];
    while offset < range.end {
        buf.truncate(CHUNK.min(range.end - offset) as usize);
        let count = content.read_at(&mut buf, offset)?;
        if count == 0 {
            let text = "http: the content became shorter while it was sent";
            return Err(Error::new(ErrorKind::UnexpectedEof, text));
        }
        w.write_all(&buf[..count])?;
        offset += count as u64;
    }
    Ok(())
}
