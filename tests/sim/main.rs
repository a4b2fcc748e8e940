//! `gonet::sim`. Go's recorded scenarios also run in a simulation, from the binaries that hold them.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/simulation.rs"]
mod example;
#[path = "../../examples/mux/session/mod.rs"]
mod session;

mod clock;
mod datagrams;
mod failures;
mod hosts;
mod layers;
mod mux;
mod scheduling;
mod streams;
mod support;

#[test]
fn the_example_finds_its_planted_bug_and_replays_it() {
    example::main();
}
