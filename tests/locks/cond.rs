use std::sync::Arc;

use gonet::runtime::JoinHandle;
use gonet::sync::{Cond, Mutex};

use crate::common::{blocked, from_both, from_both_alone, watchdog};
use crate::crowd::{MEMBERS, crowd};

#[derive(Default)]
struct Room {
    left: Mutex<Vec<usize>>,
    door: Cond,
}

/// Returns when the new waiter is parked in its one wait.
fn enter(room: &Arc<Room>, index: usize) -> JoinHandle<()> {
    let room = Arc::clone(room);
    blocked(move || room.door.wait(room.left.lock()).push(index))
}

#[test]
fn signal_wakes_only_the_longest_waiter() {
    from_both_alone(|| {
        let room = Arc::default();
        let waiters = [0, 1, 2].map(|index| enter(&room, index));
        for (index, waiter) in waiters.into_iter().enumerate() {
            room.door.signal();
            waiter.join().unwrap();
            assert_eq!(*room.left.lock(), Vec::from_iter(0..=index));
        }
    });
}

#[test]
fn broadcast_wakes_every_waiter() {
    from_both(|| {
        let room = Arc::default();
        let waiters = [0, 1, 2].map(|index| enter(&room, index));
        room.door.broadcast();
        for waiter in waiters {
            waiter.join().unwrap();
        }
        assert_eq!(room.left.lock().len(), 3);
    });
}

#[test]
fn a_signal_is_not_kept_for_a_later_waiter() {
    from_both(|| {
        let room = Arc::<Room>::default();
        room.door.signal();
        room.door.broadcast();
        let waiter = enter(&room, 0);
        assert!(room.left.lock().is_empty());
        room.door.signal();
        waiter.join().unwrap();
    });
}

#[test]
fn goroutines_and_threads_pass_a_turn_round_without_losing_a_wake() {
    const LAPS: usize = 50;
    static TURN: Mutex<usize> = Mutex::new(0);
    static CHANGED: Cond = Cond::new();
    watchdog(|| {
        crowd(|index| {
            for _ in 0..LAPS {
                *CHANGED.wait_while(TURN.lock(), |turn| *turn % MEMBERS != index) += 1;
                CHANGED.broadcast();
            }
        });
        assert_eq!(*TURN.lock(), LAPS * MEMBERS);
    });
}
