//! What `select!` chooses, and what becomes of the arms that it does not.

use std::sync::Arc;

use gonet::runtime;
use gonet::sync::{Chan, SendError, TryRecvError, TrySendError};
use gonet::{go, select};

use crate::common::{Child, blocked, eventually, from_both, watchdog};

#[test]
fn a_parked_select_takes_one_arm_and_leaves_the_others() {
    from_both(|| {
        let (a, b, out) = (Chan::new(0), Chan::new(0), Chan::new(0));
        let (a2, b2, out2) = (a.clone(), b.clone(), out.clone());
        let selector = blocked(move || {
            select! {
                recv(a2) -> n => ('a', n),
                recv(b2) -> n => ('b', n),
                send(out2, "unsent") -> _ => ('o', None),
            }
        });
        b.send(2).unwrap();
        assert_eq!(a.try_send(1), Err(TrySendError::Full(1)));
        assert_eq!(out.try_recv(), Err(TryRecvError::Empty));
        assert_eq!(selector.join().unwrap(), ('b', Some(2)));
    });
}

#[test]
fn a_close_wakes_a_select_and_gives_back_its_value() {
    from_both(|| {
        let (idle, out) = (Chan::<u8>::new(0), Chan::new(0));
        let closing = out.clone();
        let selector = blocked(move || {
            select! {
                recv(idle) => unreachable!(),
                send(out, "mine") -> sent => sent,
            }
        });
        closing.close();
        assert_eq!(selector.join().unwrap(), Err(SendError("mine")));
    });
}

#[test]
fn a_select_is_never_paired_with_itself() {
    from_both(|| {
        let ch = Chan::new(0);
        let both_ways = |ch: Chan<u8>| {
            move || {
                select! {
                    send(ch, 1) -> _ => None,
                    recv(ch) -> n => n,
                }
            }
        };
        let selector = blocked(both_ways(ch.clone()));
        assert_eq!(ch.recv(), Some(1));
        assert_eq!(selector.join().unwrap(), None);

        let selector = blocked(both_ways(ch.clone()));
        ch.send(2).unwrap();
        assert_eq!(selector.join().unwrap(), Some(2));

        let selector = blocked(both_ways(ch.clone()));
        let pair = [both_ways(ch)(), selector.join().unwrap()];
        assert!(pair == [None, Some(1)] || pair == [Some(1), None]);
    });
}

#[test]
fn two_arms_on_one_channel_take_one_value() {
    from_both(|| {
        let ch = Chan::new(1);
        let view = ch.receiver();
        let selector = blocked(move || select! { recv(view) -> n => n, recv(view) -> n => n });
        ch.send(1).unwrap();
        ch.send(2).unwrap();
        assert_eq!(selector.join().unwrap(), Some(1));
        assert_eq!(ch.try_recv(), Ok(2));
    });
}

#[test]
fn a_send_that_loses_drops_its_value_and_a_send_from_keeps_it() {
    from_both(|| {
        let (out, quit) = (Chan::new(0), Chan::<()>::new(0));
        let quitting = quit.clone();
        let selector = blocked(move || {
            let value = Arc::new(());
            let mut kept = Some(Arc::clone(&value));
            select! {
                send(out, Arc::clone(&value)) -> _ => unreachable!(),
                send_from(out, &mut kept) -> _ => unreachable!(),
                recv(quit) => (Arc::strong_count(&value), kept.is_some()),
            }
        });
        quitting.close();
        assert_eq!(selector.join().unwrap(), (2, true));
    });
}

#[test]
fn a_send_from_empties_its_option_and_is_then_disabled() {
    let (out, mut pending) = (Chan::new(2), Some(5));
    let sent = [(); 2].map(|()| {
        select! {
            send_from(out, &mut pending) -> sent => sent.is_ok(),
            default => false,
        }
    });
    assert_eq!((sent, pending, out.len()), ([true, false], None, 1));
}

#[test]
fn a_select_with_no_live_arm_waits_for_ever() {
    Child::new().run(|| {
        let nil = None::<Chan<u8>>;
        blocked(move || select! { recv(nil) => {} send(nil, 1) -> _ => {} });
        blocked::<()>(|| select! {});
        assert_eq!(runtime::dump().to_string().matches("select for").count(), 2);
    });
}

#[test]
fn ready_arms_are_chosen_evenly_wherever_they_stand() {
    const ROUNDS: usize = 30_000;
    watchdog(|| {
        let [a, b, c, idle, also_idle] = [(); 5].map(|()| Chan::<()>::new(0));
        for ready in [&a, &b, &c] {
            ready.close();
        }
        let mut wins = [0_usize; 3];
        for _ in 0..ROUNDS {
            wins[select! {
                recv(a) => 0,
                recv(b) => 1,
                recv(idle) => unreachable!(),
                recv(also_idle) => unreachable!(),
                send(c, ()) -> _ => 2,
                default => unreachable!(),
            }] += 1;
        }
        // Twelve standard deviations.
        assert!(
            wins.iter().all(|n| n.abs_diff(ROUNDS / 3) < 1000),
            "{wins:?}"
        );
    });
}

#[test]
fn a_loop_on_a_channel_that_never_waits_lets_its_neighbours_run() {
    type Spin = fn(&Chan<()>, &Chan<()>);
    let spins: [Spin; 6] = [
        |closed, _| assert!(closed.recv().is_none()),
        |closed, _| assert!(closed.send(()).is_err()),
        |closed, _| select! { recv(closed) => {} },
        |_, idle| assert!(idle.try_recv().is_err()),
        |_, idle| assert!(idle.try_send(()).is_err()),
        |_, idle| select! { recv(idle) => {} default => {} },
    ];
    Child::new().workers(1).run(move || {
        for spin in spins {
            let (closed, idle, stop) = (Chan::new(0), Chan::new(0), Arc::new(()));
            closed.close();
            let running = Arc::downgrade(&stop);
            let spinner = go(move || {
                go(move || drop(stop));
                while running.strong_count() > 0 {
                    spin(&closed, &idle);
                }
            });
            eventually("the neighbour has run", || spinner.is_finished());
            spinner.join().unwrap();
        }
    });
}
