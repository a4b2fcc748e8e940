//! Seeing what goroutines are doing, since a debugger shows only threads.

mod dump;
mod sigquit;
mod stats;

pub use dump::{Dump, dump};
pub use sigquit::dump_on_sigquit;
pub use stats::{Stats, stats};

pub(super) use sigquit::dump_on_sigquit_once;
