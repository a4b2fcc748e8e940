//! `go`, `JoinHandle`, `Builder`, `gosched`, `block_on` and `num_goroutine`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::thread;

use gonet::runtime::{self, Builder};
use gonet::time::sleep;
use gonet::{block_on, go, gosched, num_goroutine};

use crate::common::{
    Child, HOUR, LATE, blocked, eventually, from_both, in_child, ms, panic_message, watchdog,
};
use crate::support::{Gate, join_all};

#[test]
fn join_returns_each_goroutines_own_result() {
    from_both(|| {
        let handles: Vec<_> = (0..500).map(|n| go(move || n * 2)).collect();
        assert!(join_all(handles).into_iter().eq((0..1000).step_by(2)));
    });
}

#[test]
fn join_waits_until_the_goroutine_has_finished() {
    from_both(|| {
        let gate = Gate::new();
        let held = gate.try_hold(Builder::new()).unwrap();
        assert!(!held.is_finished());
        let joiner = blocked(|| held.join().is_ok());
        gate.open();
        assert!(joiner.join().unwrap());
    });
}

#[test]
fn goroutines_can_spawn_and_join_to_any_depth() {
    fn depth(left: u32) -> u32 {
        match left {
            0 => 0,
            _ => go(move || depth(left - 1)).join().unwrap() + 1,
        }
    }
    from_both(|| assert_eq!(depth(200), 200));
}

#[test]
fn a_goroutine_runs_on_when_its_handle_is_dropped_and_its_result_is_dropped_too() {
    watchdog(|| {
        let gate = Gate::new();
        let (sender, receiver) = mpsc::channel();
        let inside = gate.clone();
        drop(go(move || {
            inside.wait();
            sender.send("ran").unwrap();
            sender
        }));
        gate.open();
        assert_eq!(receiver.iter().collect::<Vec<_>>(), ["ran"]);
    });
}

#[test]
fn a_closure_and_its_result_are_dropped_once_whichever_of_the_handle_and_the_goroutine_goes_first()
{
    #[repr(align(256))]
    struct Aligned(#[allow(dead_code, reason = "only dropped")] Arc<()>);

    from_both(|| {
        let shared = Arc::new(());
        for round in 0..1000 {
            let owned = Aligned(Arc::clone(&shared));
            let handle = go(move || owned);
            match round % 3 {
                0 => drop(handle),
                1 => drop(handle.join()),
                _ => gosched(),
            }
        }
        let owned = Aligned(Arc::clone(&shared));
        let refused = Builder::new().stack_size(usize::MAX / 2).go(move || owned);
        assert!(refused.is_err());
        eventually("all are dropped", || Arc::strong_count(&shared) == 1);
    });
}

#[test]
fn a_panic_unwinds_its_own_goroutine_only() {
    from_both(|| {
        let gate = Gate::new();
        let neighbours = gate.hold(8);
        let owned = Arc::new(());
        let moved = Arc::clone(&owned);
        let panicking = go(move || {
            let _moved = moved;
            gosched();
            panic!("on purpose");
        });
        assert_eq!(panic_message(&panicking.join().unwrap_err()), "on purpose");
        assert_eq!(Arc::strong_count(&owned), 1);
        gate.open();
        assert_eq!(join_all(neighbours).len(), 8);
    });
}

#[test]
fn a_result_that_panics_when_it_is_dropped_does_not_end_the_worker() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let child = Child::new().workers(1).run(|| {
        let dropped_on_the_worker = go(|| drop(go(|| Bomb)));
        dropped_on_the_worker.join().unwrap();
        assert_eq!(go(|| 7).join().unwrap(), 7);
    });
    child.assert_stderr_has("in a destructor");
}

#[test]
fn num_goroutine_counts_those_spawned_and_not_finished() {
    in_child(|| {
        assert_eq!(num_goroutine(), 0);
        let gate = Gate::new();
        let mut held = gate.hold(20);
        held.push(gate.try_hold(Builder::new().own_thread()).unwrap());
        assert_eq!(num_goroutine(), 21);
        gate.open();
        join_all(held);
        assert_eq!(num_goroutine(), 0);
    });
}

