//! The dump with stacks.

use std::hint::black_box;
use std::thread;

use gonet::runtime::{Builder, dump, dump_on_sigquit, dump_with_stacks};
use gonet::time::sleep;
use gonet::{go, gosched};
use signal_hook::low_level::raise;

use crate::common::{Child, HOUR, LATE, eventually, from_both, in_child, ms};
use crate::support::{Gate, dump_line, join_all};

#[inline(never)]
fn wait_for_a_job(gate: &Gate) {
    gate.wait();
    black_box(());
}

#[inline(never)]
fn nap_between_retries() {
    sleep(HOUR);
    black_box(());
}

#[inline(never)]
fn block_the_thread() {
    thread::sleep(HOUR);
    black_box(());
}

/// The paragraph of `listing` that names `function`.
#[track_caller]
fn group<'a>(listing: &'a str, function: &str) -> &'a str {
    let found =
        (listing.split("\n\n")).find(|group| group.contains(&format!("stacks::{function}")));
    found.unwrap_or_else(|| panic!("no {function} in:\n{listing}"))
}

#[test]
fn equal_stacks_are_grouped_and_counted_and_the_goroutines_carry_on() {
    in_child(|| {
        let gate = Gate::new();
        let pool = Vec::from_iter((0..300).map(|_| go!([gate] wait_for_a_job(&gate))));
        Builder::new()
            .name("alone")
            .own_thread()
            .go(nap_between_retries)
            .unwrap();
        eventually("all wait", || {
            dump().to_string().matches(" for ").count() == 301
        });
        from_both(|| {
            let listing = dump_with_stacks().to_string();
            let pool = group(&listing, "wait_for_a_job");
            assert!(
                listing.starts_with(pool) && pool.starts_with("300 goroutines:\n"),
                "{listing}"
            );
            assert!(
                pool.contains("and 295 more\n") && pool.contains(": wait group for "),
                "{pool}"
            );
            assert!(!pool.contains("corosensei"), "{pool}");
            assert!(group(&listing, "nap_between_retries").contains("\"alone\""));
        });
        gate.open();
        join_all(pool);
    });
}

#[test]
fn a_dump_wakes_no_goroutine_on_a_worker_and_shows_one_that_has_yielded() {
    #[inline(never)]
    fn keep_yielding() {
        loop {
            gosched();
        }
    }

    Child::new().workers(1).run(|| {
        Builder::new()
            .name("napper")
            .go(nap_between_retries)
            .unwrap();
        dump_line("napper", "sleep");
        go(keep_yielding);
        thread::sleep(ms(200));
        assert!(dump_with_stacks().to_string().contains("keep_yielding"));
        let line = dump_line("napper", "sleep");
        let seconds: f64 = line
            .rsplit(' ')
            .next()
            .unwrap()
            .trim_end_matches('s')
            .parse()
            .unwrap();
        assert!(seconds >= 0.2, "{line}");
    });
}

#[test]
fn a_stuck_worker_does_not_hang_the_dump_which_shows_who_keeps_it() {
    let child = Child::new()
        .workers(1)
        .env("GONET_WATCHDOG", "off")
        .outcome(|| {
            dump_on_sigquit().unwrap();
            Builder::new()
                .name("napper")
                .go(nap_between_retries)
                .unwrap();
            Builder::new().name("hog").go(block_the_thread).unwrap();
            dump_line("hog", "running");
            raise(libc::SIGQUIT).unwrap();
            thread::sleep(LATE);
        });
    child.assert_stderr_has("\"napper\"");
    let hog = child.stderr.lines().find(|line| line.contains("\"hog\""));
    assert!(hog.unwrap().ends_with("running"), "{}", child.stderr);
}
