//! What a goroutine's panic prints, and when it ends the process.

use std::process::Command;
use std::{env, thread};

use gonet::runtime::{Builder, Config, scope, spawn_future};
use gonet::sync::WaitGroup;
use gonet::time::after_func;
use gonet::{blocking, go};

use crate::common::{Child, LATE, emulated, eventually, ms, skip};
use crate::support::wait_for_stderr;

#[test]
fn a_panic_names_its_goroutine_and_spawn_site() {
    let line = line!() + 2;
    let child = Child::new().run(|| {
        let spawned = Builder::new().name("parser").go(|| panic!("bad frame"));
        spawned.unwrap().join().unwrap_err();
    });
    child.assert_stderr_has(&format!(
        "goroutine 1 \"parser\" (spawned at {}:{line}:",
        file!()
    ));
    child.assert_stderr_has("bad frame");
}

#[test]
fn the_spawn_site_of_an_after_func_is_the_line_that_set_it() {
    let line = line!() + 2;
    let child = Child::new().run(|| {
        after_func(ms(1), || panic!("too late"));
        wait_for_stderr("too late");
    });
    child.assert_stderr_has(&format!("(spawned at {}:{line}:", file!()));
}

/// Two tests that run in one process, with their output captured. Only the first starts threads.
mod captured {
    use super::*;

    pub(super) const ENABLED: &str = "GONET_TEST_CAPTURED";

    #[test]
    fn a_first_test_starts_the_workers_and_the_pool() {
        assert_eq!(go(|| blocking(|| 1)).join().unwrap(), 1);
    }

    #[test]
    fn a_later_test_sees_its_goroutine_and_its_blocking_call_fail() {
        let fails = |text: &'static str| move || assert!(env::var_os(ENABLED).is_none(), "{text}");
        let results = [
            go(fails("on a worker")),
            go(move || blocking(fails("on the pool"))),
        ];
        assert_eq!(results.map(|goroutine| goroutine.join().is_ok()), [true; 2]);
    }
}

#[test]
fn a_panic_is_seen_under_cargo_test_whichever_test_started_the_workers() {
    if emulated() {
        return skip("it starts the test binary directly");
    }
    let mut tests = Command::new(env::current_exe().unwrap());
    tests
        .args(["panics::captured::", "--test-threads=1"])
        .env(captured::ENABLED, "");
    let output = tests.env_remove("RUST_TEST_NOCAPTURE").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.contains("1 passed; 1 failed"), "{printed}");
    assert!(
        printed.contains("on a worker") && printed.contains("on the pool"),
        "{printed}"
    );
}

#[test]
fn with_exit_on_panic_a_panic_that_nothing_joins_ends_the_process() {
    for kind in [
        "detached",
        "dropped later",
        "wait group",
        "after_func",
        "future",
    ] {
        let child = Child::new()
            .env("GONET_EXIT_ON_PANIC", "on")
            .env("KIND", kind)
            .outcome(|| {
                let fail = || panic!("no more input");
                match env::var("KIND").unwrap().as_str() {
                    "detached" => drop(go(fail)),
                    "dropped later" => {
                        let handle = go(fail);
                        eventually("it has panicked", || handle.is_finished());
                    }
                    "wait group" => {
                        let group = WaitGroup::new();
                        group.go(fail);
                        return group.wait();
                    }
                    "after_func" => drop(after_func(ms(1), fail)),
                    _ => drop(spawn_future(async move { fail() })),
                }
                thread::sleep(LATE);
            });
        child.assert_stderr_has("no more input");
        assert_eq!(child.status.code(), Some(2), "{kind}");
    }
}

#[test]
fn with_exit_on_panic_a_panic_that_is_joined_or_passed_on_does_not() {
    Child::new().run(|| {
        Config::new().exit_on_panic(true).apply().unwrap();
        go(|| panic!("joined")).join().unwrap_err();
        go(|| blocking(|| panic!("passed on"))).join().unwrap_err();
        go(|| scope(|s| drop(s.go(|| panic!("scoped")))))
            .join()
            .unwrap_err();
    });
}
