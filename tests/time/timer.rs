//! `Timer` and `after`.

use std::time::{Duration, Instant};
use std::{iter, thread};

use gonet::context::Context;
use gonet::select;
use gonet::sync::Receiver;
use gonet::time::{self, Timer};

use crate::common::{HOUR, Scenario, blocked, from_both, ms, spawn};

/// How many values can be received without waiting.
pub(crate) fn values(chan: &Receiver<Instant>) -> usize {
    iter::from_fn(|| chan.try_recv().ok()).count()
}

#[test]
fn a_pending_timer_answers_stop_and_reset_as_in_go() {
    let timer = Timer::new(HOUR);
    let (a, b, c, d) = (
        timer.reset(HOUR),
        timer.stop(),
        timer.stop(),
        timer.reset(HOUR),
    );
    Scenario::new("timer-pending").note(format!("Reset={a} Stop={b} Stop={c} Reset={d}"));
}

#[test]
fn no_old_tick_survives_a_stop_or_a_reset() {
    let mut go = Scenario::new("timer-expired-unreceived");
    let (a, b) = (Timer::new(ms(1)), Timer::new(ms(1)));
    time::sleep(ms(10));
    go.note(format!("Stop={} values={}", a.stop(), values(a.chan())));
    go.note(format!(
        "Reset={} values={}",
        b.reset(HOUR),
        values(b.chan())
    ));
}

#[test]
fn a_timer_whose_value_was_received_is_no_longer_pending() {
    let timer = Timer::new(Duration::ZERO);
    assert_eq!((timer.chan().len(), timer.chan().cap()), (0, 0));
    assert_eq!(values(timer.chan()), 1);
    let (stop, reset) = (timer.stop(), timer.reset(HOUR));
    Scenario::new("timer-received").note(format!("Stop={stop} Reset={reset}"));
}

#[test]
fn the_value_is_the_time_of_expiry_however_late_it_is_received() {
    let before = Instant::now();
    let expiry = time::after(ms(1));
    let after = Instant::now();
    time::sleep(ms(10));
    assert!((before + ms(1)..=after + ms(1)).contains(&expiry.try_recv().unwrap()));
}

#[test]
fn a_reset_from_another_thread_reaches_a_parked_receiver() {
    for stopped in [false, true] {
        from_both(move || {
            let timer = Timer::new(HOUR);
            let chan = timer.chan().clone();
            let receiver = blocked(move || (chan.recv().unwrap(), Instant::now()));
            if stopped {
                timer.stop();
            }
            let start = Instant::now();
            let reset = thread::spawn(move || timer.reset(ms(5)));
            let (due, woken) = receiver.join().unwrap();
            assert!(start + ms(5) <= due && due <= woken);
            assert_eq!(reset.join().unwrap(), !stopped);
        });
    }
}

#[test]
fn one_expiry_serves_one_of_several_receivers() {
    from_both(|| {
        let timer = Timer::new(HOUR);
        let [first, second] = [(); 2].map(|()| {
            let chan = timer.chan().clone();
            blocked(move || chan.recv().unwrap())
        });
        timer.reset(ms(1));
        let earlier = first.join().unwrap();
        assert!(!second.is_finished());
        assert!(!timer.reset(ms(1)));
        assert!(second.join().unwrap() > earlier);
    });
}

#[test]
fn a_timer_that_lost_a_select_still_fires() {
    from_both(|| {
        let slow = time::after(ms(20));
        select! {
            recv(time::after(ms(1))) => assert!(slow.recv().is_some()),
            // Only on a machine so busy that both were due.
            recv(slow) => assert_eq!(values(&slow), 0),
        }
    });
}

#[test]
fn a_stop_that_races_with_the_expiry_says_who_won() {
    from_both(|| {
        for micros in (0..400).step_by(2) {
            let timer = Timer::new(Duration::from_micros(200));
            let (stopped, signal) = Context::background().with_cancel();
            let chan = timer.chan().clone();
            let receiver = spawn(move || {
                select! { recv(chan) => true, recv(stopped.done()) => chan.try_recv().is_ok() }
            });
            time::sleep(Duration::from_micros(micros));
            let was_pending = timer.stop();
            signal.cancel();
            assert_ne!(receiver.join().unwrap(), was_pending);
        }
    });
}

#[test]
fn a_timer_agrees_with_a_model_of_its_setting() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (timer, mut setting) = (Timer::new(HOUR), Some(HOUR));
        for _ in 0..200 {
            let (real, model) = match random
                .choice([Duration::ZERO, HOUR])
                .filter(|_| random.bool())
            {
                Some(next) => (timer.reset(next), setting.replace(next).is_some()),
                None if random.bool() => (timer.stop(), setting.take().is_some()),
                None => (
                    timer.chan().try_recv().is_ok(),
                    setting.take_if(|left| left.is_zero()).is_some(),
                ),
            };
            assert_eq!(real, model, "seed {seed}");
        }
    }
}
