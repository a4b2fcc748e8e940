//! The catalogue of workloads, which is `workloads.toml`.

use std::collections::BTreeMap;
use std::iter;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::contender::Contender;
use crate::options::Options;

/// A program, a way of measuring it, and the rows that it gives the table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub name: String,
    /// What each contender's executable is asked to run.
    pub program: String,
    /// The folder of gonet's executable.
    #[serde(default = "usual_package")]
    pub package: String,
    #[serde(default)]
    pub method: Method,
    /// What HTTP requests ask for, if not a plain greeting.
    pub path: Option<String>,
    /// How the method `h2load` runs that program.
    pub h2load: Option<H2load>,
    /// A server that the program passes its requests on to.
    pub upstream: Option<Upstream>,
    /// What must be installed for this workload, and for no other.
    #[serde(default)]
    pub needs: Vec<PathBuf>,
    /// The number of connections, goroutines or timers.
    #[serde(default)]
    pub count: usize,
    /// Whether the program has one core, and the client another.
    #[serde(default)]
    pub pinned: bool,
    /// A factor on the duration, for what needs longer to settle.
    pub stretch: Option<u32>,
    /// A limit on the rounds, for what is slow and hardly varies.
    pub most_rounds: Option<u16>,
    pub peers: Vec<Contender>,
    pub rows: Vec<Row>,
}

fn usual_package() -> String {
    "gonet".to_owned()
}

/// The requests that h2load makes.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct H2load {
    #[serde(default)]
    pub options: Vec<String>,
    #[serde(default)]
    pub tls: bool,
    /// The number of requests for each second of the duration. They are sent as fast as they can be.
    pub rate: f64,
    /// The length that each response's body must have.
    pub bytes: usize,
}

/// A server that runs on the client's core, and is the same for every contender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Upstream {
    /// The driver's minimal one, which only greets.
    Driver,
    /// gonet's `http-server`.
    Gonet,
    /// A throwaway PostgreSQL server.
    Postgres,
}

/// How a program is measured.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// It times itself.
    #[default]
    Timed,
    /// It parks goroutines, and is weighed.
    Parked,
    /// Connections make one request each, and the server is weighed.
    Idle,
    /// Connections make one request after another.
    Requests,
    /// The same, while a few more ask for much computing.
    HeavyAmongLight,
    /// Connections that all belong to one worker ask for some computing.
    OneWorker,
    /// Connections that stay idle alternate with connections that ask for some computing.
    Paired,
    /// Connections make requests, and the server reports how many log records it has dropped.
    Logged,
    /// Connections take turns at a request, and the server reports how many jobs it has done.
    BesideJobs,
    /// The server times a task of its own, while connections keep it busy.
    Busy,
    /// The same, where the task is to write to many more connections.
    BusyBroadcast,
    /// The same, where the task is to accept many queued clients.
    BusyAccept,
    /// Streams that share one connection send one frame after another.
    Streams,
    /// One connection streams as fast as it can.
    Bulk,
    /// One socket sends bursts of datagrams.
    Datagrams,
    /// Connections make one HTTP/1.1 request after another.
    Http1,
    /// The same, while one more connection times a trivial request.
    Http1Probed,
    /// Connections read none of an endless HTTP/1.1 response, and the server is weighed.
    Http1Stalled,
    /// The same, with many HTTP/2 streams on each connection.
    Http2Stalled,
    /// Connections make one HTTP/1.1 request each, and the server is weighed.
    Http1Idle,
    /// Connections keep many HTTP/2 streams open.
    Http2,
    /// It makes HTTP requests of the driver.
    HttpClient,
    /// h2load makes the requests.
    H2load,
}

/// Something that a trial measures. Less is always better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Figure {
    /// Nanoseconds of elapsed time for each operation.
    Time,
    /// Nanoseconds of the server's CPU time for each operation.
    Cpu,
    /// The median round trip, in nanoseconds.
    Median,
    /// The 99th percentile of the round trips, in nanoseconds.
    P99,
    /// The 90th percentile of the round trips of a trivial request beside the load, in nanoseconds.
    Probe,
    /// Bytes for each connection or goroutine.
    Memory,
    /// The share of records that are dropped.
    Dropped,
    /// The jobs that a neighbour finishes during one round trip.
    Jobs,
}

