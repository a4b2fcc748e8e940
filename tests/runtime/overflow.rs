//! The size of a stack, and what happens at its end.

use std::os::unix::process::ExitStatusExt;
use std::{env, io};

use gonet::go;
use gonet::runtime::Builder;

use crate::common::{Child, Outcome, skip, watchdog};
use crate::support::{Gate, use_stack};
use crate::sys;

/// Overflows a stack that has others on both sides of it.
fn overflow(builder: Builder) {
    let _neighbours = Gate::new().hold(10);
    let _ = builder
        .name("diver")
        .go(|| use_stack(usize::MAX))
        .unwrap()
        .join();
}

#[track_caller]
fn assert_overflow_was_reported(child: &Outcome, kib: usize) {
    child.assert_stderr_has(&format!("\"diver\" (spawned at {}:", file!()));
    child.assert_stderr_has(&format!("has overflowed its stack of {kib} KiB"));
    child.assert_stderr_has("GONET_STACK_SIZE");
    assert_eq!(child.status.signal(), Some(libc::SIGABRT));
}

#[test]
fn an_overflow_names_the_goroutine_and_the_setting_and_aborts() {
    for scheduler in ["workers", "threads"] {
        let child = Child::new()
            .env("GONET_SCHED", scheduler)
            .env("GONET_STACK_SIZE", "512k")
            .outcome(|| overflow(Builder::new()));
        assert_overflow_was_reported(&child, 512);
    }
}

#[test]
fn an_overflow_reports_the_size_that_the_builder_set() {
    let child = Child::new().outcome(|| overflow(Builder::new().stack_size(1 << 20)));
    assert_overflow_was_reported(&child, 1024);
}

#[test]
fn stacks_are_guarded_where_the_advice_is_refused_or_silently_ignored() {
    if !sys::has_guard_advice() {
        return skip("the other tests use mprotect here");
    }
    for errno in [libc::EINVAL, 0] {
        let child = Child::new()
            .workers(2)
            .env("ERRNO", errno.to_string())
            .outcome(|| {
                match sys::disable_guard_advice(env::var("ERRNO").unwrap().parse().unwrap()) {
                    Ok(()) => overflow(Builder::new().stack_size(128 << 10)),
                    Err(error) => skip(format_args!("no seccomp: {error}")),
                }
            });
        if !child.stderr.contains("no seccomp") {
            assert_overflow_was_reported(&child, 128);
        }
    }
}

#[test]
fn stacks_are_made_and_guarded_after_the_process_has_locked_its_memory() {
    let child = Child::new().workers(1).outcome(|| {
        go(|| ()).join().unwrap();
        match sys::lock_future_memory() {
            Ok(()) => overflow(Builder::new().stack_size(128 << 10)),
            Err(error) => skip(format_args!("no mlockall: {error}")),
        }
    });
    if !child.stderr.contains("no mlockall") {
        assert_overflow_was_reported(&child, 128);
    }
}

#[test]
fn another_fault_is_still_a_segmentation_fault() {
    let child = Child::new().outcome(|| go(|| sys::Reservation::new(1).touch()).join().unwrap());
    assert_eq!(child.status.signal(), Some(libc::SIGSEGV));
    assert!(!child.stderr.contains("overflow"), "{}", child.stderr);
}

#[test]
fn another_fault_goes_to_the_handler_that_was_there_before() {
    let child = Child::new().workers(1).outcome(|| {
        sys::exit_on(libc::SIGSEGV);
        go(|| sys::Reservation::new(1).touch()).join().unwrap();
    });
    assert_eq!(child.status.code(), Some(libc::SIGSEGV));
}

#[test]
fn a_panic_with_a_full_backtrace_fits_the_default_stack() {
    let child = Child::new()
        .env("GONET_STACK_SIZE", "")
        .env("RUST_BACKTRACE", "full")
        .run(|| {
            go(|| panic!("with a backtrace")).join().unwrap_err();
        });
    child.assert_stderr_has("with a backtrace");
    child.assert_stderr_has("stack backtrace:");
}

#[test]
fn a_goroutine_can_use_the_stack_that_it_asked_for() {
    watchdog(|| {
        for (bytes, kib_used) in [(0, 4), (100_001, 64), (16 << 20, 14 << 10)] {
            let deep = Builder::new()
                .stack_size(bytes)
                .go(move || use_stack(kib_used));
            assert!(deep.unwrap().join().is_ok());
        }
    });
}

#[test]
fn a_stack_too_large_to_exist_is_an_error() {
    Child::new().workers(1).run(|| {
        for bytes in [usize::MAX, usize::MAX - (1 << 20)] {
            let error = Builder::new().stack_size(bytes).go(|| ()).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::OutOfMemory);
            assert!(
                error.to_string().starts_with("no room for a stack"),
                "{error}"
            );
            let on_a_thread = Builder::new().stack_size(bytes).own_thread().go(|| ());
            let error = on_a_thread.unwrap_err();
            assert!(
                error.to_string().starts_with("cannot start a thread"),
                "{error}"
            );
        }
        assert_eq!(gonet::num_goroutine(), 0);
    });
}

#[test]
fn a_panic_on_the_smallest_stack_prints_its_backtrace() {
    for (scheduler, style) in [("workers", "1"), ("workers", "full"), ("threads", "1")] {
        let child = Child::new()
            .env("GONET_SCHED", scheduler)
            .env("RUST_BACKTRACE", style);
        let child = child.env("GONET_STACK_SIZE", "16k").run(|| {
            fn panic_at_depth() {
                let mut used = [1_u8; 14 << 10];
                std::hint::black_box(&mut used);
                panic!("near the end of the stack");
            }
            go(panic_at_depth).join().unwrap_err();
            Builder::new()
                .stack_size(0)
                .go(panic_at_depth)
                .unwrap()
                .join()
                .unwrap_err();
        });
        assert_eq!(child.stderr.matches("stack backtrace:").count(), 2);
    }
}
