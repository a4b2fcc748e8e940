//! Running one contender on one workload, and interleaving such trials.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::contender::{Contender, Executable};
use crate::options::Options;
use crate::process::{self, Program, Server};
use crate::workload::{Figure, Method, Upstream, Workload};
use crate::{files, load, machine, workspace};

/// What one trial measured.
pub type Figures = BTreeMap<Figure, f64>;

/// The figures of every round, for each contender that never failed.
pub type Trials = BTreeMap<Contender, Vec<Figures>>;

enum RunningUpstream {
    Thread(load::Upstream),
    Process(Program),
}

/// Everything that a trial needs.
#[derive(Debug)]
pub struct Bench<'a> {
    options: &'a Options,
    executables: BTreeMap<Executable, PathBuf>,
    cores: Vec<usize>,
    files: TempDir,
}

impl<'a> Bench<'a> {
    /// Builds the contenders that `workloads` need, and raises the descriptor limit for them all.
    pub fn prepare(options: &'a Options, workloads: &[Workload]) -> Result<Self> {
        let cores = machine::cores()?;
        ensure!(cores.len() >= 2, "the benchmark needs two cores");
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;

        let mut executables = BTreeMap::new();
        for workload in workloads {
            for contender in workload.contenders() {
                if let Entry::Vacant(entry) = executables.entry(Executable::of(contender, workload))
                {
                    let path = entry.key().build(&options.go)?;
                    entry.insert(path);
                }
            }
        }
        Ok(Self {
            options,
            executables,
            cores,
            files: files::write()?,
        })
    }

    /// Runs every contender once a round, starting each round with the next one. One that fails
    /// is reported and dropped.
    pub fn run_rounds(&self, workload: &Workload) -> Trials {
        let rounds = self
            .options
            .rounds
            .min(workload.most_rounds.unwrap_or(u16::MAX));
        let mut order: Vec<_> = workload.contenders().collect();
        let mut trials: Trials = order
            .iter()
            .map(|&contender| (contender, Vec::new()))
            .collect();
        for _ in 0..rounds {
            for contender in &order {
                let Some(so_far) = trials.get_mut(contender) else {
                    continue;
                };
                match self.trial(workload, *contender) {
                    Ok(figures) => so_far.push(figures),
                    Err(error) => {
                        eprintln!("{contender} failed on {}: {error:#}", workload.name);
                        trials.remove(contender);
                    }
                }
            }
            order.rotate_left(1);
        }
        trials
    }

    fn trial(&self, workload: &Workload, contender: Contender) -> Result<Figures> {
        let count = workload.count;
        let duration = self.options.duration * workload.stretch.unwrap_or(1);
        let mut command = self.command(workload, contender);
        command.arg(&workload.program);
        command.args([count.to_string(), duration.as_millis().to_string()]);
        command.env(harness::FILES_VARIABLE, self.files.path());

        let (program_cores, client_cores) = match workload.pinned {
            true => (&self.cores[..1], &self.cores[self.cores.len() - 1..]),
            false => (&self.cores[..], &self.cores[..]),
        };
        machine::confine_to(client_cores)?;
        let upstream = self.start_upstream(workload)?;
        if let Some((_, url)) = &upstream {
            command.env(harness::UPSTREAM_VARIABLE, url);
        }
        machine::confine_to(program_cores)?;
        let (program, line) = Program::start(&mut command, duration)?;
        machine::confine_to(client_cores)?;

        let pid = || line.parse().map(Pid::from_raw);
        let server = || Server::announced(&line);
        let path = workload.path.as_deref().unwrap_or(load::HELLO);
        let figures = match workload.method {
            Method::Timed => line
                .parse()
                .map(|time| [(Figure::Time, time)].into())
                .with_context(|| line.clone()),
            Method::Parked => weigh(pid()?, count),
            Method::Idle => load::idle(server()?, count),
            Method::Requests => load::requests(server()?, count, duration),
            Method::HeavyAmongLight => load::heavy_among_light(server()?, count, duration),
            Method::OneWorker => load::one_worker(server()?, count, duration),
            Method::Paired => load::paired(server()?, count, duration),
            Method::Logged => load::logged(server()?, count, duration),
            Method::BesideJobs => load::beside_jobs(server()?, count, duration),
            Method::Busy => load::busy(server()?, duration),
            Method::BusyBroadcast => load::busy_broadcast(server()?, count, duration),
            Method::BusyAccept => load::busy_accept(server()?, count, duration),
            Method::Streams => load::streams(server()?, count, duration),
            Method::Bulk => load::bulk(server()?, duration),
            Method::Datagrams => load::datagrams(server()?, duration),
            Method::Http1 => load::http1(server()?, count, duration, path),
            Method::Http1Probed => load::http1_probed(server()?, count, duration, path),
            Method::Http1Stalled => load::http1_stalled(server()?, count),
            Method::Http2Stalled => load::http2_stalled(server()?, count),
            Method::Http1Idle => load::http1_idle(server()?, count),
            Method::Http2 => load::http2(server()?, count, duration),
            Method::HttpClient => match &upstream {
                Some((RunningUpstream::Thread(it), _)) => it.measure_client(pid()?, duration),
                _ => bail!("a client needs the driver as its upstream"),
            },
            Method::H2load => {
                let requests = workload.h2load.as_ref().context("`h2load` is not set")?;
                load::h2load(
                    server()?,
                    count,
                    duration,
                    path,
                    requests,
                    self.files.path(),
                )
            }
        }?;
        program.finish()?;
        if let Some((RunningUpstream::Process(program), _)) = upstream {
            program.finish()?;
        }
        Ok(figures)
    }

    /// Starts the workload's upstream server, if it has one, and returns it with its URL.
    fn start_upstream(&self, workload: &Workload) -> Result<Option<(RunningUpstream, String)>> {
        let started = match workload.upstream {
            None => return Ok(None),
            Some(Upstream::Driver) => {
                let server = load::Upstream::start()?;
                let url = format!("http://{}", server.address);
                (RunningUpstream::Thread(server), url)
            }
            Some(Upstream::Gonet) => {
                let gonet = &self.executables[&Executable::of(Contender::Gonet, workload)];
                let mut command = Command::new(gonet);
                command.arg("http-server");
                command.env(harness::FILES_VARIABLE, self.files.path());
                let (program, line) = Program::start(&mut command, Duration::ZERO)?;
                let url = format!("http://{}", Server::announced(&line)?.address);
                (RunningUpstream::Process(program), url)
            }
            Some(Upstream::Postgres) => {
                // After a failure, only the outer shell is killed. The script then finds that its
                // input has ended, and removes the server.
                let script = r#""$0" sh -c 'echo "$DATABASE_URL?sslmode=disable"; cat'; exit"#;
                let mut command = Command::new("sh");
                command.args(["-c", script]);
                command.arg(workspace().join("../.ci/with-postgres"));
                let (program, url) = Program::start(&mut command, Duration::ZERO)?;
                (RunningUpstream::Process(program), url)
            }
        };
        Ok(Some(started))
    }

    fn command(&self, workload: &Workload, contender: Contender) -> Command {
        let executable = &self.executables[&Executable::of(contender, workload)];
        match (contender, self.options.wrap.as_deref()) {
            (Contender::Gonet, Some([wrapper, arguments @ ..])) => {
                let mut command = Command::new(wrapper);
                command.args(arguments).arg(executable);
                command
            }
            _ => Command::new(executable),
        }
    }
}

fn weigh(pid: Pid, goroutines: usize) -> Result<Figures> {
    Ok([(Figure::Memory, process::memory(pid)? / goroutines as f64)].into())
}
