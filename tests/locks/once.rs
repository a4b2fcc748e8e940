use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gonet::sync::{Once, WaitGroup};
use gonet::time;

use crate::common::{blocked, from_both, ms, watchdog};
use crate::crowd::crowd;

#[test]
fn one_closure_runs_and_every_caller_sees_its_work() {
    static ONCE: Once = Once::new();
    watchdog(|| {
        let runs = AtomicUsize::new(0);
        assert!(!ONCE.is_completed());
        crowd(|_| {
            ONCE.call_once(|| {
                time::sleep(ms(10));
                runs.fetch_add(1, SeqCst);
            });
            assert_eq!(runs.load(SeqCst), 1);
        });
        assert_eq!(format!("{ONCE:?}"), "Once { completed: true }");
    });
}

#[test]
fn a_closure_that_panics_counts_as_run_and_releases_the_waiters() {
    from_both(|| {
        let once = Arc::new(Once::new());
        let gate = WaitGroup::new();
        gate.add(1);
        let [first, second] = [(); 2].map(|()| {
            let (once, gate) = (Arc::clone(&once), gate.clone());
            blocked(move || {
                once.call_once(|| {
                    gate.wait();
                    panic!("set-up failed");
                });
            })
        });
        assert!(!once.is_completed());
        gate.done();
        assert!(first.join().is_err());
        assert!(second.join().is_ok());
        assert!(once.is_completed());
    });
}
