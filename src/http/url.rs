//! URLs by the rules of Go's `net/url`, which are those of RFC 3986.
//!
//! A URL means what it says. Unlike a browser's parser, this one removes no dot segment, takes no
//! backslash for a slash and reads no number as an address. It escapes only the bytes that cannot
//! stand where they are, and leaves every other as it was written.
//!
//! ```
//! use gonet::http::Values;
//! use gonet::http::url::{self, Url};
//!
//! let mut url = Url::parse("https://example.com/v1")?.join_path(["users", &url::path_escape("a/b")])?;
//! url.set_query(&Values::from_iter([("q", "rust & go")]));
//! assert_eq!(url.to_string(), "https://example.com/v1/users/a%2Fb?q=rust+%26+go");
//! assert_eq!(url.resolve("../groups")?.to_string(), "https://example.com/v1/groups");
//! # Ok::<(), gonet::http::Error>(())
//! ```

use std::borrow::Cow;
use std::fmt;
use std::io::ErrorKind;
use std::net::Ipv6Addr;
use std::str::FromStr;

use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use super::error::{Error, Result};
pub use super::form::query_escape;
use super::form::{ESCAPED_IN_VALUE, Values};

const ESCAPED_IN_SEGMENT: &AsciiSet = &ESCAPED_IN_VALUE
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b':')
    .remove(b'=')
    .remove(b'@');
/// What the target of a request cannot hold anywhere.
const INVALID_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');
const INVALID_IN_FRAGMENT: &AsciiSet = &INVALID_IN_QUERY
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
const INVALID_IN_PATH: &AsciiSet = &INVALID_IN_FRAGMENT.add(b'?');

/// A URL, or a reference that is relative to one. Its `Display` is its text, and its `Debug` hides
/// the password.
///
/// A request's target is a [`Uri`], which has no fragment. Each type converts to the other.
#[doc(alias("URL", "Redacted"))]
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Url {
    // Each part is kept as it is written, with its escapes.
    scheme: Option<String>,
    userinfo: Option<String>,
    /// With the port. It is `None` if the URL has no `//`.
    host: Option<String>,
    path: String,
    query: Option<String>,
    fragment: Option<String>,
}

/// Why some text is not a URL, in Go's words.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum UrlError {
    #[error("invalid control character in URL")]
    Control,
    #[error("missing protocol scheme")]
    NoScheme,
    #[error("unsupported protocol scheme {0:?}")]
    Scheme(String),
    #[error("first path segment in URL cannot contain colon")]
    Colon,
    #[error("invalid userinfo")]
    Userinfo,
    #[error("no Host in request URL")]
    NoHost,
    #[error("invalid character {0:?} in host name")]
    HostCharacter(String),
    #[error("invalid international host name")]
    International,
    #[error("missing ']' in host")]
    Bracket,
    #[error("invalid IP-literal")]
    IpLiteral,
    #[error("invalid port {0:?} after host")]
    Port(String),
    #[error("invalid URL escape {0:?}")]
    Escape(String),
}

impl From<UrlError> for Error {
    fn from(error: UrlError) -> Self {
        Self::new(ErrorKind::InvalidInput, error)
    }
}

impl Url {
    /// Parses an absolute URL or a relative reference.
    ///
    /// # Errors
    ///
    /// `text` has a control character, a malformed host or port, or a malformed escape outside its
    /// query.
    #[doc(alias("Parse", "ParseRequestURI"))]
    pub fn parse(text: &str) -> Result<Self> {
        Self::split(text).map_err(|error| name_text(error.into(), text))
    }

