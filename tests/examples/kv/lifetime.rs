//! Shutting down, and running out of descriptors.

use std::time::Instant;

use super::pubsub::subscribe;
use super::{array, bulk};
use crate::common::{Child, Limit, ms, set_limit, watchdog};
use crate::program::Program;

const HALF_AN_ECHO: &str = "*2\r\n$4\r\nECHO\r\n$5\r\nhel";

#[track_caller]
fn assert_clean_exit(kv: Program) {
    let outcome = kv.wait().assert_success();
    outcome.assert_stderr_has("stopped with 0 goroutines\n");
}

#[test]
fn either_signal_drains_the_clients_and_leaves_no_goroutine() {
    watchdog(|| {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            let kv = Program::serve("kv", &[]);
            let [mut idle, mut subscriber, mut busy, mut behind] = [(); 4].map(|()| kv.connect());
            subscribe(&mut subscriber, "news", 1);
            idle.send("PING\r\n").expect("+PONG\r\n");
            busy.send(&format!("PING\r\n{HALF_AN_ECHO}"))
                .expect("+PONG\r\n");
            let value = "v".repeat(1_000_000);
            behind.send(&array(&["SET", "k", &value])).expect("+OK\r\n");
            behind.send(&"GET k\r\n".repeat(20)).expect(&bulk(&value));

            kv.signal(signal);
            kv.await_output("draining");
            assert_eq!(busy.send("lo\r\n").rest(), bulk("hello"));
            assert!(behind.rest() == bulk(&value).repeat(19));
            assert_eq!(idle.rest(), "");
            assert_eq!(subscriber.rest(), "");
            drop([idle, subscriber, busy, behind]);
            assert_clean_exit(kv);
        }
    });
}

#[test]
fn stuck_clients_are_given_five_seconds_after_a_signal() {
    watchdog(|| {
        let kv = Program::serve("kv", &[]);
        let (mut mute, mut deaf) = (kv.connect(), kv.connect());
        mute.send(&format!("PING\r\n{HALF_AN_ECHO}"))
            .expect("+PONG\r\n");
        deaf.send(&array(&["SET", "k", &"v".repeat(1_000_000)]))
            .expect("+OK\r\n");
        deaf.send(&"GET k\r\n".repeat(200)).expect("$");

        let start = Instant::now();
        kv.signal(libc::SIGTERM);
        assert_clean_exit(kv);
        assert!(start.elapsed() >= ms(5000));
    });
}

#[test]
fn clients_beyond_the_descriptor_limit_are_served_as_others_leave() {
    Child::new().workers(2).run(|| {
        let usual = set_limit(Limit::Descriptors, 32);
        let kv = Program::serve("kv", &[]);
        set_limit(Limit::Descriptors, usual);

        let clients = [(); 40].map(|()| kv.connect());
        kv.await_output("too many open files; retrying in 10ms");
        for mut client in clients {
            client.send("PING\r\n").expect("+PONG\r\n");
        }
    });
}