#[test]
fn gosched_lets_the_others_on_the_worker_take_turns() {
    thread_local!(static TURNS: RefCell<String> = const { RefCell::new(String::new()) });
    Child::new().workers(1).run(|| {
        let take_turns = |name| {
            go(move || {
                for _ in 0..50 {
                    TURNS.with_borrow_mut(|turns| turns.push(name));
                    gosched();
                }
            })
        };
        let turns = go(move || {
            join_all(['a', 'b', 'c'].map(take_turns));
            TURNS.take()
        });
        let turns = turns.join().unwrap();
        // They start and finish one after another, so only the middle is a full rotation.
        for round in turns.as_bytes()[10..140].windows(3) {
            assert_eq!(HashSet::<&u8>::from_iter(round).len(), 3, "{turns}");
        }
    });
}

#[test]
fn a_goroutine_with_its_own_thread_may_block_it() {
    Child::new().workers(1).run(|| {
        let (sender, receiver) = mpsc::channel();
        let alone = Builder::new().name("alone").own_thread().go(move || {
            assert_eq!(runtime::worker_index(), None);
            assert_eq!(thread::current().name(), Some("alone"));
            receiver.recv().unwrap()
        });
        go(move || sender.send(5));
        assert_eq!(alone.unwrap().join().unwrap(), 5);
    });
}

#[test]
fn any_text_can_name_a_goroutine() {
    watchdog(|| {
        for name in ["", "nul\0inside", "two\nlines", &"é".repeat(500)] {
            for builder in [Builder::new(), Builder::new().own_thread()] {
                assert_eq!(builder.name(name).go(|| 1).unwrap().join().unwrap(), 1);
            }
        }
    });
}

#[test]
fn the_process_ends_without_unwinding_or_freeing_the_stacks_of_parked_goroutines() {
    let child = Child::new().run(|| {
        let (reading, has_read) = mpsc::channel();
        go(move || {
            let _unwound = scopeguard::guard((), |()| println!("unwound"));
            let lent = [7_u8; 64];
            thread::scope(|threads| {
                threads.spawn(|| {
                    loop {
                        assert_eq!(std::hint::black_box(&lent), &[7; 64]);
                        let _ = reading.send(());
                        thread::sleep(ms(1));
                    }
                });
                sleep(HOUR);
            });
        });
        join_all(Vec::from_iter(
            (0..200).map(|_| go(|| crate::support::use_stack(16))),
        ));
        assert_eq!(has_read.iter().take(50).count(), 50);
    });
    assert_eq!((child.stdout.as_str(), child.stderr.as_str()), ("", ""));
}

#[test]
fn a_thread_locals_destructor_can_spawn_sleep_and_join() {
    struct Last(mpsc::Sender<u8>);
    impl Drop for Last {
        fn drop(&mut self) {
            sleep(ms(1));
            self.0.send(go(|| 3).join().unwrap()).unwrap();
        }
    }
    thread_local!(static LAST: RefCell<Option<Last>> = const { RefCell::new(None) });

    let (sender, receiver) = mpsc::channel();
    thread::spawn(|| {
        LAST.set(Some(Last(sender)));
        go(|| sleep(ms(1))).join().unwrap();
    });
    assert_eq!(receiver.recv_timeout(LATE), Ok(3));
}

#[test]
fn block_on_parks_until_the_future_is_woken() {
    from_both(|| {
        let (wakers, waker) = mpsc::channel();
        let ready = Arc::new(AtomicBool::new(false));
        let is_ready = Arc::clone(&ready);
        let call = blocked(move || {
            let mut polls = 0;
            block_on(poll_fn(|cx| {
                polls += 1;
                if is_ready.load(SeqCst) {
                    return Poll::Ready(polls);
                }
                wakers.send(cx.waker().clone()).unwrap();
                Poll::Pending
            }))
        });
        ready.store(true, SeqCst);
        waker.try_recv().unwrap().wake();
        assert_eq!(call.join().unwrap(), 2);
    });
}

#[test]
fn block_on_keeps_a_wake_that_comes_while_the_future_itself_waits() {
    from_both(|| {
        let mut polls = 0;
        block_on(poll_fn(|cx| {
            polls += 1;
            cx.waker().wake_by_ref();
            sleep(ms(1));
            if polls < 3 {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        }));
        assert_eq!(polls, 3);
    });
}

#[test]
fn no_wake_is_lost_between_workers_that_keep_falling_asleep() {
    Child::new().workers(4).run(|| {
        let chain = || {
            (0..1500)
                .map(|n| go(move || n).join().unwrap())
                .sum::<u32>()
        };
        let on_workers = [(); 2].map(|()| go(move || gonet::blocking(chain)));
        assert_eq!(chain(), 1499 * 750);
        assert_eq!(join_all(on_workers), [1499 * 750; 2]);
        eventually("all have finished", || num_goroutine() == 0);
    });
}
