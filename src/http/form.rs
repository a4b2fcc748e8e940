//! `Values`: the pairs of a query or a form.

use std::io::ErrorKind;

use super::error::{Error, Result};

/// An empty pair takes 48 bytes in memory and two on the wire, so their number needs a limit.
const MAX_PAIRS: usize = 10_000;

/// The names and values of a query or a form, in their order. A name may occur more than once.
///
/// ```
/// use gonet::http::Values;
///
/// let values = Values::parse("tag=a&q=rust+%26+go&tag=b")?;
/// assert_eq!(values.get("q"), Some("rust & go"));
/// assert_eq!(values.get_all("tag").collect::<Vec<_>>(), ["a", "b"]);
/// assert_eq!(Values::from_iter([("q", "a b")]).encode(), "q=a+b");
/// # Ok::<(), gonet::http::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(Vec<(String, String)>);

impl Values {
    /// Decodes `application/x-www-form-urlencoded` text as browsers do: a malformed escape stays as
    /// it is, and bytes that are not UTF-8 become U+FFFD.
    ///
    /// # Errors
    ///
    /// There are more than 10,000 pairs.
    #[doc(alias = "ParseQuery")]
    pub fn parse(encoded: impl AsRef<[u8]>) -> Result<Self> {
        let mut pairs = form_urlencoded::parse(encoded.as_ref());
        let values = pairs.by_ref().take(MAX_PAIRS).collect();
        if pairs.next().is_some() {
            let text = format!("http: a query or form has more than {MAX_PAIRS} values");
            return Err(Error::new(ErrorKind::InvalidData, text));
        }
        Ok(values)
    }

    /// The first value of `name`.
    #[doc(alias("Get", "Has"))]
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).next()
    }

    /// Every value of `name`.
    pub fn get_all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let pairs = self.iter();
        pairs.filter_map(move |(key, value)| (key == name).then_some(value))
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The pairs as a query or the body of a form.
    #[doc(alias = "Encode")]
    pub fn encode(&self) -> String {
        let mut serializer = form_urlencoded::Serializer::new(String::new());
        serializer.extend_pairs(&self.0).finish()
    }
}

impl<N: Into<String>, V: Into<String>> Extend<(N, V)> for Values {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, pairs: I) {
        let pairs = pairs.into_iter();
        self.0
            .extend(pairs.map(|(name, value)| (name.into(), value.into())));
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut values = Self::default();
        values.extend(pairs);
        values
    }
}
