//! Reading and setting the fields of a header.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::error::{Error, Result};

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
