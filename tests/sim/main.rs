//! `gonet::sim`. Go's recorded scenarios also run in a simulation, from the binaries that hold them.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/simulation.rs"]
#[expect(dead_code, reason = "its `main` reads the arguments")]
mod example;
#[path = "../../examples/mux/session/mod.rs"]
mod session;

mod clock;
mod crashes;
mod datagrams;
mod failures;
mod hosts;
mod layers;
mod mux;
mod races;
mod replay;
mod scheduling;
mod streams;
mod support;

#[test]
fn the_example_passes() {
    example::explore(0..200, false);
}

#[test]
fn the_examples_bug_is_found_and_repeats() {
    let report = support::report_of(|| example::explore(0..1000, true));
    support::assert_has(&report, &["was given out after", "To replay it"]);
}
