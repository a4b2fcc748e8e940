//! `hello_server`, `echo` and `deadlines`, and what all servers have in common.

use std::time::Instant;

use crate::common::{eventually, ms, tcp_listener, watchdog};
use crate::program::Program;

#[test]
fn hello_server_greets_one_client_while_another_is_silent() {
    watchdog(|| {
        let server = Program::serve("hello_server", &[]);
        let _silent = server.connect();
        assert_eq!(server.connect().send("hi").rest(), "Hello from server");
    });
}

#[test]
fn echo_returns_all_that_came_before_a_half_close() {
    watchdog(|| {
        let server = Program::serve("echo", &[]);
        let text = "more than one buffer ".repeat(200);
        assert_eq!(server.connect().send(&text).finish().rest(), text);
    });
}

#[test]
fn echo_and_kv_drop_an_idle_client_and_never_early() {
    watchdog(|| {
        for name in ["echo", "kv"] {
            let server = Program::serve(name, &["1"]);
            server.address();
            let start = Instant::now();
            assert_eq!(server.connect().rest(), "");
            assert!(start.elapsed() >= ms(1000), "{name} was early");
            server.await_output("i/o timeout");
        }
    });
}

#[test]
fn echo_and_kv_name_an_argument_that_is_not_a_number() {
    watchdog(|| {
        for name in ["echo", "kv"] {
            Program::serve(name, &["soon"]).assert_fails_with("IDLE_SECONDS: invalid digit");
        }
    });
}

#[test]
fn deadlines_shows_a_timeout_then_data_then_a_close() {
    watchdog(|| {
        // The program has 90 ms to extend its second deadline, which a loaded machine can miss.
        eventually("a run extends the deadline in time", || {
            let outcome = Program::start("deadlines", &[]).wait().assert_success();
            let lines: Vec<_> = outcome.stdout.lines().collect();
            assert!(lines[1].ends_with("i/o timeout"), "{outcome:?}");
            assert!(
                lines[5].ends_with("closed network connection"),
                "{outcome:?}"
            );
            lines[3].ends_with("got \"hello\"")
        });
    });
}

#[test]
fn a_server_whose_address_is_taken_says_so() {
    watchdog(|| {
        let taken = tcp_listener();
        let names = ["hello_server", "echo", "kv", "proxy", "chat", "mux"];
        let http = cfg!(all(feature = "http", feature = "signal")).then_some("http");
        for name in names.into_iter().chain(http) {
            let server = Program::start(name, &[&taken.addr().to_string()]);
            server.assert_fails_with("address already in use");
        }
    });
}
