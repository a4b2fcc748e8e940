//! What the benchmark's Rust programs share. `go/harness.go` is the same for Go's.
//!
//! Each contender is one executable, run as `EXECUTABLE PROGRAM [COUNT [MILLISECONDS]]`. A program
//! prints one line: nanoseconds if it times itself, or else a process id and, from a server, an
//! address. One that does not time itself runs until its standard input ends.

mod announce;
mod args;
pub mod message;
pub mod sizes;
mod timing;
mod work;

pub use announce::{announce_parked, announce_running, announce_server};
pub use args::{Args, FILES_VARIABLE, UPSTREAM_VARIABLE};
pub use timing::{Lateness, Meter, far_delay, quantile, warm_up_for};
pub use work::{STEPS_PER_MICROSECOND, work};
