//! The benchmark's programs, written with gonet.

mod fairness;
mod parallel;
mod readable;
mod servers;
mod tasks;
mod timers;

use std::panic;

use anyhow::{Result, bail};
use harness::Args;

fn main() -> Result<()> {
    let args = Args::from_env()?;
    match args.program.as_str() {
        "dial-main" => servers::dial_main(args),
        "channel-across" => tasks::round_trip_across(args),
        // Go's `main` is a goroutine too.
        _ => wait_for(gonet::go(move || run(&args))),
    }
}

fn wait_for(program: gonet::runtime::JoinHandle<Result<()>>) -> Result<()> {
    program
        .join()
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

fn run(args: &Args) -> Result<()> {
    match args.program.as_str() {
        "echo" => servers::serve(servers::echo),
        "pipeline" => servers::serve(servers::pipeline),
        "compute" => servers::serve(servers::compute),
        "blocking-echo" => servers::serve(servers::blocking_echo),
        "copy" => servers::serve(servers::copy),
        "mux" => servers::serve(servers::mux),
        "readable-echo" => readable::serve(readable::echo),
        "readable-compute" => readable::serve(readable::compute),
        "udp" => servers::udp(),
        "udp-batch" => servers::udp_batch(),
        "dial" => servers::dial(args),
        "park" => tasks::park(args),
        "spawn" => tasks::spawn_batches(args),
        "spawn-park" => tasks::spawn_parked_batches(args),
        "channel" => tasks::round_trip(args),
        "select" => tasks::select_three(args),
        "mutex" => tasks::mutex(args),
        "fan-in" => tasks::fan_in(args),
        "pool" => parallel::pool(args),
        "pool-unbuffered" => parallel::unbuffered_pool(args),
        "fan-out" => parallel::fan_out(args),
        "fan-out-wait" => parallel::fan_out_after_wait(args),
        "fan-out-block" => parallel::fan_out_that_blocks(args),
        "fan-out-command" => parallel::fan_out_of_commands(args),
        "pool-block" => parallel::pool_that_blocks(args),
        "stages" => parallel::stages(args),
        "divide" => parallel::divide(args),
        "busy-broadcast" => fairness::busy_broadcast(args),
        "busy-accept" => fairness::busy_accept(args),
        "busy-drain" => fairness::busy_drain(args),
        "beside-jobs" => fairness::beside_jobs(args),
        "logger" => fairness::logger(),
        "deadline-push" => timers::push_deadline(args),
        "deadline-lateness" => timers::lateness(args),
        "timers" => timers::replace(args),
        other => bail!("no program is named {other:?}"),
    }
}
