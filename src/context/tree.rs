//! The tree along which the end of a context spreads.
//!
//! A node keeps its parents alive and they do not keep it, so one that nobody can observe leaves
//! them, and the timer heap, as it is dropped. No two nodes are locked at once, and neither ending
//! nor dropping recurses, since a chain may be longer than a stack is deep.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;
use std::{iter, mem};

use slab::Slab;

use super::error::{Cause, Ending, Error};
use crate::runtime::primitives::Mutex;
use crate::runtime::{Alarm, TimerHandle, Waiter, start_timer};
use crate::sync::{Chan, Receiver};
use crate::time::{self, Callback};

/// How far up a search for an ancestor goes. Each step takes a lock.
const MAX_GENERATIONS: usize = 8;

/// What is told when a node ends.
pub(super) enum Listener {
    Child(Weak<Node>),
    /// The caller of `Context::run`.
    Waiter(Waiter),
    /// It must run even if the context has no handle left, so it keeps the node alive.
    Callback {
        callback: Arc<Callback>,
        _node: Arc<Node>,
    },
}

/// The part of a context that can end. Contexts that differ only in their values share one.
pub(super) struct Node {
    pub(super) deadline: Option<Instant>,
    /// Set under the lock of `links`, which are emptied then and stay empty.
    ending: OnceLock<Ending>,
    done: Chan<()>,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    /// Each with this node's key among its listeners. A nested `Context::run` has two.
    parents: Vec<(Arc<Node>, usize)>,
    listeners: Slab<Listener>,
    timer: Option<TimerHandle>,
}

impl Node {
    /// A node that ends with the first of `parents`, or at `expiry` and with its cause.
    pub(super) fn new(
        parents: &[&Arc<Self>],
        expiry: Option<(Instant, Option<Cause>)>,
    ) -> Arc<Self> {
        let inherited = parents.iter().filter_map(|parent| parent.deadline).min();
        let expiry = expiry.filter(|&(own, _)| inherited.is_none_or(|inherited| own <= inherited));
        let node = Arc::new(Self {
            deadline: expiry.as_ref().map(|&(own, _)| own).or(inherited),
            ending: OnceLock::new(),
            done: Chan::new(0),
            links: Mutex::default(),
        });
        for parent in parents {
            node.follow(parent);
        }
        if let Some((deadline, cause)) = expiry {
            node.expire_at(deadline, cause);
        }
        node
    }

    fn follow(self: &Arc<Self>, parent: &Arc<Self>) {
        match parent.listen(Listener::Child(Arc::downgrade(self))) {
            Ok(key) => {
                if !self.link(|links| links.parents.push((Arc::clone(parent), key))) {
                    parent.forget(key);
                }
            }
            Err(ending) => self.end(ending),
        }
    }

    fn expire_at(self: &Arc<Self>, deadline: Instant, cause: Option<Cause>) {
        let ending = Ending {
            error: Error::DeadlineExceeded,
            cause,
        };
        if deadline <= time::now() {
            return self.end(&ending);
        }
        let expiry = Arc::new(Expiry(Arc::downgrade(self), ending));
        self.link(|links| links.timer = Some(start_timer(deadline.into(), expiry.clone(), 0)));
    }

    /// Changes the links unless the node has ended, and returns whether it did.
    fn link(&self, change: impl FnOnce(&mut Links)) -> bool {
        let mut links = self.links.lock();
        self.ending
            .get()
            .is_none()
            .then(|| change(&mut links))
            .is_some()
    }

    /// Returns the key for [`forget`](Self::forget) or, if it is too late, how the node ended.
    pub(super) fn listen(&self, listener: Listener) -> Result<usize, &Ending> {
        let mut links = self.links.lock();
        match self.ending.get() {
            Some(ending) => Err(ending),
            None => Ok(links.listeners.insert(listener)),
        }
    }

    /// Takes a listener back, unless the node has ended. A key is good for one call.
    pub(super) fn forget(&self, key: usize) -> Option<Listener> {
        self.links.lock().listeners.try_remove(key)
    }

    /// Whether `other` is a near ancestor whose end is still to come, and so will end this node.
    pub(super) fn will_end_with(&self, other: &Arc<Self>) -> bool {
        let parent = |node: &Self| Some(Arc::clone(&node.links.lock().parents.first()?.0));
        let mut ancestors =
            iter::successors(parent(self), |node| parent(node)).take(MAX_GENERATIONS);
        other.ending.get().is_none() && ancestors.any(|ancestor| Arc::ptr_eq(&ancestor, other))
    }

    pub(super) fn done(self: &Arc<Self>) -> Receiver<()> {
        Receiver::closed_by(&self.done, self.clone())
    }

    #[inline]
    pub(super) fn ending(&self) -> Option<&Ending> {
        let ending = self.ending.get()?;
        // Whoever ended it may not have got this far, and an error must imply a closed channel.
        self.done.close();
        Some(ending)
    }

    /// Ends the node and its descendants, except those that have ended. It never parks or yields.
    pub(super) fn end(&self, ending: &Ending) {
        let mut children = Vec::new();
        self.end_alone(ending, &mut children);
        while let Some(child) = children.pop() {
            child.end_alone(ending, &mut children);
        }
    }

    fn end_alone(&self, ending: &Ending, children: &mut Vec<Arc<Self>>) {
        let mut locked = self.links.lock();
        self.ending.get_or_init(|| ending.clone());
        let mut links = mem::take(&mut *locked);
        drop(locked);
        self.done.close();
        links.detach();
        for listener in links.listeners.drain() {
            match listener {
                Listener::Child(child) => children.extend(child.upgrade()),
                Listener::Waiter(waiter) => waiter.unpark(),
                Listener::Callback { callback, .. } => callback.launch(),
            }
        }
    }
}

impl Links {
    /// Leaves the timer heap and the parents' listeners.
    fn detach(&mut self) {
        if let Some(timer) = self.timer.take() {
            timer.cancel();
        }
        for (parent, key) in &self.parents {
            parent.forget(*key);
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let links = self.links.get_mut();
        links.detach();
        let mut ancestors = mem::take(&mut links.parents);
        while let Some((ancestor, _)) = ancestors.pop() {
            if let Some(mut last) = Arc::into_inner(ancestor) {
                let links = last.links.get_mut();
                links.detach();
                ancestors.append(&mut links.parents);
            }
        }
    }
}

/// The timer of a deadline. It is weak, or a node would last until its deadline.
struct Expiry(Weak<Node>, Ending);

impl Alarm for Expiry {
    fn ring(self: Arc<Self>, _: u64) {
        if let Some(node) = self.0.upgrade() {
            node.end(&self.1);
        }
    }
}
