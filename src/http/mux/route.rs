//! What a request keeps of the pattern that it matched.

use std::str::Utf8Error;
use std::sync::Arc;

use http::Uri;
use http::uri::PathAndQuery;
use percent_encoding::percent_decode_str;

use super::pattern::{Pattern, Segment};

/// The matched pattern and the values of its wildcards.
///
/// A value without escapes is a slice of the path, which is found when it is asked for, so routing
/// such a request allocates nothing.
#[derive(Clone, Debug, Default)]
pub(in crate::http) struct Route {
    pattern: Option<Arc<Pattern>>,
    /// The path as it was matched, since a handler may change the request's. It is kept only if
    /// the pattern has a wildcard.
    path: Option<PathAndQuery>,
    /// Values that were decoded or set, by name. They outrank the path.
    values: Vec<(Box<str>, String)>,
}

impl Route {
    /// Records that `uri` matched `pattern`. It fails if a value, once decoded, is not UTF-8.
    pub(super) fn enter(&mut self, pattern: &Arc<Pattern>, uri: &Uri) -> Result<(), Utf8Error> {
        // Only a value that middleware has set, for a name of its own, passes through a mux.
        let outer = self.pattern.replace(Arc::clone(pattern));
        let wildcard_names = || outer.iter().chain([pattern]).flat_map(|it| it.names());
        self.values
            .retain(|(name, _)| wildcard_names().all(|taken| taken != &**name));
        self.path = None;
        if pattern.names().next().is_none() {
            return Ok(());
        }
        self.path = uri.path_and_query().cloned();
        if uri.path().contains('%') {
            for (name, value) in wildcards(pattern, uri.path()) {
                let value = percent_decode_str(value).decode_utf8()?;
                self.values.push((name.into(), value.into()));
            }
        }
        Ok(())
    }

    pub(in crate::http) fn pattern(&self) -> Option<&str> {
        Some(&self.pattern.as_ref()?.text)
    }

    pub(in crate::http) fn value(&self, name: &str) -> Option<&str> {
        if let Some((_, value)) = self.values.iter().find(|(known, _)| **known == *name) {
            return Some(value);
        }
        wildcards(self.pattern.as_ref()?, self.path.as_ref()?.path())
            .find_map(|(known, value)| (known == name).then_some(value))
    }

    pub(in crate::http) fn set_value(&mut self, name: &str, value: String) {
        self.values.retain(|(known, _)| **known != *name);
        self.values.push((name.into(), value));
    }
}

/// The name of each wildcard of `pattern`, with the part of `path` that it matches.
fn wildcards<'a>(pattern: &'a Pattern, path: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let segments = &pattern.segments;
    // The last part is all that is left, which is what `{name...}` matches.
    let parts = path.splitn(segments.len() + 1, '/').skip(1);
    let names = segments.iter().map(Segment::name);
    names
        .zip(parts)
        .filter_map(|(name, part)| Some((name?, part)))
}
