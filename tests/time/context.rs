//! How contexts end, and what they carry.

use std::time::{Duration, Instant};
use std::{fmt, io, iter};

use gonet::context::{Context, Error};
use gonet::runtime::Builder;
use gonet::sync::TryRecvError;
use gonet::{select, time};

use crate::common::{Failure, HOUR, Scenario, blocked, from_both, ms, past, spawn, watchdog};

/// An error or a cause, for comparison with Go's.
struct Ended(std::sync::Arc<dyn std::error::Error + Send + Sync>);

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Failure for Ended {
    fn timeout(&self) -> bool {
        self.0.downcast_ref().is_some_and(Error::is_timeout)
    }

    fn is(&self, target: &str) -> bool {
        match self.0.downcast_ref() {
            Some(Error::Canceled) => target == "context.Canceled",
            Some(Error::DeadlineExceeded) => target.contains("Deadline"),
            None => false,
        }
    }
}

fn status(ctx: &Context) -> Result<(), Ended> {
    let ended = |error| Err(Ended(std::sync::Arc::new(error)));
    ctx.err().map_or(Ok(()), ended)
}

fn is_done(ctx: &Context) -> bool {
    ctx.done().try_recv() == Err(TryRecvError::Closed)
}

#[test]
fn a_cancelled_parent_outranks_a_deadline_in_the_past() {
    let mut go = Scenario::new("context-cancel");
    let (ctx, cancel) = Context::background().with_timeout(HOUR);
    go.status(&status(&ctx));
    cancel.cancel();
    go.status(&status(&ctx));
    go.status(&status(&ctx.with_deadline(past()).0));
}

#[test]
fn a_child_cannot_outlast_its_parents_deadline() {
    from_both(|| {
        let mut go = Scenario::new("context-deadline");
        let (parent, _cancel) = Context::background().with_timeout(ms(100));
        let (child, cancel) = parent.with_timeout(HOUR);
        go.note(format!(
            "same deadline={}",
            child.deadline() == parent.deadline()
        ));
        child.done().recv();
        assert!(Instant::now() >= parent.deadline().unwrap());
        cancel.cancel();
        go.status(&status(&child));
    });
}

#[test]
fn the_first_cause_reaches_the_children() {
    let mut go = Scenario::new("context-cause");
    let (parent, cancel) = Context::background().with_cancel();
    let (child, _cancel) = parent.with_cancel();
    cancel.cancel_with_cause("first");
    cancel.cancel_with_cause("second");
    go.status(&status(&child));
    go.status(&Err::<(), _>(Ended(child.cause().unwrap())));
}

#[test]
fn the_cause_of_a_timeout_is_given_only_if_it_expires() {
    watchdog(|| {
        let slow = || io::Error::other("too slow");
        let (expired, _cancel) = Context::background().with_timeout_cause(ms(1), slow());
        expired.done().recv();
        assert_eq!(expired.err(), Some(Error::DeadlineExceeded));
        assert!(expired.cause().unwrap().is::<io::Error>());

        let (cancelled, cancel) = Context::background().with_timeout_cause(HOUR, slow());
        assert!(cancelled.cause().is_none());
        cancel.cancel();
        assert_eq!(
            cancelled.cause().unwrap().downcast_ref(),
            Some(&Error::Canceled)
        );
    });
}

#[test]
fn a_deadline_that_has_passed_ends_the_context_at_once() {
    let (ctx, _cancel) = Context::background().with_deadline(Instant::now());
    assert!(is_done(&ctx));
    let error = io::Error::from(ctx.err().unwrap());
    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
}

#[test]
fn the_background_never_ends() {
    from_both(|| {
        let ctx = Context::background();
        let ended = select! { recv(ctx.done()) => true, recv(time::after(ms(2))) => false };
        assert!(!ended && !is_done(&ctx));
        assert_eq!((ctx.err(), ctx.deadline()), (None, None));
    });
}

#[test]
fn dropping_the_cancel_does_not_cancel() {
    let (ctx, cancel) = Context::background().with_cancel();
    drop(cancel);
    assert_eq!((ctx.err(), is_done(&ctx)), (None, false));
}

