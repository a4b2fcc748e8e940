//! Handing a process over to the driver, which measures it from outside.
//!
//! The process gives its own id because the driver's child may be a profiler wrapped around it. It
//! ends with its standard input, so it cannot outlive the driver.

use std::fmt::Display;
use std::{io, process, thread};

/// Says that a server is listening on `address`.
pub fn announce_server(address: impl Display) {
    println!("{} {address}", process::id());
    thread::spawn(exit_with_stdin);
}

/// Says that the process will go on working for as long as the driver watches it.
pub fn announce_running() {
    println!("{}", process::id());
    thread::spawn(exit_with_stdin);
}

/// Says that every goroutine is parked, and holds the process as it is.
pub fn announce_parked() -> ! {
    println!("{}", process::id());
    exit_with_stdin()
}

fn exit_with_stdin() -> ! {
    io::stdin().lines().map_while(Result::ok).for_each(drop);
    process::exit(0)
}
