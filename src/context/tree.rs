//! The tree along which the end of a context spreads.
//!
//! A node keeps its parents alive and they do not keep it, so one that nobody can observe leaves
//! them, and the timer heap, as it is dropped. No two nodes are locked at once, and neither ending
//! nor dropping recurses, since a chain may be longer than a stack is deep.
//!
//! Several callers may be ending one subtree, and none may return before all of it has ended. So
//! that none waits for another, each walks all of it. An ended node keeps its children, and stays
//! among its parents' children, until some walk has been through everything below it.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;
use std::{iter, mem};

use slab::Slab;

use super::Error;
use super::values::drop_nested;
use crate::runtime::primitives::Mutex;
use crate::runtime::{Alarm, TimerHandle, Waiter, drop_on_goroutine, start_timer};
use crate::sync::{Chan, Receiver};
use crate::time::{self, Callback};

/// How far up a search for an ancestor goes. Each step takes a lock.
const MAX_GENERATIONS: usize = 8;

/// The reason that was given for ending a context.
pub(super) type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// All that is known of a context's end. Its descendants get copies.
#[derive(Clone, Debug)]
pub(super) struct Ending {
    pub(super) error: Error,
    pub(super) cause: Option<Cause>,
}

/// What is told when a node ends, besides its children.
pub(super) enum EndListener {
    /// A caller of `Context::run`, or one that waits for a lock.
    Waiter(Waiter),
    /// It must run even if the context has no handle left, so it keeps the node alive.
    Callback {
        callback: Arc<Callback>,
        _node: Arc<CancelNode>,
    },
}

/// The part of a context that can end. Contexts that differ only in their values share one.
pub(super) struct CancelNode {
    pub(super) deadline: Option<Instant>,
    /// The cause to give when its own deadline passes.
    deadline_cause: Option<Cause>,
    /// Set under the lock of `links`, to which nothing is added after that.
    ending: OnceLock<Ending>,
    done: Chan<()>,
    links: Mutex<NodeLinks>,
}

#[derive(Default)]
struct NodeLinks {
    /// Each with this node's key among its children. A nested `Context::run` has two.
    parents: Vec<(Arc<CancelNode>, usize)>,
    children: Slab<Weak<CancelNode>>,
    /// The children that it had when it ended, which walks share without holding the lock.
    children_to_end: Option<Arc<Slab<Weak<CancelNode>>>>,
    listeners: Slab<EndListener>,
    timer: Option<TimerHandle>,
}

impl CancelNode {
    /// A node that ends with the first of `parents`, or at `expiry` and with its cause.
    pub(super) fn new(
        parents: &[&Arc<Self>],
        expiry: Option<(Instant, Option<Cause>)>,
    ) -> Arc<Self> {
        let inherited = parents.iter().filter_map(|parent| parent.deadline).min();
        let expiry = expiry.filter(|&(own, _)| inherited.is_none_or(|inherited| own <= inherited));
        let (own_deadline, deadline_cause) = expiry.unzip();
        let node = Arc::new(Self {
            deadline: own_deadline.or(inherited),
            deadline_cause: deadline_cause.flatten(),
            ending: OnceLock::new(),
            done: Chan::new(0),
            links: Mutex::default(),
        });
        for parent in parents {
            node.follow(parent);
        }
        if let Some(deadline) = own_deadline {
            node.expire_at(deadline);
        }
        node
    }

    fn follow(self: &Arc<Self>, parent: &Arc<Self>) {
        let key = match parent.link(|links| links.children.insert(Arc::downgrade(self))) {
            Ok(key) => key,
            Err(ending) => return Arc::clone(self).end(ending.clone()),
        };
        let linked = self.link(|links| links.parents.push((Arc::clone(parent), key)));
        if linked.is_err() {
            parent.forget_child(key);
        }
    }

    fn expire_at(self: &Arc<Self>, deadline: Instant) {
        if deadline <= time::now() {
            return Arc::clone(self).expire();
        }
        let timer = start_timer(deadline.into(), Arc::new(Expiry(Arc::downgrade(self))), 0);
        let mut timer = Some(timer);
        _ = self.link(|links| links.timer = timer.take());
        if let Some(needless) = timer {
            needless.cancel();
        }
    }

    fn expire(self: Arc<Self>) {
        let (error, cause) = (Error::DeadlineExceeded, self.deadline_cause.clone());
        self.end(Ending { error, cause });
    }

