//! A pattern's syntax, how two patterns compare, and what a request keeps of the one that it matched.

use std::borrow::Cow;
use std::str::Utf8Error;
use std::sync::Arc;

use http::uri::PathAndQuery;
use http::{Method, Uri};
use percent_encoding::percent_decode_str;

use crate::http::url::{check_escapes, clean_path};

/// The segment that stands for the slash at the end of a path.
pub(super) const TRAILING_SLASH: &[u8] = b"/";

/// A parsed `[METHOD ][HOST]/PATH`.
#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) text: Box<str>,
    /// `None` matches every method.
    pub(super) method: Option<Method>,
    /// Empty matches every host.
    pub(super) host: Box<str>,
    /// There is at least one, and only the last can be [`Segment::Rest`].
    pub(super) segments: Box<[Segment]>,
}

#[derive(Debug)]
pub(super) enum Segment {
    /// Text with its escapes decoded. `{$}` is the literal [`TRAILING_SLASH`].
    Literal(Box<[u8]>),
    /// `{name}`.
    Wildcard(Box<str>),
    /// `{name...}`, or a trailing slash, which has no name.
    Rest(Option<Box<str>>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SyntaxError {
    #[error("empty pattern")]
    Empty,
    #[error("invalid method {0:?}")]
    Method(String),
    #[error("host/path missing /")]
    NoPath,
    #[error("host contains '{{' (missing initial '/'?)")]
    WildcardInHost,
    #[error("non-CONNECT pattern with unclean path can never match")]
    UncleanPath,
    #[error("bad wildcard segment (must start with '{{')")]
    TextBeforeWildcard,
    #[error("bad wildcard segment (must end with '}}')")]
    TextAfterWildcard,
    #[error("{{$}} not at end")]
    EndNotLast,
    #[error("{{...}} wildcard not at end")]
    RestNotLast,
    #[error("empty wildcard")]
    NoName,
    #[error("bad wildcard name {0:?}")]
    BadName(String),
    #[error("duplicate wildcard name {0:?}")]
    DuplicateName(String),
}

/// Why two patterns that some request matches cannot both be registered.
#[derive(Debug, thiserror::Error)]
pub(super) enum Conflict {
    #[error("they match the same requests")]
    Equivalent,
    #[error("both match {0:?}, and neither is more specific")]
    Overlap(String),
    #[error("one matches more methods, and the other matches more paths")]
    MethodAgainstPath,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, SyntaxError> {
        const BLANK: [char; 2] = [' ', '\t'];
        if text.is_empty() {
            return Err(SyntaxError::Empty);
        }
        let (method, target) = text.split_once(BLANK).unwrap_or(("", text));
        let method = match method.parse() {
            Ok(method) => Some(method),
            Err(_) if method.is_empty() => None,
            Err(_) => return Err(SyntaxError::Method(method.into())),
        };
        let target = target.trim_start_matches(BLANK);
        let (host, path) = target.split_at(target.find('/').ok_or(SyntaxError::NoPath)?);
        if host.contains('{') {
            return Err(SyntaxError::WildcardInHost);
        }
        if method.as_ref().is_some_and(|m| m != Method::CONNECT) && clean_path(path) != path {
            return Err(SyntaxError::UncleanPath);
        }

        let mut segments = Vec::<Segment>::new();
        let mut texts = path[1..].split('/').peekable();
        while let Some(text) = texts.next() {
            let segment = Segment::parse(text, texts.peek().is_none())?;
            if let Some(name) = segment.name()
                && segments.iter().any(|earlier| earlier.name() == Some(name))
            {
                return Err(SyntaxError::DuplicateName(name.into()));
            }
            segments.push(segment);
        }
        Ok(Self {
            text: text.into(),
            method,
            host: host.into(),
            segments: segments.into(),
        })
    }

    /// The names of the wildcards.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(Segment::name)
    }

    /// Whether it also matches the paths below its own.
    pub(super) fn is_subtree(&self) -> bool {
        matches!(self.segments.last(), Some(Segment::Rest(_)))
    }

    /// Whether the pattern matches `path` only because its last segment takes up what is left.
    pub(super) fn absorbs_part_of(&self, path: &str) -> bool {
        self.is_subtree()
            && !(path.ends_with('/') && path.matches('/').count() == self.segments.len())
    }

    /// Compares two patterns of one host that have a request in common. They can both be registered
    /// if one matches only a part of what the other does.
    pub(super) fn conflict_with(&self, other: &Self) -> Option<Conflict> {
        let (own, others) = (self.method.as_ref(), other.method.as_ref());
        let methods = [covers_method(own, others), covers_method(others, own)];
        let paths = [self.covers_paths(other), other.covers_paths(self)];
        match (methods, paths) {
            ([true, true], [true, true]) => Some(Conflict::Equivalent),
            ([true, _], [true, _]) | ([_, true], [_, true]) => None,
            (_, [false, false]) => Some(Conflict::Overlap(self.common_path(other))),
            _ => Some(Conflict::MethodAgainstPath),
        }
    }

    fn covers_paths(&self, other: &Self) -> bool {
        for pair in self.segments.iter().zip(&other.segments) {
            match pair {
                (Segment::Rest(_), _) => return true,
                (_, Segment::Rest(_)) | (Segment::Literal(_), Segment::Wildcard(_)) => {
                    return false;
                }
                // The patterns have a path in common, so two literals are equal.
                _ => {}
            }
        }
        true
    }

    /// A path that both patterns match, for an error message.
    fn common_path(&self, other: &Self) -> String {
        let len = self.segments.len().max(other.segments.len());
        let narrower = |index| match (self.segments.get(index), other.segments.get(index)) {
            (Some(own @ Segment::Literal(_)), _) => Some(own),
            (own, None | Some(Segment::Rest(_))) => own.or(other.segments.get(index)),
            (_, other) => other,
        };
        let mut path = String::new();
        for segment in (0..len).filter_map(narrower) {
            path.push('/');
            match segment {
                Segment::Literal(text) if **text != *TRAILING_SLASH => {
                    path.push_str(&String::from_utf8_lossy(text));
                }
                Segment::Wildcard(name) => path.push_str(name),
                Segment::Literal(_) | Segment::Rest(_) => {}
            }
        }
        path
    }
}

/// Whether a pattern with the method `wider` matches every method that one with `narrower` does.
pub(super) fn covers_method(wider: Option<&Method>, narrower: Option<&Method>) -> bool {
    match (wider, narrower) {
        (None, _) | (Some(&Method::GET), Some(&Method::HEAD)) => true,
        _ => wider == narrower,
    }
}

impl Segment {
    fn parse(text: &str, is_last: bool) -> Result<Self, SyntaxError> {
        if text.is_empty() && is_last {
            return Ok(Self::Rest(None));
        }
        if !text.contains('{') {
            return Ok(Self::Literal(decode(text).into()));
        }
        let inner = text
            .strip_prefix('{')
            .ok_or(SyntaxError::TextBeforeWildcard)?;
        let inner = inner
            .strip_suffix('}')
            .ok_or(SyntaxError::TextAfterWildcard)?;
        match (inner, inner.strip_suffix("...")) {
            ("$", _) if is_last => Ok(Self::Literal(TRAILING_SLASH.into())),
            ("$", _) => Err(SyntaxError::EndNotLast),
            (_, Some(name)) if is_last => Ok(Self::Rest(Some(parse_name(name)?))),
            (_, Some(_)) => Err(SyntaxError::RestNotLast),
            (name, None) => Ok(Self::Wildcard(parse_name(name)?)),
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Literal(_) => None,
            Self::Wildcard(name) => Some(name),
            Self::Rest(name) => name.as_deref(),
        }
    }
}

fn parse_name(name: &str) -> Result<Box<str>, SyntaxError> {
    let first = name.chars().next().ok_or(SyntaxError::NoName)?;
    if first.is_numeric() || !name.chars().all(|c| c == '_' || c.is_alphanumeric()) {
        return Err(SyntaxError::BadName(name.into()));
    }
    Ok(name.into())
}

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
fn decode(text: &str) -> Cow<'_, [u8]> {
    if text.bytes().any(|byte| byte == b'%') && check_escapes(text).is_ok() {
        percent_decode_str(text).into()
    } else {
        text.as_bytes().into()
    }
}