    /// Like [`parse`](Self::parse), with an error that does not quote the text.
    pub(super) fn split(text: &str) -> std::result::Result<Self, UrlError> {
        let (text, fragment) = cut(text, '#');
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err(UrlError::Control);
        }
        let (text, query) = cut(text, '?');
        let (scheme, mut path) = split_scheme(text)?;
        let mut url = Self {
            scheme: scheme.map(str::to_ascii_lowercase),
            query: query.map(|query| escape(query, INVALID_IN_QUERY).into_owned()),
            ..Self::default()
        };
        if let Some(rest) = path.strip_prefix("//")
            && (scheme.is_some() || !rest.starts_with('/'))
        {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            url.set_authority(authority)?;
        }
        check_escapes(path)?;
        url.path = escape_path(path).into_owned();
        if let Some(fragment) = fragment.filter(|fragment| !fragment.is_empty()) {
            check_escapes(fragment)?;
            url.fragment = Some(escape(fragment, INVALID_IN_FRAGMENT).into_owned());
        }
        Ok(url)
    }

    fn set_authority(&mut self, authority: &str) -> std::result::Result<(), UrlError> {
        let (userinfo, host) = match authority.rsplit_once('@') {
            Some((userinfo, host)) => (Some(userinfo), host),
            None => (None, authority),
        };
        check_host(host)?;
        self.host = Some(host.to_owned());
        if let Some(userinfo) = userinfo {
            let is_valid = |c: char| is_name_character(c) || matches!(c, ':' | '@');
            if !userinfo.chars().all(is_valid) {
                return Err(UrlError::Userinfo);
            }
            check_escapes(userinfo)?;
            self.userinfo = Some(userinfo.replace('@', "%40"));
        }
        Ok(())
    }

    /// The scheme, in lower case. A relative reference has none.
    #[doc(alias("Scheme", "IsAbs"))]
    pub fn scheme(&self) -> Option<&str> {
        self.scheme.as_deref()
    }

    /// The user before the `@`, decoded.
    #[doc(alias("User", "Username", "Userinfo"))]
    pub fn username(&self) -> Option<Vec<u8>> {
        let (username, _) = cut(self.userinfo.as_ref()?, ':');
        Some(percent_decode(username.as_bytes()).collect())
    }

    /// The password before the `@`, decoded.
    #[doc(alias = "Password")]
    pub fn password(&self) -> Option<Vec<u8>> {
        let (_, password) = self.userinfo.as_ref()?.split_once(':')?;
        Some(percent_decode(password.as_bytes()).collect())
    }

    /// The host and its port, as they were written. It is empty if there is no host.
    #[doc(alias = "Host")]
    pub fn host(&self) -> &str {
        self.host.as_deref().unwrap_or_default()
    }

    /// The [host](Self::host) without its port, or the brackets of an IPv6 address.
    #[doc(alias = "Hostname")]
    pub fn hostname(&self) -> &str {
        split_port(self.host()).0.trim_matches(['[', ']'])
    }

    /// The digits of the port, if the URL names one.
    #[doc(alias = "Port")]
    pub fn port(&self) -> Option<&str> {
        let port = split_port(self.host()).1.strip_prefix(':');
        port.filter(|port| !port.is_empty())
    }

    /// The path, with its escapes. [`path_unescape`] decodes it.
    #[doc(alias("Path", "EscapedPath", "RawPath", "Opaque"))]
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The text after the `?`, with its escapes. [`Values::parse`] decodes it.
    #[doc(alias("Query", "RawQuery"))]
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// Replaces the query. With no values, the URL has no `?`.
    pub fn set_query(&mut self, values: &Values) {
        self.query = Some(values.encode()).filter(|query| !query.is_empty());
    }

    /// The text after the `#`, with its escapes.
    #[doc(alias("Fragment", "EscapedFragment"))]
    pub fn fragment(&self) -> Option<&str> {
        self.fragment.as_deref()
    }

    /// The URL that `reference` names in a document at this one.
    ///
    /// # Errors
    ///
    /// Those of [`parse`](Self::parse).
    #[doc(alias("ResolveReference", "join"))]
    pub fn resolve(&self, reference: &str) -> Result<Self> {
        Ok(self.resolve_parsed(Self::parse(reference)?))
    }

    pub(super) fn resolve_parsed(&self, mut url: Self) -> Self {
        if url.scheme.is_some() && !url.path.starts_with('/') {
            // It has no path, or one without segments, as in `mailto:a@example.com`.
            return url;
        }
        if url.scheme.is_none() && url.host().is_empty() && url.userinfo.is_none() {
            url.userinfo.clone_from(&self.userinfo);
            url.host.clone_from(&self.host);
            if url.path.is_empty() {
                url.path.clone_from(&self.path);
                if url.query.is_none() {
                    url.query.clone_from(&self.query);
                    url.fragment = url.fragment.or_else(|| self.fragment.clone());
                }
            } else if !url.path.starts_with('/') {
                let directory = self.path.trim_end_matches(|c| c != '/');
                url.path.insert_str(0, directory);
            }
        }
        url.scheme = url.scheme.or_else(|| self.scheme.clone());
        url.path = remove_dot_segments(&url.path);
        url
    }

    /// This URL with `elements` added to its path, which is then cleaned of `.`, `..` and repeated
    /// slashes.
    ///
    /// An element is a path, so its slashes, dots and escapes count. Give a user's text to
    /// [`path_escape`] first, and refuse it if it is `..`.
    ///
    /// # Errors
    ///
    /// An element has a malformed escape.
    #[doc(alias = "JoinPath")]
    pub fn join_path(&self, elements: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut joined = self.path.clone();
        let mut has_trailing_slash = joined.is_empty() || joined.ends_with('/');
        for element in elements {
            let element = element.as_ref();
            check_escapes(element)?;
            joined.extend(["/", &escape_path(element)]);
            has_trailing_slash = element.ends_with('/');
        }
        if !has_trailing_slash {
            joined.truncate(joined.trim_end_matches('/').len());
        }
        let mut path = clean_path(&joined).into_owned();
        let is_relative = !self.path.starts_with('/') && (self.host.is_none() || path == "/");
        if is_relative && !(has_trailing_slash && path == "/") {
            path.remove(0);
        }
        let mut url = self.clone();
        url.path = path;
        Ok(url)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(scheme) = &self.scheme {
            write!(f, "{scheme}:")?;
        }
        match (&self.userinfo, &self.host) {
            (Some(userinfo), Some(host)) => write!(f, "//{userinfo}@{host}")?,
            (None, Some(host)) => write!(f, "//{host}")?,
            // The first segment must not pass for a scheme.
            (_, None) if self.scheme.is_none() && cut(&self.path, '/').0.contains(':') => {
                f.write_str("./")?;
            }
            // Nor for a host. With no scheme, three slashes are read as a path.
            (_, None)
                if self.path.starts_with("//")
                    && (self.scheme.is_some() || !self.path.starts_with("///")) =>
            {
                f.write_str("/.")?;
            }
            (_, None) => {}
        }
        f.write_str(&self.path)?;
        if let Some(query) = &self.query {
            write!(f, "?{query}")?;
        }
        if let Some(fragment) = &self.fragment {
            write!(f, "#{fragment}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", redact(&self.to_string()))
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl From<&Uri> for Url {
    fn from(uri: &Uri) -> Self {
        let authority = uri.authority().map(|authority| authority.as_str());
        let credentials = authority.and_then(|authority| authority.rsplit_once('@'));
        Self {
            scheme: uri.scheme_str().map(str::to_ascii_lowercase),
            userinfo: credentials.map(|(userinfo, _)| userinfo.to_owned()),
            host: credentials
                .map(|(_, host)| host)
                .or(authority)
                .map(Into::into),
            path: escape_path(uri.path()).into_owned(),
            query: uri.query().map(Into::into),
            fragment: None,
        }
    }
}

/// The fragment is dropped, and an international host name takes its ASCII form. It fails unless
/// the URL has a scheme and a host, or is a path from the root.
impl TryFrom<&Url> for Uri {
    type Error = Error;

    fn try_from(url: &Url) -> Result<Self> {
        let mut text = String::with_capacity(url.host().len() + url.path.len() + 16);
        match url.scheme() {
            None if url.host.is_none() && url.path.starts_with('/') => {}
            Some(scheme) if !url.host().is_empty() => {
                text.extend([scheme, "://"]);
                if let Some(userinfo) = &url.userinfo {
                    text.extend([userinfo, "@"]);
                }
                text.push_str(&ascii_host(url.host())?);
            }
            Some("http" | "https") => return Err(UrlError::NoHost.into()),
            scheme => return Err(UrlError::Scheme(scheme.unwrap_or_default().into()).into()),
        }
        text.push_str(if url.path.is_empty() { "/" } else { &url.path });
        if let Some(query) = &url.query {
            text.extend(["?", query]);
        }
        Ok(text.try_into()?)
    }
}

/// Escapes text so that it is one segment of a path, whatever slashes it has.
#[doc(alias = "PathEscape")]
pub fn path_escape(text: impl AsRef<[u8]>) -> String {
    percent_encode(text.as_ref(), ESCAPED_IN_SEGMENT).collect()
}

/// Undoes [`query_escape`]. The bytes need not be UTF-8.
///
/// # Errors
///
/// A `%` is not followed by two hexadecimal digits.
#[doc(alias = "QueryUnescape")]
pub fn query_unescape(text: &str) -> Result<Vec<u8>> {
    check_escapes(text)?;
    path_unescape(&text.replace('+', " "))
}

/// Undoes [`path_escape`]. The bytes need not be UTF-8.
///
/// # Errors
///
/// A `%` is not followed by two hexadecimal digits.
#[doc(alias = "PathUnescape")]
pub fn path_unescape(text: &str) -> Result<Vec<u8>> {
    check_escapes(text)?;
    Ok(percent_decode(text.as_bytes()).collect())
}

/// Parses the target of a request: an absolute URL, a path from the root, `*`, or the `host:port`
/// of a `CONNECT`.
pub(super) fn parse_target(text: &str) -> Result<Uri> {
    let parse = || {
        if !text.contains(['/', '?', '#']) {
            return Ok(text.parse()?);
        }
        if !text.starts_with("//") {
            return Uri::try_from(&Url::split(text)?);
        }
        // With no scheme before them, the two slashes begin a path.
        let mut url = Url::split(&format!("//{text}"))?;
        url.path.drain(..2);
        Uri::try_from(&url)
    };
    parse().map_err(|error| name_text(error, text))
}

fn name_text(error: Error, text: &str) -> Error {
    error.prefixed(format_args!("parse {:?}", redact(text)))
}

/// Hides the password of a URL, which need not be well formed.
pub(super) fn redact(text: &str) -> Cow<'_, str> {
    if let Some((scheme, rest)) = text.split_once("//")
        && let Some((userinfo, _)) = cut(rest, '/').0.rsplit_once('@')
        && let Some((username, _)) = userinfo.split_once(':')
    {
        return format!("{scheme}//{username}:***{}", &rest[userinfo.len()..]).into();
    }
    text.into()
}

/// Escapes the bytes that a path cannot hold. Its slashes and its escapes stay.
pub(super) fn escape_path(path: &str) -> Cow<'_, str> {
    escape(path, INVALID_IN_PATH)
}

