//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::contender::Contender;

/// Runs gonet beside Go and other peers. docs/performance.md explains each workload.
#[derive(Debug, Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
pub struct Options {
    /// The workloads to run [default: all]
    #[arg(value_name = "WORKLOAD")]
    pub workloads: Vec<String>,

    /// How many times each contender runs each workload
    #[arg(short, long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pub rounds: u16,

    /// How long each run is measured for, from 10ms to 10s
    #[arg(short, long, default_value = "300ms", value_parser = parse_duration)]
    pub duration: Duration,

    /// The peers to run, with commas between; `gonet` runs none [default: all]
    #[arg(short, long, value_delimiter = ',')]
    pub peers: Vec<Contender>,

    /// A command to run gonet's program under, such as 'perf record' or 'strace -cf'
    #[arg(short, long, value_name = "COMMAND", value_parser = parse_command)]
    pub wrap: Option<Words>,

    /// Go's toolchain
    #[arg(long, env = "GO", default_value = "go", value_name = "PATH")]
    pub go: PathBuf,

    /// Rewrite the table in docs/performance.md and draw docs/performance.svg
    #[arg(long, conflicts_with_all = ["workloads", "peers", "wrap", "build", "list"])]
    pub publish: bool,

    /// Build what the workloads need, and run nothing
    #[arg(short, long)]
    pub build: bool,

    /// List the workloads, and run nothing
    #[arg(short, long)]
    pub list: bool,
}

/// A command and its arguments. Under its own name, clap would take a `Vec` for a repeated option.
type Words = Vec<String>;

impl Options {
    /// Whether `--peers` leaves `peer` in.
    pub fn includes(&self, peer: Contender) -> bool {
        self.peers.is_empty() || self.peers.contains(&peer)
    }
}

fn parse_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(10)..=Duration::from_secs(10);
    ensure!(allowed.contains(&duration), "it must be from 10ms to 10s");
    Ok(duration)
}

fn parse_command(text: &str) -> Result<Words> {
    shlex::split(text).context("a quotation is not closed")
}
