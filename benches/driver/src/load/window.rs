//! The measured part of a load.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::unistd::Pid;

use crate::process::{Server, ThreadTimes, cpu_time, memory};
use crate::trial::Figures;
use crate::workload::Figure;

/// How long the client waits for a reply before it gives a server up.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `load` to warm up, and again to measure the time and a process's CPU for each operation.
///
/// `load` starts operations for as long as it is told, waits for the last, and returns their number.
/// So the server has nothing in hand when its clock is read.
pub fn measure(
    pid: Pid,
    duration: Duration,
    mut load: impl FnMut(Duration) -> Result<usize>,
) -> Result<Figures> {
    load(harness::warm_up_for(duration))?;
    let threads = ThreadTimes::read(pid)?;
    let (cpu_before, start) = (cpu_time(pid)?, Instant::now());
    let operations = load(duration)?;
    ensure!(operations > 0, "the program does nothing");
    let (time, cpu) = (start.elapsed(), cpu_time(pid)? - cpu_before);
    let each = |total: Duration| total.as_nanos() as f64 / operations as f64;
    Ok([
        (Figure::Time, each(time)),
        (Figure::Cpu, each(cpu)),
        (Figure::Busiest, threads.busiest_share()?),
    ]
    .into())
}

/// The memory that each of `count` more connections takes, once the first has started the server's
/// runtime.
pub fn weigh_each<C>(
    server: Server,
    count: usize,
    open: impl Fn() -> Result<C>,
) -> Result<Figures> {
    let _first = open()?;
    let before = memory(server.pid)?;
    let _others = (0..count).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let each = (memory(server.pid)? - before) / count as f64;
    Ok([(Figure::Memory, each)].into())
}
