//! The measured part of a load.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::unistd::Pid;

use crate::process::{Server, cpu_time, memory};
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
    let (cpu_before, start) = (cpu_time(pid)?, Instant::now());
    let operations = load(duration)?;
    ensure!(operations > 0, "the program does nothing");
    let (time, cpu) = (start.elapsed(), cpu_time(pid)? - cpu_before);
    let each = |total: Duration| total.as_nanos() as f64 / operations as f64;
    Ok([(Figure::Time, each(time)), (Figure::Cpu, each(cpu))].into())
}

/// The memory that each of `count` more connections takes, once the first has started the server's
/// runtime.
pub fn weigh_each<C>(
    server: Server,
    count: usize,
    open: impl Fn() -> Result<C>,
) -> Result<Figures> {
    let _first = open()?;
    let before = memory_at_rest(server.pid)?;
    let _others = (0..count).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let each = (memory_at_rest(server.pid)? - before) / count as f64;
    Ok([(Figure::Memory, each)].into())
}

/// A process's memory, once it has used less than a millisecond of CPU time in fifty.
fn memory_at_rest(pid: Pid) -> Result<f64> {
    let start = Instant::now();
    loop {
        let before = cpu_time(pid)?;
        thread::sleep(Duration::from_millis(50));
        if cpu_time(pid)? - before < Duration::from_millis(1) {
            return memory(pid);
        }
        ensure!(start.elapsed() < REPLY_TIMEOUT, "the program never rests");
    }
}
