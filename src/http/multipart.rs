//! Go's `mime/multipart`: bodies of several parts, such as a form with files.
//!
//! A handler usually needs only [`Request::form_value`] and [`Request::form_file`]. [`Reader`] and
//! [`Writer`] are streams, which take constant memory and no disk.
//!
//! ```
//! use gonet::http::multipart::{Reader, Writer};
//! use std::io::Write;
//!
//! let mut form = Writer::new(Vec::new());
//! form.create_form_file("photo", "cat.txt")?.write_all(b"meow")?;
//! let content_type = form.content_type();
//! let body = form.close()?;
//!
//! let mut parts = Reader::new(&body[..], &content_type)?;
//! while let Some(part) = parts.next_part()? {
//!     assert_eq!(part.file_name().unwrap(), "cat.txt");
//!     assert_eq!(std::io::read_to_string(part)?, "meow");
//! }
//! # Ok::<(), gonet::http::Error>(())
//! ```
//!
//! [`Request::form_value`]: super::Request::form_value
//! [`Request::form_file`]: super::Request::form_file

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;

use bytes::Bytes;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use memchr::memmem::Finder;
use percent_encoding::percent_decode;

use super::{Error, Result, fields, http1};

/// The size of a reader's buffer, which the header of a part has to fit in.
const BUFFER_SIZE: usize = 32 << 10;
const MAX_FIELDS: usize = 100;
/// RFC 2046 allows 70 bytes, and some clients send more.
const MAX_BOUNDARY: usize = 256;

/// Reads the parts of a multipart body, one after another.
///
/// A handler gets one from [`Request::multipart_reader`](super::Request::multipart_reader). If it
/// returns the error of a malformed body, the client gets a 400.
pub struct Reader<R> {
    source: R,
    buf: Box<[u8]>,
    /// The unread bytes are `buf[start..end]`.
    start: usize,
    end: usize,
    /// How many of those are known to be content of the current part.
    content: usize,
    /// Finds what ends a part: a line end, two dashes and the boundary.
    delimiter: Finder<'static>,
    stage: ReaderStage,
}

#[derive(Clone, Copy, PartialEq)]
enum ReaderStage {
    /// Before the first boundary, whose line shows whether lines end with CRLF or with LF alone.
    Preamble,
    Parts,
    Ended,
}

impl<R: Read> Reader<R> {
    /// Reads `source` by the boundary in `content_type`, the value of its `Content-Type` field.
    ///
    /// # Errors
    ///
    /// The type is not `multipart`, or its boundary is missing or longer than 256 bytes.
    #[doc(alias = "NewReader")]
    pub fn new(source: R, content_type: &str) -> Result<Self> {
        if !fields::media_type(content_type).starts_with("multipart/") {
            return Err(malformed("Content-Type isn't multipart"));
        }
        let parameters = Parameters::parse(content_type.as_bytes());
        let boundary = parameters.get("boundary").unwrap_or_default();
        if !(1..=MAX_BOUNDARY).contains(&boundary.len()) {
            return Err(malformed("no valid boundary param in Content-Type"));
        }
        // The first boundary may begin the body, with no line end before it.
        let mut buf = vec![0; BUFFER_SIZE].into_boxed_slice();
        buf[0] = b'\n';
        Ok(Self {
            source,
            buf,
            start: 0,
            end: 1,
            content: 0,
            delimiter: Finder::new(&[b"\n--", &boundary[..]].concat()).into_owned(),
            stage: ReaderStage::Preamble,
        })
    }

