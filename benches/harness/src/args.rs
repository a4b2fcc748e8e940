//! A program's command line.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};

/// The environment variable that gives a program the URL of the server that it sends requests to.
pub const UPSTREAM_VARIABLE: &str = "BENCH_UPSTREAM";
/// The environment variable that names the folder with the files to serve, the certificate and its key.
pub const FILES_VARIABLE: &str = "BENCH_FILES";

/// What a contender is asked to run.
#[derive(Debug)]
pub struct Args {
    /// The program's name.
    pub program: String,
    /// How many goroutines or timers it uses, where that can vary.
    pub count: usize,
    /// How long it measures for, if it times itself.
    pub duration: Duration,
}

impl Args {
    /// Reads `PROGRAM [COUNT [MILLISECONDS]]`. Both numbers default to 1,000.
    pub fn from_env() -> Result<Self> {
        let mut args = env::args().skip(1);
        let program = args
            .next()
            .context("usage: PROGRAM [COUNT [MILLISECONDS]]")?;
        let mut number = |name| {
            let parsed = args.next().map_or(Ok(1000), |text| text.parse::<usize>());
            parsed.with_context(|| format!("{name} must be a whole number"))
        };
        Ok(Self {
            program,
            count: number("COUNT")?,
            duration: Duration::from_millis(number("MILLISECONDS")? as u64),
        })
    }
}
