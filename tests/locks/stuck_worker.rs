//! A goroutine on a stuck worker holds up nobody who waits behind it.
//!
//! The only worker stays stuck until the waiter behind has finished, so a failure is a hang.

use std::sync::{Arc, mpsc};
use std::thread;

use gonet::context::Context;
use gonet::net::PipeListener;
use gonet::runtime::JoinHandle;
use gonet::select;
use gonet::sync::{Chan, Cond, Mutex, Once, RwLock, Semaphore};

use crate::common::{Child, blocked, ms, on_goroutine, stick_the_worker};

/// When the worker gets stuck, relative to the wake of its goroutine.
#[derive(Clone, Copy, Debug)]
enum Stuck {
    LongBefore,
    JustBefore,
    JustAfter,
}

#[track_caller]
fn at_each_moment(scenario: fn(Stuck)) {
    Child::new().workers(1).run(move || {
        for when in [Stuck::LongBefore, Stuck::JustBefore, Stuck::JustAfter] {
            println!("{when:?}");
            scenario(when);
        }
    });
}

fn blocked_on_the_worker<T: Send + 'static>(
    f: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    on_goroutine(|| blocked(f))
}

/// Calls `wake`, and keeps the worker stuck until the result is dropped.
fn wake_and_stick(when: Stuck, wake: impl FnOnce() + Send + 'static) -> mpsc::Sender<()> {
    let mut wake = Some(wake);
    let on_the_worker = wake.take_if(|_| matches!(when, Stuck::JustAfter));
    let unstick = stick_the_worker(|| on_the_worker.into_iter().for_each(|wake| wake()));
    if let Stuck::LongBefore = when {
        thread::sleep(ms(100));
    }
    wake.into_iter().for_each(|wake| wake());
    unstick
}

/// Makes `first` wait on the worker and `second` on a thread, for what dropping `held` releases.
fn second_goes_first(
    when: Stuck,
    held: impl Send + 'static,
    first: impl FnOnce() + Send + 'static,
    second: impl FnOnce() + Send + 'static,
) {
    let (first, second) = (blocked_on_the_worker(first), blocked(second));
    let stuck = wake_and_stick(when, || drop(held));
    second.join().unwrap();
    drop(stuck);
    first.join().unwrap();
}

#[test]
fn a_mutex_goes_to_the_next_waiter() {
    static MUTEX: Mutex<()> = Mutex::new(());
    at_each_moment(|when| {
        let lock = || drop(MUTEX.lock());
        second_goes_first(when, MUTEX.lock(), lock, lock);
    });
}

#[test]
fn a_mutex_that_was_handed_over_is_taken_back() {
    static MUTEX: Mutex<()> = Mutex::new(());
    at_each_moment(|when| {
        let mut held = MUTEX.lock();
        let first = blocked_on_the_worker(|| drop(MUTEX.lock()));
        // Overtaken after it has waited a millisecond, it asks for the lock to be handed to it.
        held = on_goroutine(|| {
            gonet::time::sleep(ms(2));
            drop(held);
            let again = MUTEX.try_lock().unwrap();
            gonet::time::sleep(ms(2));
            again
        });
        let stuck = wake_and_stick(when, || drop(held));
        drop(MUTEX.lock());
        drop(stuck);
        first.join().unwrap();
    });
}

#[test]
fn an_rwlock_goes_to_the_next_waiter_of_either_kind() {
    static LOCK: RwLock<()> = RwLock::new(());
    at_each_moment(|when| {
        let (read, write) = (|| drop(LOCK.read()), || drop(LOCK.write()));
        second_goes_first(when, LOCK.write(), write, write);
        second_goes_first(when, LOCK.write(), write, read);
        second_goes_first(when, LOCK.write(), read, write);
        second_goes_first(when, LOCK.read(), write, write);
        second_goes_first(when, LOCK.read(), write, read);
    });
}

#[test]
fn a_permit_goes_to_the_next_waiter() {
    at_each_moment(|when| {
        let [held, first, second] = [(); 3].map({
            let semaphore = Semaphore::new(2);
            move |()| semaphore.clone()
        });
        second_goes_first(
            when,
            held.acquire(2),
            move || drop(first.acquire(2)),
            move || drop(second.acquire(1)),
        );
    });
}

#[test]
fn every_caller_of_a_once_returns() {
    at_each_moment(|when| {
        let (once, gate): (&Once, _) = (Box::leak(Box::default()), Chan::<()>::new(0));
        let open = scopeguard::guard(gate.clone(), |gate| _ = gate.close());
        let runner = blocked(move || once.call_once(|| _ = gate.recv()));
        let call = || once.call_once(|| unreachable!());
        second_goes_first(when, open, call, call);
        runner.join().unwrap();
    });
}