    /// Skips what is left of the current part, and returns the next, or `None` after the last.
    /// A `Content-Transfer-Encoding` is not decoded.
    ///
    /// # Errors
    ///
    /// The body cannot be read, is cut short or is malformed, or the part's header has more than
    /// 32 KiB or 100 fields.
    #[doc(alias("NextPart", "NextRawPart"))]
    pub fn next_part(&mut self) -> Result<Option<Part<'_, R>>> {
        if self.stage == ReaderStage::Ended {
            return Ok(None);
        }
        while self.find_content()? > 0 {
            self.start += self.content;
            self.content = 0;
        }
        self.read_boundary_line()?;
        if self.stage == ReaderStage::Ended {
            return Ok(None);
        }
        let headers = self.read_header()?;
        Ok(Some(Part::new(self, headers)))
    }

    pub(super) fn source_mut(&mut self) -> &mut R {
        &mut self.source
    }

    fn unread(&self) -> &[u8] {
        &self.buf[self.start..self.end]
    }

    /// Reads more of the source, and returns whether there was any.
    fn fill(&mut self) -> Result<bool> {
        self.buf.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;
        if self.end == self.buf.len() {
            return Err(malformed("the header of a part is longer than 32 KiB"));
        }
        loop {
            match self.source.read(&mut self.buf[self.end..]) {
                Ok(count) => {
                    self.end += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Like `fill`, where the body must go on.
    fn fill_more(&mut self) -> Result<()> {
        if self.fill()? {
            return Ok(());
        }
        let error = Error::new(ErrorKind::UnexpectedEof, "multipart: unexpected EOF");
        Err(error.with_status(StatusCode::BAD_REQUEST))
    }

    /// Reads until some bytes are known to be content, and returns how many. Zero means that the
    /// delimiter comes next.
    fn find_content(&mut self) -> Result<usize> {
        while self.content == 0 {
            let (unread, delimiter) = (self.unread(), self.delimiter.needle());
            self.content = match self.delimiter.find(unread) {
                Some(0) => match unread[delimiter.len()..] {
                    [b'-', b'-', ..] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Ok(0),
                    [] | [b'-'] => 0,
                    // A longer word only begins with the boundary.
                    _ => delimiter.len(),
                },
                Some(position) => position,
                // The last bytes may be the start of a delimiter.
                None => (unread.len().saturating_sub(delimiter.len())..unread.len())
                    .find(|&position| delimiter.starts_with(&unread[position..]))
                    .unwrap_or(unread.len()),
            };
            if self.content == 0 {
                self.fill_more()?;
            }
        }
        Ok(self.content)
    }

    /// Reads the delimiter and the rest of its line.
    fn read_boundary_line(&mut self) -> Result<()> {
        let delimiter_len = self.delimiter.needle().len();
        let rest_len = loop {
            match memchr::memchr(b'\n', &self.unread()[delimiter_len..]) {
                Some(position) => break position + 1,
                None if self.fill()? => {}
                None => break self.unread().len() - delimiter_len,
            }
        };
        let rest = &self.unread()[delimiter_len..][..rest_len];
        let is_crlf = rest.ends_with(b"\r\n");
        let stage = match rest.trim_ascii_end() {
            b"" => ReaderStage::Parts,
            b"--" => ReaderStage::Ended,
            _ => return Err(malformed("unexpected text after a boundary")),
        };
        if self.stage == ReaderStage::Preamble && is_crlf {
            self.delimiter = Finder::new(&[b"\r", self.delimiter.needle()].concat()).into_owned();
        }
        self.stage = stage;
        self.start += delimiter_len + rest_len;
        Ok(())
    }

    /// Reads up to the empty line that ends a header, and returns the length with that line.
    fn find_header(&mut self) -> Result<usize> {
        let (mut line_start, mut len) = (0, 0);
        loop {
            let Some(position) = memchr::memchr(b'\n', &self.unread()[len..]) else {
                len = self.unread().len();
                self.fill_more()?;
                continue;
            };
            len += position + 1;
            if matches!(&self.unread()[line_start..len], b"\n" | b"\r\n") {
                return Ok(len);
            }
            line_start = len;
        }
    }

    fn read_header(&mut self) -> Result<HeaderMap> {
        let len = self.find_header()?;
        let headers = parse_header(&unfold(&self.unread()[..len]))?;

        // In a part with no content, the line end of the header may begin the delimiter too.
        let is_crlf = self.delimiter.needle().starts_with(b"\r");
        let line_end = if is_crlf { len.min(2) } else { 1 };
        self.start += len - line_end;
        if self.find_content()? > 0 {
            self.start += line_end;
            self.content = self.content.saturating_sub(line_end);
        }
        Ok(headers)
    }
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

/// One part of a multipart body. It is std's [`Read`] and [`BufRead`], and one that is cut short ends
/// with an error.
#[derive(Debug)]
pub struct Part<'a, R> {
    reader: &'a mut Reader<R>,
    headers: HeaderMap,
    form_name: Option<Vec<u8>>,
    file_name: Option<OsString>,
}

impl<'a, R> Part<'a, R> {
    fn new(reader: &'a mut Reader<R>, headers: HeaderMap) -> Self {
        let disposition = headers.get(CONTENT_DISPOSITION).map(HeaderValue::as_bytes);
        let disposition = disposition.unwrap_or_default();
        let is_form_data = fields::media_type(&String::from_utf8_lossy(disposition)) == "form-data";
        let parameters = Parameters::parse(disposition);
        // A browser sends an empty name for an input in which no file was chosen.
        let path = parameters.get("filename").filter(|path| !path.is_empty());
        Self {
            form_name: parameters.get("name").filter(|_| is_form_data),
            file_name: path.as_deref().map(safe_file_name),
            reader,
            headers,
        }
    }

    /// The part's header.
    #[doc(alias = "Header")]
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The name of the form's field that this part is, if it is UTF-8.
    #[doc(alias = "FormName")]
    pub fn form_name(&self) -> Option<&str> {
        str::from_utf8(self.form_name_bytes()?).ok()
    }

    /// The name of the form's field, whatever its bytes.
    pub fn form_name_bytes(&self) -> Option<&[u8]> {
        self.form_name.as_deref()
    }

    /// The name that the sender gave the file, if the part is one. It need not be UTF-8.
    ///
    /// It has no directory and no control character, and is never empty, `.` or `..`, so joining it
    /// to a directory gives a path in that directory. It may be that of a file which is already there.
    #[doc(alias = "FileName")]
    pub fn file_name(&self) -> Option<&OsStr> {
        self.file_name.as_deref()
    }
}

impl<R: Read> Read for Part<'_, R> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buf)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: Read> BufRead for Part<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let len = self.reader.find_content().map_err(Error::into_io)?;
        Ok(&self.reader.unread()[..len])
    }

    fn consume(&mut self, count: usize) {
        let count = count.min(self.reader.content);
        self.reader.start += count;
        self.reader.content -= count;
    }
}

/// Writes a multipart body. Call [`close`](Self::close) after the last part.
///
/// To upload a large form, write it to an [`io::pipe`](crate::io::pipe) on another goroutine, and
/// send the other end as a [`Body::from_reader`](super::Body::from_reader).
#[derive(Debug)]
pub struct Writer<W> {
    sink: W,
    boundary: String,
    has_parts: bool,
}

impl<W: Write> Writer<W> {
    /// A writer with a random boundary.
    #[doc(alias = "NewWriter")]
    pub fn new(sink: W) -> Self {
        // Whoever could predict the boundary could add parts. These hashes have secret keys.
        let keys = RandomState::new();
        Self {
            sink,
            boundary: format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1)),
            has_parts: false,
        }
    }

    /// The boundary, for a `Content-Type` other than that of a form.
    #[doc(alias = "Boundary")]
    pub fn boundary(&self) -> &str {
        &self.boundary
    }

    /// The `Content-Type` of a form with this boundary.
    #[doc(alias = "FormDataContentType")]
    pub fn content_type(&self) -> String {
        format!("multipart/form-data; boundary={}", self.boundary)
    }

    /// Begins a part with `headers`, and returns where to write its content.
    ///
    /// # Errors
    ///
    /// Those of writing.
    #[doc(alias = "CreatePart")]
    pub fn create_part(&mut self, headers: &HeaderMap) -> Result<&mut W> {
        let mut head = self.delimiter("\r\n").into_bytes();
        http1::encode_fields(&mut head, headers, &[]);
        head.extend(b"\r\n");
        self.has_parts = true;
        self.sink.write_all(&head)?;
        Ok(&mut self.sink)
    }

    /// Writes a field of a form.
    ///
    /// # Errors
    ///
    /// Those of writing, or `name` has a control character other than a tab or a line end.
    #[doc(alias("WriteField", "CreateFormField"))]
    pub fn write_field(&mut self, name: &str, value: impl AsRef<[u8]>) -> Result<()> {
        let mut headers = HeaderMap::new();
        let disposition = format!("form-data; name={}", quote(name));
        fields::set(&mut headers, CONTENT_DISPOSITION, disposition)?;
        Ok(self.create_part(&headers)?.write_all(value.as_ref())?)
    }

    /// Begins a file of a form, as `application/octet-stream`, and returns where to write it.
    ///
    /// # Errors
    ///
    /// Those of [`write_field`](Self::write_field).
    #[doc(alias = "CreateFormFile")]
    pub fn create_form_file(&mut self, name: &str, file_name: &str) -> Result<&mut W> {
        let mut headers = HeaderMap::new();
        let (name, file_name) = (quote(name), quote(file_name));
        let disposition = format!("form-data; name={name}; filename={file_name}");
        fields::set(&mut headers, CONTENT_DISPOSITION, disposition)?;
        fields::set(&mut headers, CONTENT_TYPE, "application/octet-stream")?;
        self.create_part(&headers)
    }

    /// Ends the body, and returns what it was written to.
    ///
    /// # Errors
    ///
    /// Those of writing.
    #[doc(alias = "Close")]
    pub fn close(mut self) -> Result<W> {
        self.sink.write_all(self.delimiter("--\r\n").as_bytes())?;
        Ok(self.sink)
    }

    fn delimiter(&self, after: &str) -> String {
        let before = if self.has_parts { "\r\n" } else { "" };
        format!("{before}--{}{after}", self.boundary)
    }
}

