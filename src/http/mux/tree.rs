//! The routing tree, which branches on the host, then the method, then each segment of the path.
//!
//! A search tries the more specific branch first and backtracks. Conflicting patterns are never
//! in one tree, so the first match that it finds is the most specific.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;

use super::pattern::{Pattern, Segment, TRAILING_SLASH, covers_method, split_first};

/// Maps patterns to the numbers that they were inserted with.
#[derive(Default)]
pub(super) struct Tree {
    hosts: BTreeMap<Box<str>, Methods>,
    any_host: Methods,
}

#[derive(Default)]
struct Methods {
    named: Vec<(Method, Node)>,
    any: Node,
}

#[derive(Default)]
struct Node {
    /// The patterns that end here. Only a merged node can have more than one.
    end: Vec<usize>,
    /// The patterns that match whatever follows.
    rest: Vec<usize>,
    literals: BTreeMap<Box<[u8]>, Node>,
    wildcard: Option<Box<Node>>,
    /// All the literal children that a wildcard matches, merged into one, so that registering a
    /// wildcard need not visit each. It is made when one is first registered here.
    merged: Option<Box<Node>>,
}

impl Tree {
    pub(super) fn insert(&mut self, pattern: &Pattern, number: usize) {
        let methods = match &*pattern.host {
            "" => &mut self.any_host,
            host => self.hosts.entry(host.into()).or_default(),
        };
        let root = methods.root_mut(pattern.method.as_ref());
        root.insert(&pattern.segments, number);
    }

    pub(super) fn has_hosts(&self) -> bool {
        !self.hosts.is_empty()
    }

    /// The most specific pattern that matches.
    pub(super) fn find(&self, host: &str, method: &Method, path: &str) -> Option<usize> {
        self.serving(host).find_map(|methods| {
            let by = |method| methods.root(method)?.find(path);
            by(method)
                .or_else(|| (method == Method::HEAD).then(|| by(&Method::GET))?)
                .or_else(|| methods.any.find(path))
        })
    }

    /// The methods that patterns name for this host and path.
    pub(super) fn methods(&self, host: &str, path: &str) -> impl Iterator<Item = &str> {
        self.serving(host)
            .flat_map(|methods| &methods.named)
            .filter(move |(_, root)| root.find(path).is_some())
            .map(|(method, _)| method.as_str())
    }

    /// The patterns with the host of `pattern` that have a method and a path in common with it.
    pub(super) fn overlapping(&mut self, pattern: &Pattern) -> BTreeSet<usize> {
        let methods = match &*pattern.host {
            "" => Some(&mut self.any_host),
            host => self.hosts.get_mut(host),
        };
        let mut found = BTreeSet::new();
        if let Some(Methods { named, any }) = methods {
            any.overlapping(&pattern.segments, &mut found);
            for (method, root) in named {
                let (own, other) = (pattern.method.as_ref(), Some(&*method));
                if covers_method(own, other) || covers_method(other, own) {
                    root.overlapping(&pattern.segments, &mut found);
                }
            }
        }
        found
    }

    fn serving<'a>(&'a self, host: &str) -> impl Iterator<Item = &'a Methods> + use<'a> {
        self.hosts.get(host).into_iter().chain([&self.any_host])
    }
}

impl Methods {
    fn root(&self, method: &Method) -> Option<&Node> {
        let (_, root) = self.named.iter().find(|(named, _)| named == method)?;
        Some(root)
    }

    fn root_mut(&mut self, method: Option<&Method>) -> &mut Node {
        let Some(method) = method else {
            return &mut self.any;
        };
        let index = self.named.iter().position(|(named, _)| named == method);
        let index = index.unwrap_or_else(|| {
            self.named.push((method.clone(), Node::default()));
            self.named.len() - 1
        });
        &mut self.named[index].1
    }
}

impl Node {
    fn insert(&mut self, segments: &[Segment], number: usize) {
        let Some((segment, later)) = segments.split_first() else {
            return self.end.push(number);
        };
        match segment {
            Segment::Literal(text) => {
                let child = self.literals.entry(text.clone()).or_default();
                child.insert(later, number);
                if let Some(merged) = &mut self.merged
                    && **text != *TRAILING_SLASH
                {
                    merged.insert(later, number);
                }
            }
            Segment::Wildcard(_) => self.wildcard.get_or_insert_default().insert(later, number),
            Segment::Rest(_) => self.rest.push(number),
        }
    }

    /// The recursion is no deeper than the longest pattern, whatever the path.
    fn find(&self, path: &str) -> Option<usize> {
        let Some((segment, rest)) = split_first(path) else {
            return self.end.first().copied();
        };
        let literal = self.literals.get(&*segment);
        let wildcard = self.wildcard.as_deref();
        let wildcard = wildcard.filter(|_| *segment != *TRAILING_SLASH);
        let mut children = literal.into_iter().chain(wildcard);
        let found = children.find_map(|child| child.find(rest));
        found.or(self.rest.first().copied())
    }

    fn overlapping(&mut self, segments: &[Segment], found: &mut BTreeSet<usize>) {
        let Some((segment, later)) = segments.split_first() else {
            return found.extend(&self.end);
        };
        found.extend(&self.rest);
        let literal = match segment {
            Segment::Literal(text) => self.literals.get_mut(text),
            Segment::Wildcard(_) => Some(self.merged_literals()),
            Segment::Rest(_) => {
                let wildcard = self.wildcard.as_deref_mut();
                for child in self.literals.values_mut().chain(wildcard) {
                    found.extend(&child.end);
                    child.overlapping(segments, found);
                }
                return;
            }
        };
        if let Some(child) = literal {
            child.overlapping(later, found);
        }
        if let Some(child) = &mut self.wildcard
            && !matches!(segment, Segment::Literal(text) if **text == *TRAILING_SLASH)
        {
            child.overlapping(later, found);
        }
    }

    fn merged_literals(&mut self) -> &mut Self {
        self.merged.get_or_insert_with(|| {
            let mut merged = Box::<Self>::default();
            for (text, child) in &self.literals {
                if **text != *TRAILING_SLASH {
                    merged.absorb(child);
                }
            }
            merged
        })
    }

    /// Adds all the patterns of `other`.
    fn absorb(&mut self, other: &Self) {
        self.end.extend(&other.end);
        self.rest.extend(&other.rest);
        for (text, child) in &other.literals {
            self.literals.entry(text.clone()).or_default().absorb(child);
        }
        if let Some(child) = &other.wildcard {
            self.wildcard.get_or_insert_default().absorb(child);
        }
    }
}
