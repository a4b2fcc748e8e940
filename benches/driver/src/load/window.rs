//! The measured part of a load.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::process::{Server, ThreadTimes, cpu_time};
use crate::trial::Figures;
use crate::workload::Figure;

/// How long the client waits for a reply before it gives a server up.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `load` to warm up, and again to measure the time and the server's CPU for each operation.
///
/// `load` starts operations for as long as it is told, waits for the last, and returns their number.
/// So the server has nothing in hand when its clock is read.
pub fn measure(
    server: Server,
    duration: Duration,
    mut load: impl FnMut(Duration) -> Result<usize>,
) -> Result<Figures> {
    load(harness::warm_up_for(duration))?;
    let threads = ThreadTimes::read(server.pid)?;
    let (cpu_before, start) = (cpu_time(server.pid)?, Instant::now());
    let operations = load(duration)?;
    let (time, cpu) = (start.elapsed(), cpu_time(server.pid)? - cpu_before);
    let each = |total: Duration| total.as_nanos() as f64 / operations as f64;
    Ok([
        (Figure::Time, each(time)),
        (Figure::Cpu, each(cpu)),
        (Figure::Busiest, threads.busiest_share()?),
    ]
    .into())
}
