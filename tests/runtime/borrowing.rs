//! `scope` and `blocking`, whose closures borrow from the caller.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;

use gonet::runtime::{self, Builder, scope};
use gonet::time::sleep;
use gonet::{blocking, go};

use crate::common::{Child, from_both, in_child, ms, panic_message};
use crate::sys;

fn message_of_panic(f: impl FnOnce()) -> String {
    let payload = panic::catch_unwind(AssertUnwindSafe(f)).unwrap_err();
    panic_message(&payload).to_owned()
}

#[test]
fn a_scope_waits_for_its_goroutines_and_for_theirs() {
    from_both(|| {
        let finished = AtomicUsize::new(0);
        let finish = || {
            sleep(ms(5));
            finished.fetch_add(1, SeqCst);
        };
        scope(|s| {
            for _ in 0..20 {
                s.go(|| drop(s.go(finish)));
            }
            Builder::new().own_thread().go_scoped(s, finish).unwrap();
        });
        assert_eq!(finished.into_inner(), 21);
    });
}

#[test]
fn a_scope_that_panics_still_waits() {
    from_both(|| {
        let mut finished = false;
        let message = message_of_panic(|| {
            scope(|s| {
                s.go(|| {
                    sleep(ms(20));
                    finished = true;
                });
                panic!("in the scope");
            })
        });
        assert_eq!((message.as_str(), finished), ("in the scope", true));
    });
}

#[test]
fn a_scope_panics_for_a_goroutine_only_if_nobody_joined_it() {
    from_both(|| {
        let joined = scope(|s| s.go(|| panic!("joined")).join().unwrap_err());
        assert_eq!(panic_message(&joined), "joined");
        let unjoined = message_of_panic(|| scope(|s| drop(s.go(|| panic!("not joined")))));
        assert_eq!(unjoined, "a scoped goroutine panicked");
    });
}

#[test]
fn a_scope_outlasts_the_destructor_of_a_result_that_nobody_took() {
    from_both(|| {
        let dropped = AtomicBool::new(false);
        scope(|s| {
            s.go(|| {
                sleep(ms(1));
                scopeguard::guard(&dropped, |dropped| {
                    sleep(ms(20));
                    dropped.store(true, SeqCst);
                })
            });
        });
        assert!(dropped.into_inner());
    });
}

#[test]
fn a_scope_ends_although_a_spawn_in_it_failed() {
    from_both(|| {
        let impossible = Builder::new().stack_size(usize::MAX / 2);
        assert!(scope(|s| impossible.go_scoped(s, || ()).is_err()));
    });
}

/// Its destructor panics with a smaller one, until there is none.
struct Bomb(u8);

impl Drop for Bomb {
    fn drop(&mut self) {
        if let Some(smaller) = self.0.checked_sub(1) {
            panic::panic_any(Self(smaller));
        }
    }
}

#[test]
fn a_scope_ends_although_a_result_panics_with_a_payload_that_panics() {
    from_both(|| {
        let ended = panic::catch_unwind(|| {
            scope(|s| {
                let handle = s.go(|| Bomb(2));
                while !handle.is_finished() {
                    sleep(ms(1));
                }
            });
        });
        assert!(ended.is_err());
    });
}

#[test]
fn a_scope_ends_although_a_closure_that_cannot_start_panics_with_a_payload_that_panics() {
    from_both(|| {
        let (impossible, bomb) = (Builder::new().stack_size(usize::MAX / 2), Bomb(2));
        let spawn = || scope(|s| impossible.go_scoped(s, move || drop(bomb)).is_ok());
        assert!(panic::catch_unwind(spawn).is_err());
    });
}

#[test]
fn a_blocking_call_that_cannot_wait_does_not_leave_its_closure_running() {
    in_child(|| {
        let (report, holders) = mpsc::channel();
        thread::spawn(|| {
            sys::at_the_very_end_of_this_thread(move || {
                let borrowed = Arc::new(());
                let held = Arc::clone(&borrowed);
                let _ = panic::catch_unwind(|| {
                    blocking(move || {
                        thread::sleep(ms(200));
                        drop(held);
                    });
                });
                report.send(Arc::strong_count(&borrowed)).unwrap();
            });
        });
        assert_eq!(holders.recv(), Ok(1));
    });
}

#[test]
fn blocking_borrows_and_runs_on_another_thread() {
    from_both(|| {
        let mut words = vec!["caller"];
        let thread = blocking(|| {
            words.push("pool");
            assert_eq!(runtime::worker_index(), None);
            thread::current().id()
        });
        assert_eq!(words, ["caller", "pool"]);
        assert_ne!(thread, thread::current().id());
    });
}

#[test]
fn a_panic_in_a_blocking_call_reaches_the_caller() {
    from_both(|| {
        assert_eq!(
            message_of_panic(|| blocking(|| panic!("on the pool"))),
            "on the pool"
        );
        assert_eq!(blocking(|| 1), 1);
    });
}

#[test]
fn a_blocking_call_made_on_the_pool_needs_no_second_thread() {
    from_both(|| {
        let here = || thread::current().id();
        let (outer, inner) = blocking(|| (here(), blocking(here)));
        assert_eq!(outer, inner);
    });
}

#[test]
fn a_blocking_call_leaves_the_worker_to_the_others() {
    Child::new().workers(1).run(|| {
        let received = go(|| {
            let (sender, receiver) = mpsc::channel();
            go(move || sender.send(9));
            blocking(move || receiver.recv())
        });
        assert_eq!(received.join().unwrap(), Ok(9));
    });
}