fn escape<'a>(text: &'a str, set: &'static AsciiSet) -> Cow<'a, str> {
    percent_encode(text.as_bytes(), set).into()
}

/// Checks that every `%` begins an escape.
pub(super) fn check_escapes(text: &str) -> std::result::Result<(), UrlError> {
    for (start, _) in text.match_indices('%') {
        let digits = text.as_bytes().get(start + 1..start + 3);
        if !digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)) {
            return Err(UrlError::Escape(text[start..].chars().take(3).collect()));
        }
    }
    Ok(())
}

/// Checks a host with an optional port. Only an IPv6 address may stand in brackets.
pub(super) fn check_host(host: &str) -> std::result::Result<(), UrlError> {
    let (name, port) = split_port(host);
    let literal = match name.strip_prefix('[') {
        Some(rest) => Some(rest.strip_suffix(']').ok_or(UrlError::Bracket)?),
        None if host.contains('[') => return Err(UrlError::IpLiteral),
        None => None,
    };
    let mut port_bytes = port.bytes();
    if port_bytes.next().is_some_and(|first| first != b':')
        || !port_bytes.all(|byte| byte.is_ascii_digit())
    {
        return Err(UrlError::Port(port.into()));
    }
    let text = match literal {
        Some(literal) => {
            let zoned = literal.split_once("%25");
            let (ip, zone) = zoned.filter(|it| !it.1.is_empty()).unwrap_or((literal, ""));
            ip.parse::<Ipv6Addr>().map_err(|_| UrlError::IpLiteral)?;
            zone
        }
        None => name,
    };
    if let Some(invalid) = text
        .chars()
        .find(|&c| c.is_ascii() && !is_name_character(c))
    {
        return Err(UrlError::HostCharacter(invalid.into()));
    }
    check_escapes(text)?;
    // An escape in a name is for UTF-8 alone, so that it cannot hide a delimiter.
    for (start, _) in name.match_indices('%') {
        if literal.is_none() && name.as_bytes()[start + 1] < b'8' {
            return Err(UrlError::Escape(name[start..start + 3].into()));
        }
    }
    Ok(())
}

