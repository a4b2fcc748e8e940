//! A process in which everything waits does nothing.

use std::thread;
use std::time::Duration;

use gonet::runtime::stats;
use gonet::time::{from_now, sleep};
use gonet::{go, gosched};

use crate::common::{Child, HOUR, blocked, eventually, ms, on_goroutine, past, tcp_pair};
use crate::support::Hog;
use crate::sys;

/// Waits until, for longer than the runtime's slowest chore takes to come round, only the caller
/// has woken.
#[track_caller]
fn assert_falls_idle() {
    eventually("the process is idle", || {
        let (time, sleeps) = sys::usage();
        thread::sleep(ms(1100));
        let now = sys::usage();
        now.0 - time < ms(10) && now.1 - sleeps <= 1
    });
}

#[test]
fn an_idle_process_uses_no_processor_time() {
    Child::new()
        .workers(3)
        .env("GONET_WATCHDOG", "on")
        .env("GONET_SIGQUIT", "on")
        .run(|| {
            let waits = || {
                let (conn, peer) = tcp_pair();
                conn.set_deadline(from_now(HOUR)).unwrap();
                blocked(move || conn.read(&mut [0]));
                blocked(|| sleep(HOUR));
                // Ready for good, with nobody reading.
                let (unread, gone) = tcp_pair();
                unread.set_deadline(from_now(ms(5))).unwrap();
                unread.read(&mut [0]).unwrap_err();
                gone.write(b"x").unwrap();
                (peer, unread)
            };
            let _open = (waits(), on_goroutine(waits));
            let hog = Hog::start();
            thread::sleep(ms(20));
            drop(hog);
            assert_falls_idle();
            assert_eq!(go(|| 1).join().unwrap(), 1);
        });
}

#[test]
fn waits_that_end_by_data_deadline_and_close_leave_nothing_behind() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            for _ in 0..100 {
                let (conn, peer) = tcp_pair();
                for round in (0..100).rev() {
                    conn.set_deadline(from_now(HOUR)).unwrap();
                    let reader = conn.clone();
                    let read = go(move || reader.read(&mut [0]));
                    gosched();
                    match round {
                        0 => conn.close(),
                        _ if round % 3 == 0 => peer.write(b"x").map(drop),
                        _ if round % 3 == 1 => conn.set_deadline(past()),
                        _ => conn.set_deadline(from_now(Duration::from_micros(20))),
                    }
                    .unwrap();
                    match read.join().unwrap() {
                        Ok(count) => assert_eq!((count, round % 3), (1, 0)),
                        Err(error) if round == 0 => assert!(error.is_closed()),
                        Err(error) => assert!(error.is_timeout() && round % 3 != 0),
                    }
                }
            }
        });
        assert_falls_idle();
        let left = stats();
        assert_eq!(
            (left.goroutines, left.poll_descriptors, left.timers),
            (0, 0, 0)
        );
    });
}
