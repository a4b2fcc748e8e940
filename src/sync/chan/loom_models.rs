//! Every interleaving of selects with each other, with plain calls and with a close.
//!
//! Besides the assertions, loom fails a model that deadlocks, which is how a lost wake shows, and
//! one in which two threads reach a node or a channel's state without an order between them.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use loom::thread;

use super::channel::{Side, Wakeups};
use super::{Chan, SendError, TryRecvError};
use crate::runtime::loom::{Caller, explore_with};
use crate::runtime::{WaitReason, Waiter, park};
use crate::select;

/// Explores `scenario` with two unbuffered channels.
fn model(scenario: fn(Chan<u8>, Chan<u8>)) {
    // `loom::model` would set a `tracing` subscriber. That changes how every goroutine of the process
    // parks, so a model that is running beside this one would no longer repeat its steps.
    loom::model::Builder::new().check(move || {
        // Loom replays a prefix of each run, so the order of trying and of locking must not vary.
        fastrand::seed(0);
        let mut channels = [Chan::new(0), Chan::new(0)];
        channels.sort_by_key(|ch| Arc::as_ptr(&ch.channel));
        let [a, b] = channels;
        scenario(a, b);
    });
}

/// Runs `f` on another thread, with clones of the channels.
fn beside<T: 'static>(
    a: &Chan<u8>,
    b: &Chan<u8>,
    f: fn(&Chan<u8>, &Chan<u8>) -> T,
) -> thread::JoinHandle<T> {
    let (a, b) = (a.clone(), b.clone());
    thread::spawn(move || f(&a, &b))
}

fn receive_either(a: &Chan<u8>, b: &Chan<u8>) -> Option<u8> {
    select! { recv(a) -> n => n, recv(b) -> n => n }
}

#[test]
fn selects_on_both_ends_agree_on_one_exchange() {
    model(|a, b| {
        let other = beside(&a, &b, |a, b| {
            select! { send(b, 2) -> _ => Some(2), recv(a) -> n => n }
        });
        let mine = select! { send(a, 1) -> _ => Some(1), recv(b) -> n => n };
        assert_eq!(other.join().unwrap(), mine);
        assert_eq!([a.try_recv(), b.try_recv()], [Err(TryRecvError::Empty); 2]);
    });
}

#[test]
fn a_select_takes_one_of_two_racing_sends() {
    model(|a, b| {
        let selector = beside(&a, &b, receive_either);
        let rival = beside(&a, &b, |_, b| b.try_send(2).is_ok());
        let sent = select! { send(a, 1) -> sent => sent.is_ok(), default => false };
        let rival_sent = rival.join().unwrap();
        a.close();
        let expected = match (sent, rival_sent) {
            (true, true) => panic!("both sends were taken"),
            (true, false) => Some(1),
            (false, true) => Some(2),
            (false, false) => None,
        };
        assert_eq!(selector.join().unwrap(), expected);
    });
}

#[test]
fn a_select_gets_a_value_or_a_close_and_no_value_is_lost() {
    model(|a, b| {
        let selector = beside(&a, &b, |a, b| {
            let got = receive_either(a, b);
            a.close();
            got
        });
        let closer = beside(&a, &b, |_, b| b.close());
        let sent = a.send(1);
        assert!(closer.join().unwrap());
        assert_eq!(selector.join().unwrap(), sent.ok().map(|()| 1));
    });
}

#[test]
fn a_close_gives_a_select_its_value_back() {
    model(|a, b| {
        let selector = beside(&a, &b, |a, b| {
            select! { send(a, 1) -> sent => sent, send(b, 2) -> sent => sent }
        });
        b.close();
        assert_eq!(selector.join().unwrap(), Err(SendError(2)));
    });
}

#[test]
fn a_caller_that_wakes_for_no_reason_sees_all_of_an_exchange_or_none() {
    model(|a, b| {
        let receiver = beside(&a, &b, |a, b| {
            Waiter::current().unpark();
            receive_either(a, b)
        });
        // The steps of a send, with a pause before the wake, which loom takes to order everything.
        let (state, mut wakeups) = (&a.channel.state, Wakeups::default());
        if state.with(|state| state.attempt(Side::Send, &mut Some(1), &mut wakeups)) {
            thread::yield_now();
            wakeups.wake();
        } else {
            a.send(1).unwrap();
        }
        assert_eq!(receiver.join().unwrap(), Some(1));
    });
}

struct Unpark(Waiter);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, waker) = (
        pin!(future),
        Waker::from(Arc::new(Unpark(Waiter::current()))),
    );
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => park(WaitReason::Future),
        }
    }
}

/// Returns a future that has been polled once, and whose wake nobody will act on.
fn abandoned<F: Future + Unpin>(mut future: F) -> F {
    let poll = pin!(&mut future).poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending());
    future
}

#[test]
fn a_receiving_future_that_is_dropped_passes_on_its_wake() {
    for capacity in [0, 1] {
        explore_with(3, move || {
            let ch = Chan::new(capacity);
            let first = abandoned(ch.recv_async());
            let receiver = beside(&ch, &ch, |ch, _| block_on(ch.recv_async()));
            let sender = beside(&ch, &ch, |ch, _| ch.send(1));
            drop(first);
            assert_eq!(receiver.join().unwrap(), Some(1));
            sender.join().unwrap().unwrap();
        });
    }
}

#[test]
fn a_sending_future_that_is_dropped_passes_on_its_slot() {
    explore_with(3, || {
        let ch = Chan::new(1);
        ch.send(0).unwrap();
        let first = abandoned(ch.send_async(1));
        let sender = beside(&ch, &ch, |ch, _| block_on(ch.send_async(2)));
        let receiver = beside(&ch, &ch, |ch, _| [ch.recv(), ch.recv()]);
        drop(first);
        assert_eq!(receiver.join().unwrap(), [Some(0), Some(2)]);
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn two_futures_exchange_a_value_or_both_see_the_close() {
    explore_with(3, || {
        let ch = Chan::new(0);
        let sender = beside(&ch, &ch, |ch, _| block_on(ch.send_async(1)));
        let receiver = beside(&ch, &ch, |ch, _| block_on(ch.recv_async()));
        ch.close();
        let sent = sender.join().unwrap();
        assert_eq!(receiver.join().unwrap(), sent.ok().map(|()| 1));
    });
}

#[test]
fn a_value_that_is_reassigned_is_received_once() {
    explore_with(2, || {
        let ch = Chan::new(0);
        let pinned = Caller::Goroutine.spawn({
            let ch = ch.clone();
            move || ch.recv()
        });
        let other = beside(&ch, &ch, |ch, _| ch.recv());
        ch.send(1).unwrap();
        ch.channel.reassign_from(|waiter| waiter.worker().is_some());
        ch.send(2).unwrap();
        let mut received = [pinned, other].map(|receiver| receiver.join().unwrap());
        received.sort_unstable();
        assert_eq!(received, [Some(1), Some(2)]);
    });
}