fn malformed(cause: impl fmt::Display) -> Error {
    let error = Error::new(ErrorKind::InvalidData, format!("multipart: {cause}"));
    error.with_status(StatusCode::BAD_REQUEST)
}

/// Joins each indented line to the one before it, with one space between them.
fn unfold(header: &[u8]) -> Vec<u8> {
    let mut joined: Vec<u8> = Vec::with_capacity(header.len());
    for line in header.split_inclusive(|&byte| byte == b'\n') {
        let mut text = line;
        while let [b' ' | b'\t', rest @ ..] = text {
            text = rest;
        }
        if text.len() < line.len() {
            joined.truncate(joined.trim_ascii_end().len());
            joined.push(b' ');
        }
        joined.extend_from_slice(text);
    }
    joined
}

fn parse_header(header: &[u8]) -> Result<HeaderMap> {
    let mut parsed = [httparse::EMPTY_HEADER; MAX_FIELDS];
    let status = httparse::parse_headers(header, &mut parsed).map_err(malformed)?;
    let httparse::Status::Complete((_, parsed)) = status else {
        return Err(malformed("the header of a part has no end"));
    };
    http1::field_map(parsed, Bytes::copy_from_slice).ok_or_else(|| malformed("invalid header"))
}

fn quote(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", escaped.replace('\r', "%0D").replace('\n', "%0A"))
}

