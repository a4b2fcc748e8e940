//! gonet's own conns pass `nettest`.

use gonet::nettest::{Check, Suite};

use crate::common::tcp_pair;

fn every_check() -> Suite {
    Suite::new().include(Check::ContextRun)
}

#[test]
fn tcp_conforms() {
    every_check().test(|| Ok(tcp_pair()));
}
