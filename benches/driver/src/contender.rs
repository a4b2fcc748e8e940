//! gonet and its peers, and how each one's executable is built.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use crate::workload::{Upstream, Workload};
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
    Axum,
    Turmoil,
}

/// What one or more workloads run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Executable {
    /// Its folder in the workspace.
    package: String,
    name: String,
    /// Go's programs with lib/pq are a build of their own, so that the others do without it.
    has_lib_pq: bool,
}

impl Executable {
    /// The one that `contender` runs for `workload`.
    pub fn of(contender: Contender, workload: &Workload) -> Self {
        let lowercase = contender.to_string().to_lowercase();
        let (package, name) = match contender {
            Contender::Gonet => (&*workload.package, &workload.package),
            Contender::Go | Contender::Axum | Contender::Turmoil => (&*lowercase, &lowercase),
            Contender::Tokio | Contender::May | Contender::Threads | Contender::Epoll => {
                ("peers", &lowercase)
            }
        };
        let has_lib_pq =
            contender == Contender::Go && workload.upstream == Some(Upstream::Postgres);
        let suffix = if has_lib_pq { "-postgres" } else { "" };
        Self {
            package: package.to_owned(),
            name: format!("bench-{name}{suffix}"),
            has_lib_pq,
        }
    }

    /// Brings it up to date, and returns its path, which is beside the driver's.
    pub fn build(&self, go: &Path) -> Result<PathBuf> {
        let Self { package, name, .. } = self;
        let path = env::current_exe()?.with_file_name(name);
        let mut command;
        if package == "go" {
            command = Command::new(go);
            command.args(["build", "-C"]).arg(workspace().join(package));
            if self.has_lib_pq {
                command.args(["-tags=postgres", "-modfile=postgres.mod"]);
            }
            command.args(["-buildvcs=false", "-o"]).arg(&path);
        } else {
            // One package at a time, so that none gets features from another's dependencies.
            command = Command::new(env!("CARGO"));
            command.args(["build", "--quiet", "--release", "--bin", name]);
            command.arg("--manifest-path");
            command.arg(workspace().join(package).join("Cargo.toml"));
        }
        let status = command.status();
        let status = status.with_context(|| format!("cannot run {command:?}"))?;
        ensure!(status.success(), "{name} did not build");
        Ok(path)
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
            Self::Axum => "axum",
            Self::Turmoil => "turmoil",
        })
    }
}
