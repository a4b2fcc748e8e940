//! The routing tree, which branches on the host, then the method, then each segment of the path.
//!
//! A search tries the more specific branch first and backtracks. Conflicting patterns are never
//! in one tree, so the first match that it finds is the most specific.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;

use super::pattern::{Pattern, Segment, TRAILING_SLASH, split_first};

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
    /// The pattern that ends here.
    end: Option<usize>,
    /// The pattern that matches whatever follows.
    rest: Option<usize>,
    literals: BTreeMap<Box<[u8]>, Node>,
    wildcard: Option<Box<Node>>,
}

impl Tree {
    pub(super) fn insert(&mut self, pattern: &Pattern, number: usize) {
        let methods = match &*pattern.host {
            "" => &mut self.any_host,
            host => self.hosts.entry(host.into()).or_default(),
        };
        let mut node = methods.root_mut(pattern.method.as_ref());
        for segment in &pattern.segments {
            node = match segment {
                Segment::Literal(text) => node.literals.entry(text.clone()).or_default(),
                Segment::Wildcard(_) => node.wildcard.get_or_insert_default(),
                Segment::Rest(_) => {
                    node.rest = Some(number);
                    return;
                }
            };
        }
        node.end = Some(number);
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

    /// The patterns, of any method, that have the host of `pattern` and a path in common with it.
    pub(super) fn overlapping(&self, pattern: &Pattern) -> BTreeSet<usize> {
        let methods = match &*pattern.host {
            "" => Some(&self.any_host),
            host => self.hosts.get(host),
        };
        let mut found = BTreeSet::new();
        if let Some(Methods { named, any }) = methods {
            for root in named.iter().map(|(_, root)| root).chain([any]) {
                root.overlapping(&pattern.segments, &mut found);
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
    /// The recursion is no deeper than the longest pattern, whatever the path.
    fn find(&self, path: &str) -> Option<usize> {
        let Some((segment, rest)) = split_first(path) else {
            return self.end;
        };
        self.literals
            .get(&*segment)
            .and_then(|child| child.find(rest))
            .or_else(|| self.wildcard_for(&segment)?.find(rest))
            .or(self.rest)
    }

    fn overlapping(&self, segments: &[Segment], found: &mut BTreeSet<usize>) {
        let Some((segment, later)) = segments.split_first() else {
            return found.extend(self.end);
        };
        found.extend(self.rest);
        match segment {
            Segment::Literal(text) => {
                let literal = self.literals.get(text);
                for child in literal.into_iter().chain(self.wildcard_for(text)) {
                    child.overlapping(later, found);
                }
            }
            Segment::Wildcard(_) => {
                for (text, child) in self.children() {
                    if text != Some(TRAILING_SLASH) {
                        child.overlapping(later, found);
                    }
                }
            }
            Segment::Rest(_) => {
                for (_, child) in self.children() {
                    found.extend(child.end);
                    child.overlapping(segments, found);
                }
            }
        }
    }

    /// Each child, with its text unless it is the wildcard.
    fn children(&self) -> impl Iterator<Item = (Option<&[u8]>, &Self)> {
        let literals = self.literals.iter();
        literals
            .map(|(text, child)| (Some(&**text), child))
            .chain(self.wildcard.as_deref().map(|child| (None, child)))
    }

    fn wildcard_for(&self, segment: &[u8]) -> Option<&Self> {
        let child = self.wildcard.as_deref();
        child.filter(|_| segment != TRAILING_SLASH)
    }
}