    /// Changes the links or, if it is too late, returns how the node ended.
    fn link<R>(&self, change: impl FnOnce(&mut NodeLinks) -> R) -> Result<R, &Ending> {
        let mut links = self.links.lock();
        match self.ending.get() {
            Some(ending) => Err(ending),
            None => Ok(change(&mut links)),
        }
    }

    fn forget_child(&self, key: usize) {
        self.links.lock().children.try_remove(key);
    }

    /// Returns the key for [`forget`](Self::forget) or, if it is too late, how the node ended. The
    /// listener is then dropped under a spin lock, so it must not hold the last handle of anything.
    pub(super) fn listen(&self, listener: EndListener) -> Result<usize, &Ending> {
        self.link(|links| links.listeners.insert(listener))
    }

    /// Takes a listener back, unless the node has ended. A key is good for one call.
    pub(super) fn forget(&self, key: usize) -> Option<EndListener> {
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
        self.done.close_without_switching();
        Some(ending)
    }

    /// Ends the node and its descendants, except those that have ended.
    ///
    /// It may run on a poller, so it never parks or yields, and leaves the destructors of causes to
    /// a goroutine.
    pub(super) fn end(self: Arc<Self>, ending: Ending) {
        // Each with the ending of the parent through which it was reached.
        let mut descendants = Vec::new();
        self.end_alone(&ending, &mut descendants);
        let mut ended = Vec::new();
        while let Some((node, inherited)) = descendants.pop() {
            node.end_alone(&inherited, &mut descendants);
            ended.push(node);
        }
        // Before the nodes, since one of them shares its cause.
        drop(ending);
        let mut causes = Vec::new();
        for node in ended.into_iter().chain([self]) {
            let links = mem::take(&mut *node.links.lock());
            links.detach(&mut causes);
            if let Some(mut last) = Arc::into_inner(node) {
                last.take_causes(&mut causes);
            }
        }
        if !causes.is_empty() {
            drop_on_goroutine(causes);
        }
    }

    fn end_alone(&self, ending: &Ending, descendants: &mut Vec<(Arc<Self>, Ending)>) {
        let mut links = self.links.lock();
        let ending = self.ending.get_or_init(|| ending.clone());
        if !links.children.is_empty() {
            links.children_to_end = Some(Arc::new(mem::take(&mut links.children)));
        }
        let children = links.children_to_end.clone();
        let listeners = mem::take(&mut links.listeners);
        drop(links);
        self.done.close_without_switching();
        for (_, listener) in listeners {
            match listener {
                EndListener::Waiter(waiter) => waiter.unpark(),
                EndListener::Callback { callback, .. } => callback.launch(),
            }
        }
        for (_, child) in children.as_deref().into_iter().flatten() {
            if let Some(child) = child.upgrade() {
                descendants.push((child, ending.clone()));
            }
        }
    }

    fn take_causes(&mut self, causes: &mut Vec<Cause>) {
        causes.extend(self.deadline_cause.take());
        causes.extend(self.ending.take().and_then(|ending| ending.cause));
    }
}

impl NodeLinks {
    /// Leaves the timer heap and the parents. Ancestors that nothing else holds are taken apart
    /// too, and their causes added to `causes`.
    fn detach(mut self, causes: &mut Vec<Cause>) {
        self.cancel_timer();
        while let Some((parent, key)) = self.parents.pop() {
            parent.forget_child(key);
            if let Some(mut last) = Arc::into_inner(parent) {
                last.take_causes(causes);
                let links = last.links.get_mut();
                links.cancel_timer();
                self.parents.append(&mut links.parents);
            }
        }
    }

    fn cancel_timer(&mut self) {
        if let Some(timer) = self.timer.take() {
            timer.cancel();
        }
    }
}

impl Drop for CancelNode {
    fn drop(&mut self) {
        let mut causes = Vec::new();
        self.take_causes(&mut causes);
        mem::take(self.links.get_mut()).detach(&mut causes);
        if !causes.is_empty() {
            drop_nested(Box::new(causes));
        }
    }
}

/// The timer of a deadline. It is weak, or a node would last until its deadline.
struct Expiry(Weak<CancelNode>);

impl Alarm for Expiry {
    fn ring(self: Arc<Self>, _: u64) {
        if let Some(node) = self.0.upgrade() {
            node.expire();
        }
    }
}
