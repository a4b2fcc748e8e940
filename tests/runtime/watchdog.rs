//! The report of a goroutine that keeps others from their worker.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Instant;
use std::{env, io, thread};

use gonet::context::Context;
use gonet::go;
use gonet::runtime::{Builder, Config, dump_with_stacks, set_stall_handler};
use gonet::time::sleep;

use crate::common::{Child, HOUR, blocked, emulated, ms, near, on_goroutine, tcp_pair};
use crate::support::{Hog, compute, dump_line, wait_for_stderr};

const REPORT: &str = "for over a second while other goroutines wait";

/// Gives the caller's worker a goroutine that cannot go elsewhere.
fn leave_one_waiting() {
    near().go(|| ()).unwrap();
}

#[test]
fn a_goroutine_that_keeps_others_from_their_worker_is_reported_once_with_the_ways_out() {
    let child = Child::new().workers(1).env("GONET_WATCHDOG", "").run(|| {
        let start = Instant::now();
        go(|| {
            loop {
                sleep(ms(1));
            }
        });
        let _hog = Hog::start();
        wait_for_stderr(REPORT);
        assert!(start.elapsed() > ms(1000));
        thread::sleep(ms(1200));
    });
    assert_eq!(child.stderr.matches(REPORT).count(), 1, "{}", child.stderr);
    child.assert_stderr_has(&format!("\"hog\" (spawned at {}:", file!()));
    for way_out in [
        "gonet::blocking",
        "gonet::sync",
        "own_thread",
        "GONET_SCHED=threads",
    ] {
        child.assert_stderr_has(way_out);
    }
}

#[test]
fn a_deadlock_on_a_std_mutex_that_is_held_across_a_read_is_reported() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let child = Child::new().workers(1).env("GONET_WATCHDOG", "on").run(|| {
        let (conn, peer) = tcp_pair();
        let holder = move || (LOCK.lock().unwrap(), conn.read(&mut [0])).1;
        on_goroutine(|| blocked(holder));
        Builder::new()
            .name("second")
            .go(|| drop(LOCK.lock()))
            .unwrap();
        dump_line("second", "running");
        peer.write(b"x").unwrap();
        wait_for_stderr(REPORT);
    });
    child.assert_stderr_has("\"second\" (spawned at");
}

#[test]
fn a_goroutine_that_delays_nobody_is_not_reported() {
    let child = Child::new().workers(1).env("GONET_WATCHDOG", "on").run(|| {
        on_goroutine(|| blocked(|| sleep(HOUR)));
        let _hog = Hog::start();
        thread::sleep(ms(1300));
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn the_report_can_be_turned_off() {
    for from_the_environment in ["off", "on"] {
        let child = Child::new()
            .workers(1)
            .env("GONET_WATCHDOG", from_the_environment)
            .run(|| {
                if env::var("GONET_WATCHDOG").unwrap() == "on" {
                    Config::new().watchdog(false).apply().unwrap();
                }
                let _hog = Hog::after(leave_one_waiting);
                thread::sleep(ms(1300));
            });
        assert_eq!(child.stderr, "");
    }
}

#[test]
fn a_report_says_whether_it_computes_or_sleeps_and_on_which_thread() {
    for state in ["is asleep in the kernel", "is computing"] {
        let child = Child::new()
            .workers(1)
            .env("GONET_WATCHDOG", "on")
            .env("STATE", state);
        let child = child.env("GONET_WATCHDOG_THRESHOLD", "100ms").run(|| {
            go(|| {
                leave_one_waiting();
                println!("-p {}", rustix::thread::gettid().as_raw_nonzero());
                match env::var("STATE").unwrap().as_str() {
                    "is computing" => compute(HOUR),
                    _ => thread::sleep(HOUR),
                }
            });
            wait_for_stderr("silences this");
        });
        child.assert_stderr_has(&child.stdout);
        if !emulated() {
            child.assert_stderr_has(state);
        }
    }
}

#[test]
fn neither_a_report_nor_a_dump_interrupts_the_call_that_holds_the_worker() {
    Child::new().workers(1).env("GONET_WATCHDOG", "on").run(|| {
        Config::new().watchdog_threshold(ms(50)).apply().unwrap();
        let (mut socket, mut peer) = UnixStream::pair().unwrap();
        // With a timeout, the kernel does not restart a read that a signal has interrupted.
        socket.set_read_timeout(Some(HOUR)).unwrap();
        let reader = go(move || {
            leave_one_waiting();
            socket.read(&mut [0])
        });
        wait_for_stderr("silences this");
        dump_with_stacks();
        peer.write_all(b"x").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_handler_gets_the_report_in_place_of_standard_error() {
    let child = Child::new().workers(1).env("GONET_WATCHDOG", "on").run(|| {
        Config::new().watchdog_threshold(ms(50)).apply().unwrap();
        let (reports, reported) = mpsc::channel();
        set_stall_handler(move |stall| reports.send(stall.clone()).unwrap());
        let _hog = Hog::after(leave_one_waiting);
        let stall = reported.recv().unwrap();
        assert_eq!((stall.name(), stall.worker()), (Some("hog"), 0));
        assert_eq!(stall.spawned_at().file(), file!());
        assert!(stall.duration() > ms(50));
        assert_eq!(stall.is_blocked(), Some(true));
    });
    assert_eq!(child.stderr, "");
}

#[test]
fn a_report_that_cannot_be_written_delays_no_timer_of_the_stuck_worker() {
    Child::new().workers(1).env("GONET_WATCHDOG", "on").run(|| {
        Config::new().watchdog_threshold(ms(20)).apply().unwrap();
        let (_unread, full) = io::pipe().unwrap();
        rustix::stdio::dup2_stderr(&full).unwrap();
        thread::spawn(move || (&full).write_all(&[0; 1 << 20]));
        let (_hog, (ctx, _cancel)) = Hog::after(|| {
            leave_one_waiting();
            Context::background().with_timeout(ms(300))
        });
        assert_eq!(ctx.done().recv(), None);
    });
}

#[test]
fn a_threshold_that_is_no_time_is_refused_by_name() {
    for value in ["0s", "100", "soon", "-1s"] {
        Child::new().env("GONET_WATCHDOG_THRESHOLD", value).run(|| {
            let error = Config::new().apply().unwrap_err().to_string();
            assert!(error.starts_with("GONET_WATCHDOG_THRESHOLD is "), "{error}");
        });
    }
}