#[test]
fn done_is_closed_even_if_its_context_was_dropped() {
    from_both(|| {
        let (root, cancel) = Context::background().with_cancel();
        let cancelled = root.with_cancel().0.with_cancel().0.done().clone();
        let expiring = root.with_timeout(ms(5)).0.done().clone();
        assert_eq!(expiring.recv(), None);
        let waiter = blocked(move || cancelled.recv());
        cancel.cancel();
        assert_eq!(waiter.join().unwrap(), None);
    });
}

#[test]
fn the_nearest_value_of_a_type_is_found() {
    let (outer, cancel) = Context::background().with_value(1_u8).with_cancel();
    let inner = outer.with_value("name").with_value(2_u8);
    assert_eq!((outer.value(), inner.value()), (Some(&1_u8), Some(&2_u8)));
    assert_eq!(
        (outer.value::<&str>(), inner.value()),
        (None, Some(&"name"))
    );
    cancel.cancel();
    assert_eq!(inner.err(), Some(Error::Canceled));
}

#[test]
fn without_cancel_keeps_only_the_values() {
    let (ctx, cancel) = Context::background().with_value(1_u8).with_timeout(HOUR);
    let detached = ctx.without_cancel();
    cancel.cancel();
    assert_eq!((detached.err(), detached.deadline()), (None, None));
    assert_eq!((is_done(&detached), detached.value()), (false, Some(&1_u8)));
}

#[test]
fn a_long_chain_is_cancelled_and_dropped_on_a_small_stack() {
    let on_small_stack = || {
        for cancelled in [false, true] {
            let (root, cancel) = Context::background().with_value("root").with_cancel();
            let leaf = (0..50_000).fold(root, |ctx, n| ctx.with_value(n).with_cancel().0);
            assert_eq!(leaf.value(), Some(&"root"));
            if cancelled {
                cancel.cancel();
            }
            assert_eq!(is_done(&leaf), cancelled);
        }
    };
    let small = Builder::new().stack_size(64 << 10);
    watchdog(move || small.go(on_small_stack).unwrap().join().unwrap());
}

#[test]
fn a_child_that_is_made_during_a_cancel_is_not_missed() {
    watchdog(|| {
        for _ in 0..200 {
            let (parent, cancel) = Context::background().with_cancel();
            spawn(move || cancel.cancel());
            let child = || parent.with_timeout(HOUR).0;
            let children = iter::repeat_with(child).take(2000);
            let live: Vec<_> = children.take_while(|child| child.err().is_none()).collect();
            for child in live {
                child.done().recv();
                assert_eq!(child.err(), Some(Error::Canceled));
            }
        }
    });
}

#[test]
fn a_tree_of_contexts_agrees_with_a_table_of_parents() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut handles = vec![Some(Context::background().with_cancel())];
        // Each context's parent, and how it ended. A parent comes before its children.
        let mut model = vec![(0, None)];
        for _ in 0..200 {
            let at = random.usize(..handles.len());
            let Some((ctx, cancel)) = &handles[at] else {
                continue;
            };
            match random.u8(..12) {
                0 if at > 0 => {
                    cancel.cancel();
                    model[at].1.get_or_insert(Error::Canceled);
                }
                1 | 2 => handles[at] = None,
                3 => {
                    handles.push(Some(ctx.with_timeout(Duration::ZERO)));
                    model.push((at, model[at].1.or(Some(Error::DeadlineExceeded))));
                }
                _ => {
                    handles.push(Some(ctx.with_timeout(HOUR * random.u32(1..9))));
                    model.push((at, None));
                }
            }
            for (at, handle) in handles.iter().enumerate() {
                model[at].1 = model[at].1.or(model[model[at].0].1);
                if let Some((ctx, _)) = handle {
                    let expected = (model[at].1.is_some(), model[at].1);
                    assert_eq!((is_done(ctx), ctx.err()), expected, "seed {seed}");
                }
            }
        }
    }
}
