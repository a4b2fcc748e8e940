//! gonet's own conns pass `nettest`.

use gonet::net::{self, PipeListener};
use gonet::nettest::{self, Check, Suite};

use crate::common::{on_goroutine, tcp_pair};
use crate::support::{Inverting, small_pipe};

fn every_check() -> Suite {
    Suite::new().include(Check::ContextRun)
}

#[test]
fn tcp_conforms() {
    every_check().test(|| Ok(tcp_pair()));
}

#[test]
fn the_pipe_conforms() {
    every_check().test(|| Ok(net::pipe()));
}

#[test]
fn the_buffered_pipe_conforms() {
    every_check().test(|| Ok(small_pipe()));
}

#[test]
fn a_wrapper_conforms() {
    every_check().test(|| {
        let (a, b) = small_pipe();
        Ok((Inverting::wrap(a).0, Inverting::wrap(b).0))
    });
}

#[test]
fn the_suite_runs_from_a_goroutine_on_conns_that_buffer_without_limit() {
    on_goroutine(|| {
        let listener = PipeListener::new(usize::MAX);
        nettest::test_conn(|| Ok((listener.dial()?, listener.accept()?)));
    });
}
