//! `net::Deadline`.

use std::time::{Duration, Instant};

use gonet::net::Deadline;
use gonet::runtime::JoinHandle;
use gonet::time;

use crate::common::{HOUR, blocked, from_both, ms, past};

/// Gives the deadline that ended the wait.
fn wait_for(deadline: &Deadline) -> JoinHandle<Option<Instant>> {
    let deadline = deadline.clone();
    blocked(move || deadline.chan().recv())
}

#[test]
fn a_passed_deadline_stays_passed_until_it_is_moved() {
    from_both(|| {
        let deadline = Deadline::new();
        for revival in [
            None,
            time::from_now(HOUR),
            time::from_now(Duration::MAX / 4),
        ] {
            assert!(deadline.check().is_ok());
            assert!(deadline.chan().try_recv().is_err());
            deadline.set(past());
            for _ in 0..100 {
                assert!(deadline.check().unwrap_err().is_deadline_exceeded());
                assert!(deadline.chan().try_recv().is_ok());
            }
            deadline.set(revival);
        }
        assert!(deadline.check().is_ok());
    });
}

#[test]
fn it_passes_with_nobody_waiting() {
    from_both(|| {
        let deadline = Deadline::new();
        deadline.set(time::from_now(ms(2)));
        time::sleep(ms(2));
        assert!(deadline.check().is_err());
    });
}

#[test]
fn shortening_it_wakes_every_waiter_and_none_early() {
    from_both(|| {
        let deadline = Deadline::new();
        deadline.set(time::from_now(HOUR));
        let waiters: Vec<_> = (0..5).map(|_| wait_for(&deadline)).collect();
        let soon = Instant::now() + ms(10);
        deadline.set(Some(soon));
        for waiter in waiters {
            assert_eq!(waiter.join().unwrap(), Some(soon));
            assert!(Instant::now() >= soon);
        }
    });
}

#[test]
fn a_setting_that_was_replaced_under_a_waiter_does_nothing() {
    from_both(|| {
        for replacement in [None, time::from_now(HOUR)] {
            let (deadline, mut margin) = (Deadline::new(), ms(5));
            let waiter = loop {
                deadline.set(None);
                let (waiter, first) = (wait_for(&deadline), Instant::now() + margin);
                deadline.set(Some(first));
                deadline.set(replacement);
                if Instant::now() < first {
                    break waiter;
                }
                margin *= 2;
            };
            time::sleep(2 * margin);
            let last = Some(Instant::now());
            deadline.set(last);
            assert_eq!(waiter.join().unwrap(), last);
        }
    });
}
