//! The benchmark's programs, written with Tokio.

mod servers;
mod tasks;
mod timers;

use std::thread;

use anyhow::{Result, bail};
use harness::Args;
use tokio::runtime::Builder;

fn main() -> Result<()> {
    let args = Args::from_env()?;
    let mut builder = match thread::available_parallelism()?.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    // On a task, the program wakes other tasks without crossing from the main thread.
    runtime.block_on(runtime.spawn(run(args)))?
}

async fn run(args: Args) -> Result<()> {
    match args.program.as_str() {
        "echo" => servers::serve(servers::echo).await,
        "pipeline" => servers::serve(servers::pipeline).await,
        "compute" => servers::serve(servers::compute).await,
        "copy" => servers::serve(servers::copy).await,
        "udp" => servers::udp().await,
        "dial" => servers::dial(args).await,
        "park" => tasks::park(args).await,
        "spawn" => tasks::spawn_batches(args).await,
        "spawn-park" => tasks::spawn_parked_batches(args).await,
        "channel" | "channel-across" => tasks::round_trip(args).await,
        "select" => tasks::select(args).await,
        "fan-in" => tasks::fan_in(args).await,
        "deadline-push" => timers::push(args).await,
        "deadline-lateness" => timers::lateness(args).await,
        "timers" => timers::replace(args).await,
        other => bail!("no program is named {other:?}"),
    }
}
