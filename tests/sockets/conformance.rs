//! Unix streams under the conformance suite.

use gonet::net;
use gonet::nettest::{Check, Suite};

use crate::common::{dial_to, from_both};
use crate::fixtures::Place;

#[test]
fn unix_streams_pass_nettest() {
    from_both(|| {
        let place = Place::new();
        let listener = net::listen("unix", place.name()).unwrap();
        let suite = Suite::new().include(Check::ContextRun);
        suite.test(|| Ok((dial_to(&listener), listener.accept()?)));
    });
}
