//! Cleaning a path, and taking it apart into segments.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// The segment that stands for the slash at the end of a path.
pub(super) const TRAILING_SLASH: &[u8] = b"/";

/// The first segment of a path, decoded, and the path after it. `None` if the path is empty.
pub(super) fn split_first(path: &str) -> Option<(Cow<'_, [u8]>, &str)> {
    let path = path.strip_prefix('/')?;
    if path.is_empty() {
        return Some((TRAILING_SLASH.into(), ""));
    }
    let end = path.bytes().position(|byte| byte == b'/');
    let (segment, rest) = path.split_at(end.unwrap_or(path.len()));
    Some((decode(segment), rest))
}

/// Decodes percent escapes. Text with a malformed one is taken as it stands.
pub(super) fn decode(text: &str) -> Cow<'_, [u8]> {
    if text.bytes().any(|byte| byte == b'%') && has_valid_escapes(text) {
        percent_decode_str(text).into()
    } else {
        text.as_bytes().into()
    }
}

/// Whether two hexadecimal digits follow each `%`.
pub(super) fn has_valid_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| {
        matches!(after.as_bytes(), [a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit())
    })
}
