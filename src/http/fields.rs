//! Reading and setting the fields of a header, and what they and the status say of a message.

use http::header::{CONNECTION, CONTENT_LENGTH, COOKIE, TE, TRAILER, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::error::{Error, Result};

/// Fields that describe one response, tell caches to keep it, or take effect in the client. They
/// would be wrong in the error that replaces it.
const FIELDS_OF_SUCCESS: [&str; 22] = [
    "accept-ranges",
    "cache-control",
    "cdn-cache-control",
    "content-digest",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-location",
    "content-range",
    "etag",
    "expires",
    "last-modified",
    "location",
    "refresh",
    "repr-digest",
    "set-cookie",
    "surrogate-control",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-accel-redirect",
    "x-sendfile",
];

/// The first value of `name`, if it is UTF-8.
pub(super) fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// Replaces the values of `name` with `value`, if both are valid.
pub(super) fn set(
    headers: &mut HeaderMap,
    name: impl TryInto<HeaderName, Error: Into<http::Error>>,
    value: impl AsRef<[u8]>,
) -> Result<()> {
    let name = name.try_into().map_err(Into::into)?;
    let value = HeaderValue::from_bytes(value.as_ref())
        .map_err(|error| Error::from(error).prefixed(format_args!("http: set {name}")))?;
    headers.insert(name, value);
    Ok(())
}

/// What comes before the parameters of a value such as `Text/HTML; charset=utf-8`, in lower case.
pub(super) fn media_type(value: &str) -> String {
    let before = value.split_once(';').map_or(value, |(before, _)| before);
    before.trim_ascii().to_ascii_lowercase()
}

/// The comma-separated items of every field called `name`.
pub(super) fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lists = headers.get_all(name).into_iter();
    lists
        .flat_map(|list| list.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// Whether `token` is among the [`items`], in any case.
pub(super) fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    items(headers, name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// Removes the fields that are about one HTTP/1 conn, which HTTP/2 forbids.
pub(super) fn remove_conn_fields(headers: &mut HeaderMap) {
    static CONN_FIELDS: [HeaderName; 6] = [
        CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        TE,
        TRANSFER_ENCODING,
        UPGRADE,
    ];
    // A header has few fields, and comparing names costs less than hashing them.
    if headers.keys().any(|name| CONN_FIELDS.contains(name)) {
        for name in &CONN_FIELDS {
            headers.remove(name);
        }
    }
}

/// Over HTTP/2, browsers send each cookie as a field of its own so that it compresses. This joins
/// them into the one field that handlers and HTTP/1 servers expect.
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let cookies = headers.get_all(COOKIE);
    if cookies.iter().nth(1).is_some() {
        let joined = Vec::from_iter(cookies.iter().map(HeaderValue::as_bytes)).join(&b"; "[..]);
        let mut joined = HeaderValue::try_from(joined).expect("each part is a valid value");
        joined.set_sensitive(cookies.iter().any(HeaderValue::is_sensitive));
        headers.insert(COOKIE, joined);
    }
}

pub(super) fn allows_body(status: StatusCode) -> bool {
    !status.is_informational()
        && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

pub(super) fn declared_trailers(headers: &HeaderMap) -> impl Iterator<Item = HeaderName> {
    items(headers, TRAILER).filter_map(|name| HeaderName::from_bytes(name).ok())
}

/// The codings that a handler says it has applied to the body.
pub(super) fn transfer_codings(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    const NO_CODING: [&[u8]; 3] = [b"", b"chunked", b"identity"];
    items(headers, TRANSFER_ENCODING)
        .filter(|coding| !NO_CODING.iter().any(|it| coding.eq_ignore_ascii_case(it)))
}

pub(super) fn has_transfer_coding(headers: &HeaderMap) -> bool {
    transfer_codings(headers).next().is_some()
}

/// Removes the fields that would be wrong in an error's reply.
pub(super) fn remove_success_fields(headers: &mut HeaderMap) {
    remove_declared_trailers(headers);
    for name in FIELDS_OF_SUCCESS {
        headers.remove(name);
    }
}

/// Removes the fields that the `Trailer` field names.
pub(super) fn remove_declared_trailers(headers: &mut HeaderMap) {
    for name in Vec::from_iter(declared_trailers(headers)) {
        headers.remove(name);
    }
}

/// Whether a response with `status` has another after it.
pub(super) fn is_interim(status: StatusCode) -> bool {
    status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS
}

/// The `Content-Length`, if it is a number.
pub(super) fn declared_len(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
