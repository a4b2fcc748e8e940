//! TCP conns and listeners, against Go's recorded behaviour and the faults of other runtimes.

#[path = "../common/mod.rs"]
mod common;

mod backoff;
mod busy_neighbour;
mod closing;
mod deadline_rules;
mod deadlines;
mod descriptors;
mod errors;
mod handles;
mod listening;
mod load;
mod options;
mod peer;
#[cfg(feature = "sim")]
mod std_clocks;
mod std_io;
mod streams;
mod stuck_holder;
mod support;
mod sys;

#[cfg(feature = "sim")]
gonet::sim::virtual_std_clocks!();