/// The parameters of a value such as `form-data; name="photo"`, by their names in lower case.
struct Parameters(BTreeMap<Vec<u8>, Vec<u8>>);

impl Parameters {
    /// Stops at a malformed parameter. Of two with one name, the first counts.
    fn parse(mut rest: &[u8]) -> Self {
        let mut found = BTreeMap::new();
        while let Some((name, value)) = next_parameter(&mut rest) {
            found.entry(name.to_ascii_lowercase()).or_insert(value);
        }
        Self(found)
    }

    /// RFC 2231 gives a value two more forms, which are preferred to the plain one. `name*` is
    /// escaped. `name*0`, `name*1` and so on are pieces, and another star marks an escaped one.
    fn get(&self, name: &str) -> Option<Vec<u8>> {
        let find = |suffix: &str| self.0.get([name, suffix].concat().as_bytes());
        let plain = find("").cloned();
        let mut joined = match (find("*").or(find("*0*")), find("*0")) {
            (Some(first), _) => match unescape_first(first) {
                Some((is_utf8, piece)) if is_utf8 || plain.is_none() => piece,
                _ => return plain,
            },
            (None, Some(first)) => first.clone(),
            (None, None) => return plain,
        };
        if find("*").is_none() {
            for number in 1.. {
                match (find(&format!("*{number}")), find(&format!("*{number}*"))) {
                    (Some(piece), _) => joined.extend(piece),
                    (None, Some(escaped)) => joined.extend(percent_decode(escaped)),
                    (None, None) => break,
                }
            }
        }
        Some(joined)
    }
}

/// Takes the next name and its unquoted value off `rest`.
fn next_parameter<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Vec<u8>)> {
    let (name, after) = split_once(split_once(rest, b';')?.1, b'=')?;
    let Some(mut quoted) = after.trim_ascii_start().strip_prefix(b"\"") else {
        let token = split_once(after, b';').map_or(after, |(token, _)| token);
        *rest = &after[token.len()..];
        return Some((name.trim_ascii(), token.trim_ascii().to_vec()));
    };
    let mut value = Vec::new();
    loop {
        match quoted {
            [] => return None,
            [b'"', after @ ..] => {
                *rest = after;
                return Some((name.trim_ascii(), value));
            }
            // Any other backslash stands for itself, since browsers do not escape one.
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] | [byte, after @ ..] => {
                value.push(*byte);
                quoted = after;
            }
        }
    }
}

/// Decodes `charset'language'escaped`, and tells whether the charset is UTF-8 or a subset of it.
fn unescape_first(piece: &[u8]) -> Option<(bool, Vec<u8>)> {
    let (charset, rest) = split_once(piece, b'\'')?;
    let (_language, escaped) = split_once(rest, b'\'')?;
    let is_utf8 = matches!(&charset.to_ascii_lowercase()[..], b"utf-8" | b"us-ascii");
    Some((is_utf8, percent_decode(escaped).collect()))
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let position = memchr::memchr(separator, bytes)?;
    Some((&bytes[..position], &bytes[position + 1..]))
}

fn safe_file_name(path: &[u8]) -> OsString {
    let start = memchr::memrchr2(b'/', b'\\', path).map_or(0, |slash| slash + 1);
    if matches!(&path[start..], b"" | b"." | b"..") {
        return "_".into();
    }
    let mut name = Vec::new();
    for chunk in path[start..].utf8_chunks() {
        name.extend(chunk.valid().replace(char::is_control, "_").bytes());
        name.extend(chunk.invalid());
    }
    OsString::from_vec(name)
}
