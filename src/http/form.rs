//! `Values`: the pairs of a query or a form.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::iter;

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::error::{Error, Result};

/// All but the unreserved characters of RFC 3986.
pub(super) const ESCAPED_IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// An empty pair takes 64 bytes in memory and two on the wire, so their number needs a limit.
const MAX_PAIRS: usize = 10_000;

/// The names and values of a query or a form, in their order. A name may occur more than once.
///
/// ```
/// use gonet::http::Values;
///
/// let mut values = Values::parse("tag=a&q=rust+%26+go&tag=b&hash=%9f%01")?;
/// assert_eq!(values.get("q"), Some("rust & go"));
/// assert_eq!(values.get_all("tag").collect::<Vec<_>>(), ["a", "b"]);
/// assert_eq!(values.get_bytes("hash"), Some(&b"\x9f\x01"[..]));
/// values.set("q", "a b");
/// values.del("tag");
/// assert_eq!(values.encode(), "q=a+b&hash=%9F%01");
/// # Ok::<(), gonet::http::Error>(())
/// ```
///
/// Names and values are bytes, as they are in Go, and no call alters one. The calls that return
/// text leave out what is not UTF-8, and [`get_bytes`](Self::get_bytes) and
/// [`iter_bytes`](Self::iter_bytes) return everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(Vec<(Bytes, Bytes)>);

impl Values {
    /// Decodes `application/x-www-form-urlencoded` text. As in a browser, a malformed escape or a
    /// semicolon stays as it is.
    ///
    /// # Errors
    ///
    /// There are more than 10,000 pairs.
    #[doc(alias = "ParseQuery")]
    pub fn parse(encoded: impl AsRef<[u8]>) -> Result<Self> {
        let encoded = encoded.as_ref();
        // Decoding never adds bytes, so one allocation holds every name and value.
        let mut buffer = BytesMut::with_capacity(encoded.len());
        let mut store = |part| {
            buffer.extend_from_slice(&decode(part));
            buffer.split().freeze()
        };
        let mut pairs = Vec::new();
        for (name, value) in encoded_pairs(encoded) {
            if pairs.len() == MAX_PAIRS {
                let text = format!("http: a query or form has more than {MAX_PAIRS} values");
                let error = Error::new(ErrorKind::InvalidData, text);
                return Err(error.with_status(StatusCode::BAD_REQUEST));
            }
            pairs.push((store(name), store(value)));
        }
        Ok(Self(pairs))
    }

    /// The first value of `name`, if it is UTF-8.
    #[doc(alias = "Get")]
    pub fn get(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.get_bytes(name)?).ok()
    }

    /// The first value of `name`, whatever its bytes.
    #[doc(alias = "Has")]
    pub fn get_bytes(&self, name: &str) -> Option<&[u8]> {
        let (_, value) = self.0.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// Every value of `name` that is UTF-8.
    pub fn get_all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let pairs = self.0.iter().filter(move |(key, _)| key == name);
        pairs.filter_map(|(_, value)| str::from_utf8(value).ok())
    }

    /// Every pair that is UTF-8.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter_bytes().filter_map(|(name, value)| {
            Some((str::from_utf8(name).ok()?, str::from_utf8(value).ok()?))
        })
    }

    /// Every pair.
    pub fn iter_bytes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Adds a pair at the end.
    #[doc(alias("Add", "append"))]
    pub fn add(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let name = Bytes::copy_from_slice(name.as_ref());
        self.0.push((name, Bytes::copy_from_slice(value.as_ref())));
    }

    /// Makes `value` the only value of `name`. It takes the place of the first.
    #[doc(alias("Set", "insert"))]
    pub fn set(&mut self, name: &str, value: impl AsRef<[u8]>) {
        let first = self.0.iter().position(|(key, _)| key == name);
        self.del(name);
        self.add(name, value);
        if let Some(first) = first {
            self.0[first..].rotate_right(1);
        }
    }

    /// Removes every value of `name`.
    #[doc(alias("Del", "remove"))]
    pub fn del(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    /// Orders the pairs by name, as Go's `Encode` does and as many signatures need. The values of
    /// one name keep their order.
    pub fn sort(&mut self) {
        self.0.sort_by(|(a, _), (b, _)| a.cmp(b));
    }

    /// The pairs, in their order, as a query or the body of a form.
    #[doc(alias = "Encode")]
    pub fn encode(&self) -> String {
        let mut encoded = String::new();
        for (name, value) in &self.0 {
            if !encoded.is_empty() {
                encoded.push('&');
            }
            encoded.extend([&query_escape(name), "=", &query_escape(value)]);
        }
        encoded
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }
}

impl<N: Into<String>, V: Into<String>> Extend<(N, V)> for Values {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, pairs: I) {
        for (name, value) in pairs {
            self.0.push((name.into().into(), value.into().into()));
        }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut values = Self::default();
        values.extend(pairs);
        values
    }
}

/// Escapes a name or a value for a query or a form. A space becomes `+`.
#[doc(alias = "QueryEscape")]
pub fn query_escape(text: impl AsRef<[u8]>) -> String {
    let pieces = percent_encode(text.as_ref(), ESCAPED_IN_VALUE);
    pieces
        .map(|piece| if piece == "%20" { "+" } else { piece })
        .collect()
}

/// The first value of `name` in `query`, decoded. No other value is.
pub(super) fn find_value<'a>(query: &'a str, name: &str) -> Option<Cow<'a, [u8]>> {
    let name = name.as_bytes();
    let is_name = |key: &[u8]| {
        // A key is decoded only from its first escape on, and most differ before that.
        let plain = iter::zip(key, name).take_while(|(a, b)| a == b && !is_special(**a));
        let count = plain.count();
        match key.get(count) {
            Some(&next) => is_special(next) && *decode(&key[count..]) == name[count..],
            None => count == name.len(),
        }
    };
    let (_, value) = encoded_pairs(query.as_bytes()).find(|(key, _)| is_name(key))?;
    Some(decode(value))
}

/// The same, if it is UTF-8.
pub(super) fn query_value<'a>(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
    match find_value(query, name)? {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
    }
}

fn encoded_pairs(encoded: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'&', encoded).chain([encoded.len()]);
    let pairs = ends.map(move |end| {
        let pair = &encoded[start..end];
        start = end + 1;
        pair
    });
    pairs.filter(|pair| !pair.is_empty()).map(|pair| {
        match pair.iter().position(|&byte| byte == b'=') {
            Some(equals) => (&pair[..equals], &pair[equals + 1..]),
            None => (pair, &[][..]),
        }
    })
}

fn is_special(byte: u8) -> bool {
    byte == b'%' || byte == b'+'
}

fn decode(part: &[u8]) -> Cow<'_, [u8]> {
    if !part.iter().copied().any(is_special) {
        return part.into();
    }
    let mut decoded = Vec::with_capacity(part.len());
    for word in part.split(|&byte| byte == b'+') {
        decoded.extend(percent_decode(word));
        decoded.push(b' ');
    }
    decoded.pop();
    decoded.into()
}