/// Whether `c` may stand in a registered name of RFC 3986.
fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=%".contains(c)
}

/// The form of a host that goes into DNS and into a request. Its port stays. As in Go, a name that
/// is ASCII already is left exactly as it is.
pub(super) fn ascii_host(host: &str) -> std::result::Result<Cow<'_, str>, UrlError> {
    if host.starts_with('[') || host.is_ascii() && !host.contains('%') {
        return Ok(host.into());
    }
    let (name, port) = split_port(host);
    let decoded = Vec::from_iter(percent_decode(name.as_bytes()));
    match idna::domain_to_ascii_cow(&decoded, idna::AsciiDenyList::URL) {
        Ok(ascii) if !ascii.is_empty() => Ok(format!("{ascii}{port}").into()),
        _ => Err(UrlError::International),
    }
}

/// Splits `host` before the colon of its port.
fn split_port(host: &str) -> (&str, &str) {
    let end = match host.starts_with('[') {
        true => host.find(']').map(|bracket| bracket + 1),
        false => host.find(':'),
    };
    host.split_at(end.unwrap_or(host.len()))
}

fn split_scheme(text: &str) -> std::result::Result<(Option<&str>, &str), UrlError> {
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && (name.chars()).all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
    };
    match text.split_once(':') {
        Some(("", _)) => Err(UrlError::NoScheme),
        Some((name, rest)) if is_scheme(name) => Ok((Some(name), rest)),
        Some((name, _)) if !name.contains('/') => Err(UrlError::Colon),
        _ => Ok((None, text)),
    }
}

/// The text before the first `separator`, and that after it if there is one.
fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

/// Removes `.` and `..` as resolving a reference does, which keeps empty segments.
fn remove_dot_segments(path: &str) -> String {
    if path.is_empty() {
        return String::new();
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    if matches!(path.rsplit('/').next(), Some("." | "..")) {
        segments.push("");
    }
    let joined = segments.join("/");
    match joined.starts_with('/') {
        true => joined,
        false => format!("/{joined}"),
    }
}

/// Removes empty, `.` and `..` segments, and keeps a trailing slash. A clean path is borrowed.
pub(super) fn clean_path(path: &str) -> Cow<'_, str> {
    let is_suspect = |pair: &[u8]| matches!(pair, b"//" | b"/.");
    if path.starts_with('/') && !path.as_bytes().windows(2).any(is_suspect) {
        return path.into();
    }
    let mut cleaned = String::with_capacity(path.len() + 1);
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => cleaned.truncate(cleaned.rfind('/').unwrap_or(0)),
            name => cleaned.extend(["/", name]),
        }
    }
    if cleaned.is_empty() || path.ends_with('/') {
        cleaned.push('/');
    }
    cleaned.into()
}