impl Figure {
    /// Whether a ratio to a peer's means anything. The others can be zero.
    pub fn is_cost(self) -> bool {
        !matches!(self, Self::Dropped | Self::Jobs)
    }
}

/// A row of the table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub figure: Figure,
    pub label: String,
    /// The most that gonet's figure may be, as a share of each of these peers'.
    #[serde(default)]
    pub targets: BTreeMap<Contender, f64>,
    /// The most that gonet's figure itself may be.
    pub limit: Option<f64>,
}

#[derive(Deserialize)]
struct Catalogue {
    workload: Vec<Workload>,
}

impl Workload {
    /// The workloads that the command line asks for, each with only the peers that it asks for.
    pub fn select(options: &Options) -> Result<Vec<Self>> {
        let catalogue: Catalogue = toml::from_str(include_str!("../../workloads.toml"))?;
        let mut workloads = catalogue.workload;
        let names = &options.workloads;
        for name in names {
            let known = workloads.iter().any(|workload| workload.name == *name);
            ensure!(known, "no workload is named {name:?}: see --list");
        }
        workloads.retain(|workload| names.is_empty() || names.contains(&workload.name));
        for workload in &mut workloads {
            workload.peers.retain(|&peer| options.includes(peer));
        }
        Ok(workloads)
    }

    /// Leaves out the workloads whose needs are not installed, unless their results are asked for.
    pub fn runnable(workloads: Vec<Self>, options: &Options) -> Result<Vec<Self>> {
        let mut runnable = Vec::new();
        for workload in workloads {
            let Some(missing) = workload.needs.iter().find(|path| !path.exists()) else {
                runnable.push(workload);
                continue;
            };
            let reason = format!("{} needs {}", workload.name, missing.display());
            ensure!(options.workloads.is_empty() && !options.publish, reason);
            eprintln!("skipped: {reason}");
        }
        Ok(runnable)
    }

    /// gonet, then the peers.
    pub fn contenders(&self) -> impl Iterator<Item = Contender> {
        iter::once(Contender::Gonet).chain(self.peers.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn select(line: &str) -> Result<Vec<Workload>> {
        Workload::select(&Options::parse_from(line.split(' ')))
    }

    #[test]
    fn every_workload_has_its_method_in_the_manual() {
        let manual = include_str!("../../../docs/performance.md");
        let (_, methods) = manual.split_once("\n## Method").unwrap();
        for Workload { name, .. } in select("run").unwrap() {
            assert!(methods.contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn every_target_is_against_a_peer_that_runs() {
        for workload in select("run").unwrap() {
            for peer in workload.rows.iter().flat_map(|row| row.targets.keys()) {
                assert!(workload.peers.contains(peer), "{}", workload.name);
            }
        }
    }

    #[test]
    fn a_chosen_peer_runs_only_where_it_applies() {
        let workloads = select("run spawn --peers go,epoll").unwrap();
        let contenders: Vec<_> = workloads.iter().flat_map(Workload::contenders).collect();
        assert_eq!(contenders, [Contender::Gonet, Contender::Go]);
    }

    #[test]
    fn a_missing_need_skips_a_workload_only_if_nobody_asked_for_it() {
        let runnable = |line: &str| {
            let mut workloads = select("run echo spawn").unwrap();
            workloads[0].needs = vec!["/no/such/library".into()];
            Workload::runnable(workloads, &Options::parse_from(line.split(' ')))
        };
        assert_eq!(runnable("run").unwrap().len(), 1);
        assert!(runnable("run echo spawn").is_err());
        assert!(runnable("run --publish").is_err());
    }

    #[test]
    fn an_unknown_workload_is_refused_by_name() {
        let error = select("run echo ecoh").unwrap_err();
        assert!(error.to_string().contains("\"ecoh\""), "{error}");
    }
}
