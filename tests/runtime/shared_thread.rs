//! What follows from goroutines sharing a thread and never leaving it.

use std::cell::{Cell, RefCell};
use std::io::{BufWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use gonet::context::Context;
use gonet::runtime::{self, Builder};
use gonet::{go, sync};

use crate::common::{
    Child, blocked, dial_to, from_both, ms, near, on_goroutine, panic_message, spawn, tcp_listener,
    tcp_pair,
};
use crate::support::{Gate, join_all};

#[test]
fn a_goroutine_that_has_started_keeps_its_thread_and_its_thread_locals() {
    thread_local!(static MARK: Rc<()> = Rc::new(()));
    Child::new().workers(4).run(|| {
        let pairs = (runtime::raise_fd_limit().unwrap() / 2 - 32).min(500);
        let listener = tcp_listener();
        let mut goroutines = Vec::new();
        for pair in 0..pairs {
            for conn in [dial_to(&listener), listener.accept().unwrap()] {
                goroutines.push(go(move || {
                    let (id, mark) = (thread::current().id(), MARK.with(Rc::clone));
                    // One pair in four does ten times the work, so that workers run dry.
                    for _ in 0..if pair % 4 == 0 { 30 } else { 3 } {
                        conn.write(b"x").unwrap();
                        assert_eq!(conn.read(&mut [0]).unwrap(), 1);
                        assert_eq!(thread::current().id(), id);
                        assert!(MARK.with(|now| Rc::ptr_eq(now, &mark)));
                    }
                }));
            }
        }
        join_all(goroutines);
    });
}

#[test]
fn a_thread_local_that_is_borrowed_across_a_wait_panics_in_the_next_borrower() {
    thread_local!(static SHARED: RefCell<()> = const { RefCell::new(()) });
    Child::new().workers(1).run(|| {
        on_goroutine(|| blocked(|| SHARED.with_borrow_mut(|()| Gate::new().wait())));
        let payload = go(|| SHARED.with_borrow_mut(|()| ())).join().unwrap_err();
        assert!(panic_message(&payload).contains("already borrowed"));
    });
}

#[test]
fn scoped_thread_locals_nest_properly_only_on_threads_of_their_own() {
    thread_local!(static SLOT: Cell<char> = const { Cell::new('-') });

    /// Has A and then B enter a scope and wait, lets them leave in the same order, and returns
    /// what each saw in the slot just before it left.
    fn interleave(builder: &Builder) -> [char; 2] {
        let enter = |name| {
            let (entered, leave) = (Gate::new(), Gate::new());
            let inside = (entered.clone(), leave.clone());
            let goroutine = builder.clone().go(move || {
                let outer = SLOT.replace(name);
                inside.0.open();
                inside.1.wait();
                SLOT.replace(outer)
            });
            entered.wait();
            (goroutine.unwrap(), leave)
        };
        ['A', 'B'].map(enter).map(|(goroutine, leave)| {
            leave.open();
            goroutine.join().unwrap()
        })
    }

    Child::new().workers(1).run(|| {
        assert_eq!(interleave(&Builder::new()), ['B', '-']);
        assert_eq!(interleave(&Builder::new().own_thread()), ['A', 'B']);
    });
}

#[test]
fn a_destructor_may_park_while_its_goroutine_unwinds_and_the_neighbours_carry_on() {
    const LEN: usize = 32 << 20;
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (conn, peer) = tcp_pair();
            let lock = sync::Mutex::new(1);
            let held = lock.lock();
            let of_std = std::sync::Mutex::new(());
            let held_of_std = of_std.lock();
            let unwinding = blocked(move || {
                let mut buffered = BufWriter::with_capacity(LEN + 1, conn);
                buffered.write_all(&vec![0; LEN]).unwrap();
                panic!("with data to flush");
            });

            assert!(thread::panicking(), "the flag is the thread's");
            drop((held, held_of_std));
            assert!(of_std.is_poisoned(), "std takes the panic for its holder's");
            assert_eq!(*lock.lock(), 1);
            let second = go(|| panic!("meanwhile")).join().unwrap_err();
            assert_eq!(panic_message(&second), "meanwhile");

            let flushed = std::io::copy(&mut &peer, &mut std::io::sink()).unwrap();
            assert_eq!(flushed, LEN as u64);
            assert_eq!(
                panic_message(&unwinding.join().unwrap_err()),
                "with data to flush"
            );
            assert!(!thread::panicking());
        });
    });
}

#[test]
fn a_panic_beside_a_panic_hook_that_waits_aborts_the_process() {
    let child = Child::new().workers(1).outcome(|| {
        panic::set_hook(Box::new(|_| Gate::new().wait()));
        on_goroutine(|| {
            blocked(|| panic!("into the hook"));
            spawn(|| panic!("meanwhile")).join().unwrap_err();
        });
    });
    child.assert_stderr_has("while processing panic");
    assert_eq!(child.status.signal(), Some(libc::SIGABRT));
}

#[test]
fn dropping_what_gonet_hands_out_never_gives_up_the_worker() {
    thread_local!(static NEIGHBOUR_RAN: Cell<bool> = const { Cell::new(false) });
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let lock = sync::RwLock::new(());
            // More of each than a turn's budget.
            let things = |_| {
                let timers = (
                    gonet::time::Ticker::new(ms(1)),
                    Context::background().with_timeout(ms(500)),
                );
                (
                    tcp_pair(),
                    lock.read(),
                    sync::Chan::<()>::new(1),
                    timers,
                    go(|| ()),
                )
            };
            let things: Vec<_> = (0..200).map(things).collect();
            let neighbour = near().go(|| NEIGHBOUR_RAN.set(true)).unwrap();
            drop(things);
            assert!(!NEIGHBOUR_RAN.get());
            neighbour.join().unwrap();
        });
    });
}

#[test]
fn cancelling_is_an_error_that_unwinds_nothing_and_poisons_nothing() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        let (ctx, cancel) = Context::background().with_cancel();
        let lock = Arc::new(std::sync::Mutex::new(()));
        let held = Arc::clone(&lock);
        let call = blocked(move || {
            panic::catch_unwind(AssertUnwindSafe(|| {
                let _held = held.lock();
                ctx.run(|| conn.read(&mut [0]))
            }))
        });
        cancel.cancel();
        let returned = call.join().unwrap().expect("nothing unwound");
        assert!(returned.unwrap_err().is_canceled());
        assert!(!lock.is_poisoned());
    });
}
