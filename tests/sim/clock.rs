//! Virtual time.

use std::time::Instant;

use gonet::context::Context;
use gonet::net;
use gonet::sync::{Chan, Mutex};
use gonet::time::{self, Ticker};
use gonet::{go, runtime, select, sim};

use crate::common::{HOUR, ms, tcp_pair};
use crate::support::{assert_has, failure_of, read, secs, simulate, taking};

#[test]
fn sleeps_timers_and_tickers_take_exactly_their_time() {
    simulate(|| {
        taking(HOUR * 24 * 365, || time::sleep(HOUR * 24 * 365));
        taking(secs(3), || time::after(secs(3)).recv());
        taking(secs(4), || gonet::block_on(time::sleep_async(secs(4))));

        let (start, ticker) = (time::now(), Ticker::new(secs(10)));
        for count in 1..=3 {
            assert_eq!(ticker.chan().recv(), Some(start + secs(10 * count)));
        }
        let fired = Chan::new(0);
        let sender = fired.clone();
        time::after_func(HOUR, move || sender.send(()));
        taking(HOUR, || fired.recv());
    });
}

#[test]
fn contexts_deadlines_and_lock_timeouts_take_exactly_their_time() {
    simulate(|| {
        let (conn, _peer) = tcp_pair();
        let (ctx, _cancel) = Context::background().with_timeout(secs(40));
        let error = taking(secs(40), || ctx.run(|| read(&conn))).unwrap_err();
        assert!(error.is_timeout() && ctx.err().is_some());

        conn.set_read_deadline(time::from_now(secs(30))).unwrap();
        let reader = go!([conn] read(&conn));
        time::sleep(secs(29));
        conn.set_read_deadline(time::from_now(secs(30))).unwrap();
        let error = taking(secs(30), || reader.join().unwrap()).unwrap_err();
        assert!(error.is_timeout());

        let lock = Mutex::new(());
        let _held = lock.lock();
        taking(HOUR, || lock.lock_timeout(HOUR).unwrap_err());
    });
}

#[test]
fn time_stands_still_while_any_goroutine_can_run() {
    simulate(|| {
        let timer = time::after(ms(1));
        taking(ms(0), || {
            (0..1000).for_each(|_| gonet::gosched());
            gonet::blocking(|| std::thread::sleep(ms(2)));
        });
        assert!(select! { recv(timer) => false, default => true });
    });
}

#[test]
fn wait_returns_when_the_others_are_blocked_and_lets_no_time_pass() {
    simulate(|| {
        let stages = Chan::new(10);
        let worker = go!([stages] {
            (0..300).for_each(|_| gonet::gosched());
            runtime::blocking(|| stages.send(1)).unwrap();
            time::sleep(secs(1));
            stages.send(2).unwrap();
        });
        taking(ms(0), sim::wait);
        assert_eq!(stages.len(), 1);
        time::sleep(secs(1));
        sim::wait();
        assert!(stages.len() == 2 && worker.is_finished());
    });
}

#[test]
fn the_feature_alone_leaves_stds_clock_real() {
    sim::run(|| {
        let start = Instant::now();
        time::sleep(HOUR);
        assert!(start.elapsed() < HOUR);
    });
}

#[test]
fn a_time_from_the_real_clock_fails_and_names_the_cure() {
    let uses: [fn(Instant); 7] = [
        |t| _ = tcp_pair().0.set_deadline(Some(t)),
        |t| _ = net::pipe().0.set_read_deadline(Some(t)),
        |t| _ = net::buffered_pipe(8).0.set_write_deadline(Some(t)),
        |t| _ = Context::background().with_deadline(t),
        |t| _ = net::Dialer::new().deadline(t).dial("tcp", "localhost:1"),
        |t| _ = time::until(t),
        |t| _ = time::since(t - HOUR),
    ];
    for use_it in uses {
        let report = failure_of(move || use_it(Instant::now() + HOUR));
        assert_has(
            &report,
            &[
                "from the real clock",
                "time::from_now",
                "virtual_std_clocks",
            ],
        );
    }
}

#[test]
fn a_real_time_that_has_passed_has_passed_in_a_simulation_too() {
    let before = time::now();
    sim::run(move || {
        let (conn, _peer) = tcp_pair();
        conn.set_deadline(Some(Instant::now())).unwrap();
        assert!(taking(ms(0), || read(&conn)).unwrap_err().is_timeout());
        let at_start = time::since(before);
        time::sleep(HOUR);
        assert!(at_start < HOUR && time::since(before) == at_start + HOUR);
    });
}

#[test]
fn a_loop_that_watches_the_clock_fails() {
    let report = failure_of(|| {
        let end = time::now() + ms(1);
        while time::now() < end {}
    });
    assert_has(&report, &["keeps reading the clock"]);
}
