//! `Config` and the `GONET_*` variables.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::thread;

use gonet::go;
use gonet::runtime::{Builder, Config, Scheduler, stats, worker_index};

use crate::common::{Child, in_child};
use crate::support::{Gate, join_all, use_stack};

#[test]
fn there_is_a_worker_for_each_core_unless_the_variable_says_otherwise() {
    let cores = thread::available_parallelism().unwrap().get();
    for (value, expected) in [("", cores), ("1", 1), (" 5\n", 5)] {
        let child = Child::new()
            .env("GONET_SCHED", "")
            .env("GONET_WORKERS", value)
            .run(|| {
                assert_eq!(stats().workers, 0);
                go(|| ()).join().unwrap();
                print!("{}", stats().workers);
            });
        assert_eq!(child.stdout, expected.to_string());
    }
}

#[test]
fn a_stack_size_can_be_written_as_people_write_sizes() {
    for size in ["2097152", "2048k", "2048KB", "2M", "2 MiB", " 2mb "] {
        let child = Child::new()
            .env("GONET_STACK_SIZE", size)
            .outcome(|| go(|| use_stack(usize::MAX)).join().unwrap());
        child.assert_stderr_has("its stack of 2048 KiB");
    }
}

#[test]
fn a_bad_value_is_refused_with_the_name_of_its_variable() {
    let bad: [(&str, &[&[u8]]); 5] = [
        (
            "GONET_WORKERS",
            &[b"0", b"-1", b"two", b"1025", b"1.5", b"\xff"],
        ),
        (
            "GONET_STACK_SIZE",
            &[
                b"0",
                b"256",
                b"k",
                b"2g",
                b"64 furlongs",
                b"18446744073709551615k",
                "6é".as_bytes(),
            ],
        ),
        ("GONET_SCHED", &[b"thread"]),
        ("GONET_WATCHDOG", &[b"maybe"]),
        ("GONET_SIGQUIT", &[b"2"]),
    ];
    for (name, values) in bad {
        for value in values.iter().map(|value| OsStr::from_bytes(value)) {
            let child = Child::new()
                .env("RUST_BACKTRACE", "0")
                .env(name, value)
                .outcome(|| {
                    let error = Builder::new().go(|| ()).unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::InvalidInput);
                    assert_eq!(
                        Config::new().apply().unwrap_err().to_string(),
                        error.to_string()
                    );
                    go(|| ());
                });
            let value = value.to_string_lossy();
            child.assert_stderr_has(&format!(
                "cannot spawn a goroutine: {name} is {value:?}, but must be"
            ));
        }
    }
}

#[test]
fn settings_from_code_outrank_the_environment() {
    let child = Child::new()
        .env("GONET_SCHED", "threads")
        .env("GONET_WORKERS", "not even a number")
        .env("GONET_STACK_SIZE", "64k");
    child.run(|| {
        let config = Config::new().scheduler(Scheduler::Workers).workers(3);
        config.stack_size(4 << 20).apply().unwrap();
        go(|| use_stack(3 << 10)).join().unwrap();
        assert_eq!(stats().workers, 3);
    });
}

#[test]
fn a_refused_setting_fixes_nothing_and_the_first_goroutine_fixes_all() {
    in_child(|| {
        let refusal = |config: Config| config.apply().unwrap_err().to_string();
        assert_eq!(
            refusal(Config::new().workers(0)),
            "Config::workers is 0, but must be a number from 1 to 1024"
        );
        assert_eq!(
            refusal(Config::new().stack_size(1)),
            "Config::stack_size is 1, but must be a size from 16KiB to 1GiB"
        );
        go(|| ()).join().unwrap();
        assert_eq!(
            Config::new().apply().unwrap_err().kind(),
            ErrorKind::AlreadyExists
        );
    });
}

#[test]
fn under_the_threads_scheduler_every_goroutine_is_a_thread() {
    Child::new().env("GONET_SCHED", "Threads").run(|| {
        let gate = Gate::new();
        let spawn = |_| {
            let gate = gate.clone();
            go(move || {
                gate.wait();
                assert_eq!(worker_index(), None);
                thread::current().id()
            })
        };
        let goroutines: Vec<_> = (0..20).map(spawn).collect();
        assert_eq!((stats().goroutines, stats().workers), (20, 0));
        gate.open();
        assert_eq!(HashSet::<_>::from_iter(join_all(goroutines)).len(), 20);
    });
}
