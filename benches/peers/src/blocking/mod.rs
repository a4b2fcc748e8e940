//! The programs for threads and for may, whose API mirrors std's.
//!
//! The executable that includes this module supplies `spawn`, `channel`, `Mutex` and `net`.

mod servers;
mod tasks;

use anyhow::{Result, bail};
use harness::Args;

pub fn run(args: &Args) -> Result<()> {
    match args.program.as_str() {
        "echo" => servers::serve(servers::echo),
        "pipeline" => servers::serve(servers::pipeline),
        "compute" => servers::serve(servers::compute),
        "copy" => servers::serve(servers::copy),
        "udp" => servers::udp(),
        "dial" => servers::dial(args),
        "spawn" => tasks::spawn_batches(args),
        "channel" => tasks::round_trip(args),
        "mutex" => tasks::mutex(args),
        "fan-in" => tasks::fan_in(args),
        other => bail!("no program is named {other:?}"),
    }
}
