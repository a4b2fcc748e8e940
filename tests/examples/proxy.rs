//! The `proxy` example, without TLS.

use std::time::Instant;

use gonet::net::DynListener;
use gonet::time;

use crate::client::Client;
use crate::common::{LATE, ms, refusing_port, stalled_listener, tcp_listener, watchdog};
use crate::program::Program;

pub(crate) fn accept(upstream: &DynListener) -> Client {
    upstream.set_deadline(time::from_now(LATE)).unwrap();
    Client::new(upstream.accept().unwrap())
}

#[test]
fn either_side_can_reply_after_the_other_has_half_closed() {
    watchdog(|| {
        let upstream = tcp_listener();
        let proxy = Program::serve("proxy", &[&upstream.addr().to_string()]);
        for client_goes_first in [true, false] {
            let (client, server) = (proxy.connect(), accept(&upstream));
            let (mut first, mut second) = match client_goes_first {
                true => (client, server),
                false => (server, client),
            };
            first.send("request").finish();
            assert_eq!(second.rest(), "request");
            second.send("reply").finish();
            assert_eq!(first.rest(), "reply");
        }
    });
}

#[test]
fn a_silent_upstream_is_given_up_when_idle_or_after_a_half_close() {
    watchdog(|| {
        for option in ["--idle", "--half-closed"] {
            let upstream = tcp_listener();
            let proxy = Program::serve("proxy", &[&upstream.addr().to_string(), option, "0.1"]);
            let mut client = proxy.connect();
            if option == "--half-closed" {
                client.finish();
            }
            client.expect_dropped();
            proxy.await_output("i/o timeout");
        }
    });
}

#[test]
fn a_dial_that_stalls_is_given_up_at_the_timeout() {
    watchdog(|| {
        let upstream = stalled_listener();
        let proxy = Program::serve("proxy", &[&upstream.addr.to_string(), "--timeout", "0.2"]);
        proxy.address();
        let start = Instant::now();
        proxy.connect().expect_dropped();
        assert!(start.elapsed() >= ms(200));
        proxy.await_output(&format!("dial tcp {}: i/o timeout", upstream.addr));
    });
}

#[test]
fn an_upstream_that_refuses_costs_only_that_client() {
    watchdog(|| {
        let upstream = refusing_port();
        let proxy = Program::serve("proxy", &[&upstream.addr.to_string()]);
        proxy.connect().expect_dropped();
        proxy.await_output("connection refused");

        upstream.socket.listen(1).unwrap();
        let upstream = gonet::net::file_listener(&upstream.socket).unwrap();
        proxy.connect().send("again");
        accept(&upstream).expect("again");
    });
}

#[test]
fn a_bad_argument_is_named() {
    watchdog(|| {
        for (args, error) in [
            (&["127.0.0.1"][..], "missing port in address"),
            (&["--timeout"], "--timeout needs a value"),
            (&["--timeout", "-1"], "--timeout: "),
            (&["--verbose"], "unexpected argument --verbose"),
            (&["127.0.0.1:1", "third"], "unexpected argument third"),
        ] {
            Program::serve("proxy", args).assert_fails_with(error);
        }
    });
}
