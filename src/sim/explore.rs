//! Running many seeds, each on a new thread, and checking that a seed repeats.
//!
//! A new thread has no thread-local left over from another seed, such as the keys of `HashMap`.

use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::run_loop::{self, Aborted, Run};
use super::watchdog::Progress;
use super::{Config, Failure, delays, trace};
use crate::runtime::off_worker;

/// How often the seeds in progress are checked for one that is stuck on a std lock.
const STUCK_CHECK: Duration = Duration::from_millis(5);
/// Each stuck seed leaves its thread behind. After so many, no more of that kind are started.
const MAX_STUCK: usize = 64;

type Test = Arc<dyn Fn() + Send + Sync>;

/// It has the caller's name, by which a panic is reported.
fn thread_builder() -> thread::Builder {
    thread::Builder::new().name(thread::current().name().unwrap_or("simulation").to_owned())
}

pub(super) fn on_new_thread<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    let ended = thread::scope(|scope| {
        let thread = thread_builder().spawn_scoped(scope, f);
        thread
            .expect("cannot start a thread for a simulation")
            .join()
    });
    ended.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// The failure of the first of `seeds` that has one.
pub(super) fn first_failure(
    config: &Config,
    site: &'static Location<'static>,
    seeds: impl Iterator<Item = u64>,
    test: Test,
) -> Option<Failure> {
    let (sender, results) = mpsc::channel();
    let mut explorer = Explorer {
        job: Job {
            config: config.clone(),
            site,
            test,
        },
        sender,
        results,
        running: Vec::new(),
        failed: None,
    };
    let threads = match config.threads {
        // The lines of two traces would be mixed.
        _ if config.prints_trace => 1,
        Some(threads) => threads.get(),
        None => thread::available_parallelism().map_or(1, NonZero::get),
    };
    let mut skipped = 0;
    for (position, seed) in seeds.enumerate() {
        if explorer.stuck() >= MAX_STUCK && delays::switches_everywhere(seed) {
            skipped += 1;
            continue;
        }
        explorer.start(position, seed);
        explorer.wait_until_fewer_than(threads);
        if explorer.failed.is_some() {
            break;
        }
    }
    explorer.wait_until_fewer_than(1);
    if explorer.stuck() > 0 {
        eprintln!(
            "gonet: explore gave up {} seeds, since a goroutine was delayed while it held a std \
             lock. Put runtime::no_yield around the gonet calls that are made under std locks.",
            explorer.stuck() + skipped
        );
    }

    let (_, first) = explorer.failed.take()?;
    let mut failure = first.result.err()?;
    if failure.second_run.is_none() {
        explorer.job.config.prints_trace = false;
        explorer.job.config.checks_replay = false;
        explorer.start(0, failure.seed);
        explorer.wait_until_fewer_than(1);
        failure.second_run = compare(
            &failure.aborted,
            first.steps,
            explorer.failed.map(|(_, run)| run),
        );
    }
    Some(failure)
}

/// Says how the second run of a failing seed differs from the first. `None` is a run that passed.
fn compare(first: &Aborted, first_steps: u64, second: Option<Run<()>>) -> Option<String> {
    let Some(Run {
        result: Err(Failure { aborted, .. }),
        steps,
        ..
    }) = second
    else {
        return Some("it passed when it was run again.".to_owned());
    };
    if (aborted.after, &aborted.reason) != (first.after, &first.reason) {
        let Aborted { after, reason, .. } = aborted;
        return Some(format!(
            "when it was run again, it failed after {after:?}: {reason}"
        ));
    }
    if steps != first_steps {
        return Some("it failed again, but its goroutines ran in another order.".to_owned());
    }
    None
}

#[derive(Clone)]
struct Job {
    config: Config,
    site: &'static Location<'static>,
    test: Test,
}

impl Job {
    fn run_once(&self, seed: u64, progress: &Arc<Progress>) -> Run<()> {
        let test = Arc::clone(&self.test);
        run_loop::run(&self.config, seed, self.site, progress, move || test())
    }

    fn run(&self, seed: u64, progress: &Arc<Progress>) -> Run<()> {
        let mut first = self.run_once(seed, progress);
        if !self.config.checks_replay || first.result.is_err() {
            return first;
        }
        let second = on_new_thread(|| self.run_once(seed, progress));
        if let Err(mut failure) = second.result {
            failure.second_run = Some("it had passed on its first run.".to_owned());
            first.result = Err(failure);
        } else if let Some((after, how)) = trace::first_difference(&first.lines, &second.lines) {
            let aborted = Aborted {
                after,
                reason: "two runs of it differ".to_owned(),
                stacks: String::new(),
            };
            first.result = Err(Failure {
                seed,
                max_delay: self.config.max_delay,
                aborted,
                second_run: Some(how),
            });
        }
        first
    }
}

/// A seed's position among those to be explored, and its run or a panic of gonet's own.
type Finished = (usize, thread::Result<Run<()>>);

struct Explorer {
    job: Job,
    sender: mpsc::Sender<Finished>,
    results: mpsc::Receiver<Finished>,
    running: Vec<Started>,
    /// The earliest seed to have failed, by its position.
    failed: Option<(usize, Run<()>)>,
}

struct Started {
    position: usize,
    progress: Arc<Progress>,
}

impl Explorer {
    fn start(&mut self, position: usize, seed: u64) {
        let progress = Arc::<Progress>::default();
        let (job, sender, shared) = (self.job.clone(), self.sender.clone(), Arc::clone(&progress));
        let thread = thread_builder().spawn(move || {
            let run = panic::catch_unwind(AssertUnwindSafe(move || job.run(seed, &shared)));
            _ = sender.send((position, run));
        });
        thread.expect("cannot start a thread for a simulation");
        self.running.push(Started { position, progress });
    }

    fn stuck(&self) -> usize {
        self.running
            .iter()
            .filter(|seed| seed.progress.is_stuck())
            .count()
    }

    /// Seeds that are stuck do not count.
    fn wait_until_fewer_than(&mut self, limit: usize) {
        while self.running.len() - self.stuck() >= limit {
            let results = &mut self.results;
            let Ok((position, run)) = off_worker(move || results.recv_timeout(STUCK_CHECK)) else {
                for seed in &self.running {
                    seed.progress.check_for_std_lock();
                }
                continue;
            };
            let at = self
                .running
                .iter()
                .rposition(|seed| seed.position == position);
            self.running.remove(at.expect("it was started"));
            let run = run.unwrap_or_else(|payload| panic::resume_unwind(payload));
            let is_earliest = self
                .failed
                .as_ref()
                .is_none_or(|(other, _)| position < *other);
            if run.result.is_err() && is_earliest {
                self.failed = Some((position, run));
            }
        }
    }
}