#[test]
fn a_signal_goes_to_the_next_waiter_and_to_no_other() {
    at_each_moment(|when| {
        let shared = Arc::new((Mutex::new(()), Cond::new()));
        let wait = || {
            let shared = Arc::clone(&shared);
            move || drop(shared.1.wait(shared.0.lock()))
        };
        let (first, second) = (blocked_on_the_worker(wait()), blocked(wait()));
        let signaller = Arc::clone(&shared);
        let stuck = wake_and_stick(when, move || signaller.1.signal());
        second.join().unwrap();
        drop(stuck);
        on_goroutine(|| gonet::time::sleep(ms(2)));
        assert!(!first.is_finished());
        shared.1.signal();
        first.join().unwrap();
    });
}

#[test]
fn the_only_waiter_of_a_cond_keeps_its_signal() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static COND: Cond = Cond::new();
    at_each_moment(|when| {
        let waiter = blocked_on_the_worker(|| drop(COND.wait(MUTEX.lock())));
        let stuck = wake_and_stick(when, || COND.signal());
        thread::sleep(ms(50));
        drop(stuck);
        waiter.join().unwrap();
    });
}

#[test]
fn a_value_goes_to_the_next_receiver_and_to_no_other() {
    let plain: fn(Chan<String>) -> Option<String> = |ch| ch.recv();
    let selecting: fn(Chan<String>) -> Option<String> = |ch| {
        let (ctx, _cancel) = Context::background().with_cancel();
        select! { recv(ch) -> value => value, recv(ctx.done()) => unreachable!() }
    };
    Child::new().workers(1).run(move || {
        for when in [Stuck::LongBefore, Stuck::JustBefore, Stuck::JustAfter] {
            for (capacity, receive) in [(0, plain), (4, plain), (0, selecting), (4, selecting)] {
                let ch = Chan::new(capacity);
                let [a, b, sender] = [(); 3].map(|()| ch.clone());
                let first = blocked_on_the_worker(move || receive(a));
                let second = blocked(move || receive(b));
                let stuck = wake_and_stick(when, move || sender.try_send("one".into()).unwrap());
                assert_eq!(second.join().unwrap().unwrap(), "one");
                drop(stuck);
                ch.send("two".into()).unwrap();
                assert_eq!(first.join().unwrap().unwrap(), "two");
            }
        }
    });
}

#[test]
fn a_value_is_not_passed_to_a_receiver_that_has_had_a_later_one() {
    Child::new().workers(1).run(|| {
        let ch = Chan::new(0);
        let [a, b, sender] = [(); 3].map(|()| ch.clone());
        let first = blocked_on_the_worker(move || a.recv());
        let second = blocked(move || Vec::from_iter(b));
        let send_both = move || [1, 2].into_iter().for_each(|n| sender.send(n).unwrap());
        let stuck = wake_and_stick(Stuck::JustAfter, send_both);
        thread::sleep(ms(50));
        ch.close();
        drop(stuck);
        let mut all = Vec::from_iter(first.join().unwrap());
        all.extend(second.join().unwrap());
        assert_eq!(all, [1, 2]);
    });
}

#[test]
fn a_buffer_keeps_a_value_from_a_receiver_that_is_known_to_be_stuck() {
    Child::new().workers(1).run(|| {
        let ch = Chan::new(1);
        let receiver = ch.clone();
        let first = blocked_on_the_worker(move || receiver.recv());
        let stuck = wake_and_stick(Stuck::LongBefore, || ());
        ch.send(1).unwrap();
        assert_eq!(ch.recv(), Some(1));
        drop(stuck);
        ch.send(2).unwrap();
        assert_eq!(first.join().unwrap(), Some(2));
    });
}

#[test]
fn a_slot_of_a_channel_that_is_a_semaphore_goes_to_the_next_sender() {
    at_each_moment(|when| {
        let slots = Chan::new(1);
        slots.send(()).unwrap();
        let take_and_return = || {
            let slots = slots.clone();
            move || {
                slots.send(()).unwrap();
                slots.recv();
            }
        };
        let held = scopeguard::guard(slots.clone(), |slots| slots.try_recv().unwrap());
        second_goes_first(when, held, take_and_return(), take_and_return());
        assert!(slots.is_empty());
    });
}

#[test]
fn a_pipe_listeners_client_goes_to_the_next_acceptor() {
    at_each_moment(|when| {
        let listener = PipeListener::new(16);
        let [a, b, dialer] = [(); 3].map(|()| listener.clone());
        let (first, second) = (
            blocked_on_the_worker(move || a.accept()),
            blocked(move || b.accept()),
        );
        let stuck = wake_and_stick(when, move || drop(dialer.dial().unwrap()));
        second.join().unwrap().unwrap();
        listener.close().unwrap();
        drop(stuck);
        assert!(first.join().unwrap().unwrap_err().is_closed());
    });
}
