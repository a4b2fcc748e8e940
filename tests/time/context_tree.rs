//! Ending and dropping whole trees of contexts.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::{error, fmt, thread};

use gonet::context::Context;
use gonet::sync::{Chan, Mutex};
use gonet::time;

use crate::common::{Child, HOUR, blocked, eventually, from_both, ms, on_goroutine};

/// A value or a cause that holds anything.
struct Holder<T>(T);

impl<T> fmt::Debug for Holder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("holder")
    }
}

impl<T> fmt::Display for Holder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("holder")
    }
}

impl<T> error::Error for Holder<T> {}

fn descendants(of: &Context) -> Vec<Context> {
    Vec::from_iter((0..500).map(|_| of.with_cancel().0.with_cancel().0))
}

#[test]
fn cancel_returns_only_when_a_subtree_that_another_is_ending_has_ended() {
    for round in 0..60 {
        let (root, cancel_root) = Context::background().with_cancel();
        let (middle, cancel_middle) = root.with_cancel();
        let leaves = descendants(&middle);
        let cancels = [&cancel_root, &cancel_middle];
        let start = Barrier::new(2);
        thread::scope(|s| {
            s.spawn(|| {
                start.wait();
                cancels[round % 2].cancel();
            });
            start.wait();
            while middle.err().is_none() {
                thread::yield_now();
            }
            cancels[round / 2 % 2].cancel();
            assert!(leaves.iter().all(|leaf| leaf.err().is_some()));
        });
    }
}

#[test]
fn cancel_returns_only_when_a_subtree_that_is_expiring_has_ended_as_its_root_did() {
    for _ in 0..20 {
        let (root, cancel) = Context::background().with_timeout(ms(10));
        let leaves = descendants(&root);
        while root.err().is_none() {
            thread::yield_now();
        }
        cancel.cancel();
        assert!(leaves.iter().all(|leaf| leaf.err() == root.err()));
    }
}

#[test]
fn contexts_that_are_nested_as_values_or_causes_are_dropped_without_recursion() {
    type Nest = fn(Holder<(Context, Arc<()>)>) -> Context;
    from_both(|| {
        let as_value: Nest = |inner| Context::background().with_value(inner);
        let as_cause: Nest = |inner| {
            let (ctx, cancel) = Context::background().with_cancel();
            cancel.cancel_with_cause(inner);
            ctx
        };
        for nest in [as_value, as_cause] {
            let alive = Arc::new(());
            let deep = (0..20_000).fold(Context::background(), |inner, _| {
                nest(Holder((inner, Arc::clone(&alive))))
            });
            drop(deep);
            assert_eq!(Arc::strong_count(&alive), 1);
        }
    });
}

#[test]
fn values_whose_destructors_wait_do_not_delay_a_neighbours() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let gate = Chan::<()>::new(0);
            let waiting = Vec::from_iter((0..20).map(|_| {
                let waits = scopeguard::guard(gate.clone(), |gate| _ = gate.recv());
                blocked(|| drop(Context::background().with_value(waits)))
            }));
            let opens = scopeguard::guard(gate, |gate| _ = gate.close());
            drop(Context::background().with_value(opens));
            waiting.into_iter().for_each(|one| one.join().unwrap());
        });
    });
}

#[test]
fn a_cause_whose_destructor_waits_is_not_dropped_by_the_timer() {
    static LOCK: Mutex<()> = Mutex::new(());
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    Child::new().workers(1).run(|| {
        from_both(|| {
            let cause = || {
                Holder(scopeguard::guard((), |()| {
                    drop(LOCK.lock());
                    DROPPED.fetch_add(1, SeqCst);
                }))
            };
            DROPPED.store(0, SeqCst);
            let held = LOCK.lock();
            // Only its function keeps the first alive, and only their children the other two.
            let ran = Chan::<()>::new(0);
            let (unheld, report) = (
                Context::background().with_timeout_cause(ms(200), cause()).0,
                ran.clone(),
            );
            unheld.after_func(move || report.close());
            drop(unheld);
            let child = Context::background()
                .with_timeout_cause(HOUR, cause())
                .0
                .with_timeout(ms(200))
                .0;
            let (parent, cancel) = Context::background().with_cancel();
            let cancelled = parent.with_timeout_cause(HOUR, cause()).0.with_cancel().0;
            cancel.cancel();
            ran.recv();
            child.done().recv();
            // Timers still fire, although three destructors are waiting.
            time::after(ms(5)).recv();
            assert_eq!(DROPPED.load(SeqCst), 0);
            drop((held, cancelled));
            eventually("the causes are dropped", || DROPPED.load(SeqCst) == 3);
        });
    });
}
