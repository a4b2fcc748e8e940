//! The blocking programs on std's threads.

#[path = "../blocking/mod.rs"]
mod blocking;

use std::net;
use std::sync::Mutex;
use std::sync::mpsc::sync_channel as channel;
use std::thread::spawn;

fn main() -> anyhow::Result<()> {
    blocking::run(&harness::Args::from_env()?)
}
