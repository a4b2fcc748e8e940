//! Dropping a value or a cause that may itself hold a context.
//!
//! That context may hold another such value, to any depth. Beyond a few levels, a value is set
//! aside until the destructor that dropped it has returned, which keeps the stack shallow.

use std::cell::{Cell, RefCell};

/// Few enough for the smallest stack, and enough that ordinary nesting is dropped in place.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
struct Dropping {
    depth: Cell<usize>,
    set_aside: RefCell<Vec<Box<dyn Send>>>,
}

// A destructor may wait, and a neighbour that runs meanwhile must not count as nested in it.
crate::goroutine_local! {
    static DROPPING: Dropping = Dropping::default();
}

pub(super) fn drop_nested(value: Box<dyn Send>) {
    DROPPING.with(|dropping| {
        let depth = dropping.depth.get();
        if depth == MAX_DEPTH {
            return dropping.set_aside.borrow_mut().push(value);
        }
        dropping.depth.set(depth + 1);
        scopeguard::defer! { dropping.depth.set(depth) }
        drop(value);
        let next = || dropping.set_aside.borrow_mut().pop();
        std::iter::from_fn(next).for_each(drop);
    });
}
