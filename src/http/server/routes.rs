//! Telling a request's route before its handler starts, so that a route which blocks can start on the
//! thread pool while the others stay on the workers.
//!
//! The server cannot ask a mux: middleware hides it, and a handler may route by hand. So it learns the
//! routes from the traffic. A route is a method and a path in which each segment is either a *word*
//! that many requests have in that place, or a variable, such as an id or a user's name.
//!
//! A mistake costs little. Requests that are wrongly taken for one route are placed by their mean, so
//! cheap ones may run on the pool. Those that are wrongly told apart are each learnt anew.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use http::Method;

use crate::runtime::Site;

/// Later segments are not looked at.
const MAX_SEGMENTS: usize = 8;
/// The segments that are seen in one place share so many ballots, and so give at most that many words.
const BALLOTS_PER_PLACE: u64 = 128;
const BALLOTS: usize = 4096;
/// The lead that makes a segment a word, and the most that it can have.
const WORD_LEAD: u8 = 3;
const MAX_LEAD: u8 = 16;

/// What one server has learnt. Its size is fixed, whatever clients request.
pub(super) struct Routes {
    /// Keeps the routes of two servers apart.
    root: u64,
    /// Each is a majority vote among the segments that hash to it: the hash of the leader, with its
    /// lead in the lowest byte. They are hints, so a vote may be lost.
    ballots: Box<[AtomicU32]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Segment {
    Variable,
    NewWord,
    Word,
}

impl Routes {
    pub(super) fn new() -> Self {
        Self {
            root: fastrand::u64(..),
            ballots: (0..BALLOTS).map(|_| AtomicU32::new(0)).collect(),
        }
    }

    /// Learns from a request, and returns the spawn site of its route.
    pub(super) fn site_of(&self, method: &Method, path: &str) -> Site {
        let (route, former) = self.classify(method, path);
        let site = Site::of_route(route ^ self.root);
        if route != former {
            site.take_after(Site::of_route(former ^ self.root));
        }
        site
    }

    /// The key of a request's route, and the key that the same request had until now.
    fn classify(&self, method: &Method, path: &str) -> (u64, u64) {
        const VARIABLE: u64 = 0;
        let mut route = hash(method.as_str());
        let mut former = route;
        for text in path.split('/').skip(1).take(MAX_SEGMENTS) {
            let word = hash(text);
            let segment = if looks_like_id(text) {
                Segment::Variable
            } else {
                self.vote(route, word)
            };
            let (now, before) = match segment {
                Segment::Variable => (VARIABLE, VARIABLE),
                Segment::NewWord => (word, VARIABLE),
                Segment::Word => (word, word),
            };
            (route, former) = (extend(route, now), extend(former, before));
        }
        (route, former)
    }

    /// Counts one use of the segment with the hash `word`, after the segments with the key `place`.
    fn vote(&self, place: u64, word: u64) -> Segment {
        let index = extend(place, word % BALLOTS_PER_PLACE) as usize % BALLOTS;
        let ballot = &self.ballots[index];
        let candidate = extend(place, word) as u32 & !0xff;
        let old = ballot.load(Relaxed);
        let (leader, lead) = (old & !0xff, old as u8);
        if leader != candidate {
            let new = if lead > 1 { old - 1 } else { candidate + 1 };
            ballot.store(new, Relaxed);
            return Segment::Variable;
        }
        // A settled word is not written, so that the workers go on sharing its cache line.
        if lead < MAX_LEAD {
            ballot.store(old + 1, Relaxed);
        }
        match (lead + 1).cmp(&WORD_LEAD) {
            Ordering::Less => Segment::Variable,
            Ordering::Equal => Segment::NewWord,
            Ordering::Greater => Segment::Word,
        }
    }
}

/// Whether a segment is surely a variable, however few its values are. `v2` and `oauth2` are not.
fn looks_like_id(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    digits >= 3 || digits > 0 && digits == segment.len()
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

fn extend(key: u64, part: u64) -> u64 {
    let mixed = (key ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 32
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn route(routes: &Routes, path: &str) -> u64 {
        routes.classify(&Method::GET, path).0
    }

    fn name(random: &mut fastrand::Rng) -> String {
        (0..6).map(|_| random.lowercase()).collect()
    }

    /// Sends rounds of requests, and returns the routes that each kind had once they had settled.
    fn settle<const N: usize>(mut round: impl FnMut() -> [String; N]) -> [HashSet<u64>; N] {
        let routes = Routes::new();
        let mut seen = [(); N].map(|()| HashSet::new());
        for count in 0..2000 {
            for (path, seen) in round().iter().zip(&mut seen) {
                let key = route(&routes, path);
                if count >= 20 {
                    seen.insert(key);
                }
            }
        }
        seen
    }

    #[test]
    fn each_route_has_one_key_of_its_own_whatever_its_variables() {
        let mut random = fastrand::Rng::with_seed(1);
        let seen = settle(|| {
            [
                "/".to_owned(),
                "/health".to_owned(),
                "/v1/report".to_owned(),
                "/v2/report".to_owned(),
                format!("/orders/{}", random.u8(..10)),
                format!("/orders/{:032x}/items", random.u128(..)),
                format!("/users/{}/avatar", name(&mut random)),
                format!("/users/{}/posts", name(&mut random)),
                format!("/wiki/{}", name(&mut random)),
            ]
        });
        assert!(seen.iter().all(|keys| keys.len() == 1), "{seen:?}");
        let keys = HashSet::<_>::from_iter(seen.iter().flatten());
        assert_eq!(keys.len(), seen.len());
    }

    #[test]
    fn a_word_stands_out_among_variables_in_its_place() {
        let mut random = fastrand::Rng::with_seed(2);
        let [health, pages] = settle(|| ["/health".to_owned(), format!("/{}", name(&mut random))]);
        assert_eq!((health.len(), pages.len()), (1, 1));
        assert_ne!(health, pages);
    }

    #[test]
    fn the_method_is_part_of_the_route() {
        let routes = Routes::new();
        assert_ne!(routes.classify(&Method::POST, "/7").0, route(&routes, "/7"));
    }
}
