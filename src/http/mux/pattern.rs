//! A pattern's syntax, and how two patterns compare.

use http::Method;

use super::path;
use crate::http::url::clean_path;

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
    /// Text with its escapes decoded. `{$}` is the literal [`path::TRAILING_SLASH`].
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
        let method = (!method.is_empty())
            .then(|| {
                method
                    .parse()
                    .map_err(|_| SyntaxError::Method(method.into()))
            })
            .transpose()?;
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

    /// Whether the pattern matches `path` only because its last segment takes up what is left.
    pub(super) fn absorbs_part_of(&self, path: &str) -> bool {
        matches!(self.segments.last(), Some(Segment::Rest(_)))
            && !(path.ends_with('/') && path.matches('/').count() == self.segments.len())
    }

    /// Compares two patterns of one host that have a path in common. They can both be registered
    /// if no request matches both, or if one matches only a part of what the other does.
    pub(super) fn conflict_with(&self, other: &Self) -> Option<Conflict> {
        let methods = [self.covers_methods(other), other.covers_methods(self)];
        let paths = [self.covers_paths(other), other.covers_paths(self)];
        match (methods, paths) {
            ([false, false], _) => None,
            ([true, true], [true, true]) => Some(Conflict::Equivalent),
            ([true, _], [true, _]) | ([_, true], [_, true]) => None,
            (_, [false, false]) => Some(Conflict::Overlap(self.common_path(other))),
            _ => Some(Conflict::MethodAgainstPath),
        }
    }

    fn covers_methods(&self, other: &Self) -> bool {
        match (&self.method, &other.method) {
            (None, _) | (Some(Method::GET), Some(Method::HEAD)) => true,
            (own, other) => own == other,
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
                Segment::Literal(text) if **text != *path::TRAILING_SLASH => {
                    path.push_str(&String::from_utf8_lossy(text));
                }
                Segment::Wildcard(name) => path.push_str(name),
                Segment::Literal(_) | Segment::Rest(_) => {}
            }
        }
        path
    }
}

impl Segment {
    fn parse(text: &str, is_last: bool) -> Result<Self, SyntaxError> {
        if text.is_empty() && is_last {
            return Ok(Self::Rest(None));
        }
        if !text.contains('{') {
            return Ok(Self::Literal(path::decode(text).into()));
        }
        let inner = text
            .strip_prefix('{')
            .ok_or(SyntaxError::TextBeforeWildcard)?;
        let inner = inner
            .strip_suffix('}')
            .ok_or(SyntaxError::TextAfterWildcard)?;
        match (inner, inner.strip_suffix("...")) {
            ("$", _) if is_last => Ok(Self::Literal(path::TRAILING_SLASH.into())),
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
