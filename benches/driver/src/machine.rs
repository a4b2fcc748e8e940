//! The machine: its cores, and its description in a report.

use std::process::Command;

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use procfs::{CpuInfo, Current, Meminfo};
use serde::Deserialize;

use crate::contender::Contender;
use crate::options::Options;
use crate::workspace;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores that the calling thread may use.
pub fn cores() -> Result<Vec<usize>> {
    let set = sched_getaffinity(THIS_THREAD)?;
    let allowed = |&core: &usize| set.is_set(core) == Ok(true);
    Ok((0..CpuSet::count()).filter(allowed).collect())
}

/// Confines the calling thread, and the threads and processes that it goes on to start.
pub fn confine_to(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
}

/// The hardware, versions and settings of a run, as a Markdown list.
pub fn describe(options: &Options) -> Result<String> {
    let cpus = CpuInfo::current()?;
    let model = cpus.model_name(0).unwrap_or(std::env::consts::ARCH);
    let cores = cores()?.len();
    let memory = Meminfo::current()?.mem_total as f64 / f64::from(1 << 30);
    let kernel = procfs::KernelVersion::current()?;

    let mut versions = locked_versions(&["gonet", "tokio", "may", "axum"])?;
    versions.push(output_of(Command::new("rustc").arg("--version"))?);
    if options.includes(Contender::Go) {
        versions.push(output_of(
            Command::new(&options.go).args(["env", "GOVERSION"]),
        )?);
    }
    Ok(format!(
        "- Machine: {model}, {cores} cores, {memory:.0} GiB, Linux {}.{}\n\
         - Versions: {}\n\
         - Settings: `--rounds {} --duration {:?}`",
        kernel.major,
        kernel.minor,
        versions.join(", "),
        options.rounds,
        options.duration,
    ))
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn locked_versions(names: &[&str]) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Lock {
        package: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        name: String,
        version: String,
    }

    let lock: Lock = toml::from_slice(&std::fs::read(workspace().join("Cargo.lock"))?)?;
    let wanted = lock
        .package
        .iter()
        .filter(|package| names.contains(&&*package.name));
    Ok(wanted
        .map(|Package { name, version }| format!("{name} {version}"))
        .collect())
}
