//! gonet and its peers, and how each one's executable is built.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use crate::workspace;

/// One way of writing the benchmark's programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Contender {
    Gonet,
    Go,
    Tokio,
    May,
    Threads,
    Epoll,
}

impl Contender {
    /// Brings the executable up to date, and returns its path, which is beside the driver's.
    pub fn build(self, go: &Path) -> Result<PathBuf> {
        let name = format!("bench-{self}").to_lowercase();
        let executable = env::current_exe()?.with_file_name(&name);
        let mut command;
        if self == Self::Go {
            command = Command::new(go);
            command.args(["build", "-C"]).arg(workspace().join("go"));
            command.args(["-buildvcs=false", "-o"]).arg(&executable);
        } else {
            // One package at a time: gonet's dependencies get no features from the peers'.
            let package = if self == Self::Gonet {
                "gonet"
            } else {
                "peers"
            };
            command = Command::new(env!("CARGO"));
            command.args(["build", "--quiet", "--release", "--bin", &name]);
            command.arg("--manifest-path");
            command.arg(workspace().join(package).join("Cargo.toml"));
        }
        let status = command.status();
        let status = status.with_context(|| format!("cannot run {command:?}"))?;
        ensure!(status.success(), "{name} did not build");
        Ok(executable)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gonet => "gonet",
            Self::Go => "Go",
            Self::Tokio => "Tokio",
            Self::May => "may",
            Self::Threads => "threads",
            Self::Epoll => "epoll",
        })
    }
}
