//! Signals, which each test raises in a process of its own.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gonet::context::{Context, Error};
use gonet::signal::{Signal, notify, notify_context};
use gonet::time;

use crate::common::{Child, HOUR, in_child, skip};

fn raise(signal: Signal) {
    signal_hook::low_level::raise(signal.as_raw()).unwrap();
}

#[test]
fn each_subscriber_gets_the_signals_that_it_asked_for() {
    in_child(|| {
        let both = notify(&[Signal::HANGUP, Signal::USER1]).unwrap();
        let one = notify(&[Signal::USER1]).unwrap();
        raise(Signal::HANGUP);
        assert_eq!(both.recv(), Some(Signal::HANGUP));
        raise(Signal::USER1);
        assert_eq!([both.recv(), one.recv()], [Some(Signal::USER1); 2]);
    });
}

#[test]
fn a_signal_ends_the_context_and_ends_the_process_only_after_stop() {
    let outcome = Child::new().outcome(|| {
        let (ctx, stop) = notify_context(&Context::background(), &[Signal::TERMINATE]).unwrap();
        raise(Signal::TERMINATE);
        ctx.done().recv();
        assert_eq!(ctx.err(), Some(Error::Canceled));
        assert_eq!(
            ctx.cause().unwrap().to_string(),
            "terminated signal received"
        );
        println!("shutting down");
        stop.stop();
        raise(Signal::TERMINATE);
        time::sleep(HOUR);
    });
    assert_eq!(outcome.stdout, "shutting down\n");
    assert_eq!(outcome.status.signal(), Some(Signal::TERMINATE.as_raw()));
}

#[test]
fn process_1_exits_at_a_signal_that_would_kill_another() {
    let Some(child) = Child::first_process() else {
        return skip("no namespace for processes");
    };
    let outcome = child.outcome(|| {
        assert_eq!(std::process::id(), 1);
        drop(notify(&[Signal::WINDOW_CHANGE, Signal::TERMINATE]).unwrap());
        let later = notify(&[Signal::USER1]).unwrap();
        raise(Signal::WINDOW_CHANGE);
        for _ in 0..2 {
            raise(Signal::USER1);
            later.recv();
        }
        raise(Signal::TERMINATE);
        time::sleep(HOUR);
    });
    assert_eq!(outcome.status.code(), Some(143), "{}", outcome.stderr);
}

#[test]
fn dropping_the_channel_restores_the_default_action() {
    let outcome = Child::new().outcome(|| {
        drop(notify(&[Signal::USER2]).unwrap());
        raise(Signal::USER2);
        time::sleep(HOUR);
    });
    assert_eq!(outcome.status.signal(), Some(Signal::USER2.as_raw()));
}

#[test]
fn a_signal_that_had_a_handler_before_does_not_end_the_process() {
    in_child(|| {
        signal_hook::flag::register(Signal::USER1.as_raw(), Arc::<AtomicBool>::default()).unwrap();
        drop(notify(&[Signal::USER1]).unwrap());
        let later = notify(&[Signal::USER2]).unwrap();
        raise(Signal::USER1);
        for _ in 0..2 {
            raise(Signal::USER2);
            assert_eq!(later.recv(), Some(Signal::USER2));
        }
    });
}

#[test]
fn a_signal_that_cannot_be_handled_is_refused_by_number() {
    for number in [9, 19, 11, 0, -1, 1000] {
        let error = notify(&[Signal::from_raw(number)]).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("signal {number} cannot be handled")
        );
    }
    assert_eq!(notify(&[]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_real_time_signal_gets_its_default_action_back_too() {
    let signal = Signal::from_raw(libc::SIGRTMIN() + 1);
    let outcome = Child::new().outcome(move || {
        let signals = notify(&[signal]).unwrap();
        raise(signal);
        assert_eq!(signals.recv(), Some(signal));
        println!("received");
        drop(signals);
        raise(signal);
        time::sleep(HOUR);
    });
    assert_eq!(outcome.stdout, "received\n");
    assert_eq!(outcome.status.signal(), Some(signal.as_raw()));
}
