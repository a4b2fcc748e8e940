//! One channel at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gonet::runtime;
use gonet::sync::{Chan, RecvTimeoutError, SendError, TryRecvError, TrySendError};

use crate::common::{blocked, from_both, from_both_alone, ms, on_goroutine, spawn};

#[test]
fn an_unbuffered_send_waits_for_its_receiver() {
    from_both(|| {
        let ch = Chan::new(0);
        let out = ch.clone();
        let sender = blocked(move || out.send(7));
        assert_eq!((ch.len(), ch.cap()), (0, 0));
        assert_eq!(ch.try_recv(), Ok(7));
        assert_eq!(sender.join().unwrap(), Ok(()));
    });
}

#[test]
fn an_unbuffered_try_send_succeeds_only_with_a_receiver_waiting() {
    from_both(|| {
        let ch = Chan::new(0);
        assert_eq!(ch.try_send(1), Err(TrySendError::Full(1)));
        let view = ch.receiver();
        let receiver = blocked(move || view.recv());
        assert_eq!(ch.try_send(2), Ok(()));
        assert_eq!(ch.try_send(3), Err(TrySendError::Full(3)));
        assert_eq!(receiver.join().unwrap(), Some(2));
    });
}

#[test]
fn waiting_senders_are_served_in_order_behind_the_buffer() {
    from_both_alone(|| {
        let ch = Chan::new(2);
        (0..2).for_each(|n| ch.send(n).unwrap());
        for n in 2..6 {
            let ch = ch.clone();
            blocked(move || ch.send(n));
        }
        assert_eq!(ch.recv(), Some(0));
        assert_eq!(ch.try_send(9), Err(TrySendError::Full(9)));
        assert_eq!(ch.iter().take(5).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
    });
}

#[test]
fn waiting_receivers_are_served_in_order() {
    from_both_alone(|| {
        let ch = Chan::new(4);
        let receivers = [(); 4].map(|()| {
            let ch = ch.clone();
            blocked(move || ch.recv().unwrap())
        });
        (0..4).for_each(|n| ch.send(n).unwrap());
        assert_eq!(receivers.map(|r| r.join().unwrap()), [0, 1, 2, 3]);
    });
}

#[test]
fn close_fails_waiting_senders_and_leaves_the_buffer_to_drain() {
    from_both(|| {
        let ch = Chan::new(1);
        ch.send("buffered").unwrap();
        let out = ch.clone();
        let sender = blocked(move || out.send("waiting"));
        assert!(ch.close());
        assert!(!ch.close());
        assert_eq!(sender.join().unwrap(), Err(SendError("waiting")));
        assert_eq!(ch.send("late"), Err(SendError("late")));
        assert_eq!(ch.recv(), Some("buffered"));
        assert_eq!(ch.recv(), None);
        assert_eq!(ch.try_recv(), Err(TryRecvError::Closed));
    });
}

#[test]
fn close_wakes_every_receiver() {
    from_both(|| {
        let ch = Chan::<()>::new(0);
        let receivers = [(); 5].map(|()| {
            let ch = ch.receiver();
            blocked(move || ch.recv())
        });
        ch.close();
        assert_eq!(receivers.map(|r| r.join().unwrap()), [None; 5]);
    });
}

#[test]
fn dropping_handles_does_not_close() {
    let ch = Chan::<u8>::new(1);
    let view = ch.receiver();
    drop(ch);
    assert_eq!(view.try_recv(), Err(TryRecvError::Empty));
}

#[test]
fn iteration_ends_at_the_close() {
    from_both(|| {
        let ch = Chan::new(3);
        let out = ch.clone();
        spawn(move || {
            (0..1000).for_each(|n| out.send(n).unwrap());
            out.close();
        });
        assert!((&ch).into_iter().take(500).eq(0..500));
        assert!(ch.receiver().into_iter().eq(500..1000));
    });
}

#[test]
fn a_huge_capacity_is_not_allocated_up_front() {
    let ch = Chan::new(usize::MAX);
    (0..10_000).for_each(|n| ch.try_send([n; 16]).unwrap());
    assert_eq!((ch.len(), ch.cap()), (10_000, usize::MAX));
    assert_eq!(ch.try_recv(), Ok([0; 16]));
}

#[test]
fn a_channel_of_nothing_counts_its_values() {
    let permits = Chan::new(2);
    let taken = [(); 3].map(|()| permits.try_send(()).is_ok());
    assert_eq!(taken, [true, true, false]);
}

#[test]
fn buffered_values_are_dropped_with_the_last_handle() {
    let value = Arc::new(());
    let ch = Chan::new(1);
    ch.try_send(Arc::clone(&value)).unwrap();
    let view = ch.receiver();
    drop(ch);
    assert_eq!(Arc::strong_count(&value), 2);
    drop(view);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn a_channel_carries_borrows_within_a_scope() {
    on_goroutine(|| {
        let text = String::from("a b c");
        let words = Chan::new(0);
        runtime::scope(|s| {
            s.go(|| text.split(' ').try_for_each(|word| words.send(word)));
            assert_eq!(words.iter().take(3).collect::<String>(), "abc");
        });
    });
}

#[test]
fn handles_are_equal_by_channel() {
    let (a, b) = (Chan::<u8>::new(0), Chan::<u8>::new(0));
    assert_eq!(a.receiver(), a.receiver());
    assert_ne!(a, b);
    #[allow(clippy::mutable_key_type, reason = "the hash is of an address")]
    let distinct = HashSet::from([a.clone(), a, b]);
    assert_eq!(distinct.len(), 2);
}

#[test]
fn errors_print_whatever_the_value() {
    struct Opaque;
    let ch = Chan::new(0);
    ch.close();
    let error = ch.send(Opaque).unwrap_err();
    assert_eq!(
        format!("{error}; {error:?}"),
        "send on closed channel; SendError(..)"
    );
}

#[test]
fn recv_timeout_gives_a_value_a_timeout_or_the_close() {
    from_both(|| {
        let (ch, start) = (Chan::new(1), Instant::now());
        assert_eq!(ch.recv_timeout(ms(5)), Err(RecvTimeoutError::Timeout));
        assert!(start.elapsed() >= ms(5));
        for n in 0..50 {
            ch.send(n).unwrap();
            assert_eq!(ch.recv_timeout(Duration::ZERO), Ok(n));
        }
        let receiver = ch.receiver();
        let call = blocked(move || [(); 2].map(|()| receiver.recv_timeout(Duration::MAX)));
        ch.send(7).unwrap();
        ch.close();
        assert_eq!(call.join().unwrap(), [Ok(7), Err(RecvTimeoutError::Closed)]);
    });
}
