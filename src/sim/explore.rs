//! Running many seeds, each on a new thread, and checking that a seed repeats.
//!
//! A new thread has no thread-local left over from another seed, such as the keys of `HashMap`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::run_loop::{self, Run};
use super::watchdog::Progress;
use super::{Config, Failure, delays, trace};
use crate::runtime::off_worker;

/// How often the seeds in progress are checked for one that is stuck on a std lock.
const STUCK_CHECK: Duration = Duration::from_millis(5);
/// Each stuck seed leaves its thread behind. After so many, no more of that kind are started.
const MAX_STUCK: usize = 512;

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

/// What is run with each seed.
#[derive(Clone)]
pub(super) struct Test {
    pub(super) config: Config,
    pub(super) site: &'static Location<'static>,
    pub(super) body: Arc<dyn Fn() + Send + Sync>,
}

impl Test {
    /// The failure of the first of `seeds` that has one.
    pub(super) fn first_failure(&self, seeds: impl IntoIterator<Item = u64>) -> Option<Failure> {
        let threads = match self.config.threads {
            // The lines of two traces would be mixed.
            _ if self.config.prints_trace => 1,
            Some(threads) => threads.get(),
            None => thread::available_parallelism().map_or(1, NonZero::get),
        };
        let (sender, news) = mpsc::channel();
        let mut explorer = Explorer {
            news,
            running: BTreeMap::new(),
            failures: BTreeMap::new(),
            checked_at: Instant::now(),
        };
        let mut skipped = 0;
        for (position, seed) in seeds.into_iter().enumerate() {
            if explorer.stuck() >= MAX_STUCK && delays::switches_everywhere(seed) {
                skipped += 1;
                continue;
            }
            let progress = self.clone().start(seed, position, sender.clone());
            explorer.running.insert(position, progress);
            explorer.wait_until_fewer_than(threads);
            if !explorer.failures.is_empty() {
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
        explorer.failures.into_values().next()
    }

    fn start(self, seed: u64, position: usize, news: mpsc::Sender<(usize, News)>) -> Arc<Progress> {
        let progress = Arc::<Progress>::default();
        let shared = Arc::clone(&progress);
        let thread = thread_builder().spawn(move || {
            let report = |failure| _ = news.send((position, News::Failed(failure)));
            let ended = panic::catch_unwind(AssertUnwindSafe(|| self.check(seed, &shared, report)));
            _ = news.send((position, News::Ended(ended)));
        });
        thread.expect("cannot start a thread for a simulation");
        progress
    }

    /// Runs a seed, and runs it again if it fails or if the replay is to be checked. A later report
    /// replaces an earlier one, which is made at once in case the second run gets stuck.
    fn check(mut self, seed: u64, progress: &Arc<Progress>, report: impl Fn(Failure)) {
        let first = self.run(seed, progress);
        match &first.result {
            Err(failure) => report(failure.clone()),
            Ok(()) if self.config.checks_replay => {}
            Ok(()) => return,
        }
        self.config.prints_trace = false;
        let second = on_new_thread(|| self.run(seed, progress));
        let (mut failure, how) = match (first.result, second.result) {
            (Ok(()), Ok(())) => match trace::first_difference(&first.lines, &second.lines) {
                Some((after, how)) => {
                    let reason = "two runs of it differ".to_owned();
                    (Failure::new(&self.config, seed, after, reason), how)
                }
                None => return,
            },
            (Ok(()), Err(failure)) => (failure, "it had passed on its first run.".to_owned()),
            (Err(failure), Ok(())) => (failure, "it passed when it was run again.".to_owned()),
            (Err(failure), Err(Failure { after, reason, .. })) => {
                if (after, &reason, second.steps) == (failure.after, &failure.reason, first.steps) {
                    return;
                }
                let how = format!("it ran differently, and it failed after {after:?}: {reason}");
                (failure, how)
            }
        };
        failure.second_run = Some(how);
        report(failure);
    }

    fn run(&self, seed: u64, progress: &Arc<Progress>) -> Run<()> {
        let body = Arc::clone(&self.body);
        run_loop::run(&self.config, seed, self.site, progress, move || body())
    }
}

/// What the thread of a seed has to tell.
enum News {
    Failed(Failure),
    /// The error is a panic of gonet's own.
    Ended(thread::Result<()>),
}

/// Follows the seeds that have been started. Each is known by its position among all the seeds.
struct Explorer {
    news: mpsc::Receiver<(usize, News)>,
    running: BTreeMap<usize, Arc<Progress>>,
    failures: BTreeMap<usize, Failure>,
    checked_at: Instant,
}

impl Explorer {
    fn stuck(&self) -> usize {
        self.running.values().filter(|run| run.is_stuck()).count()
    }

    /// Seeds that are stuck do not count.
    fn wait_until_fewer_than(&mut self, limit: usize) {
        while self.running.len() - self.stuck() >= limit {
            let news = &mut self.news;
            match off_worker(move || news.recv_timeout(STUCK_CHECK)) {
                Ok((position, News::Failed(failure))) => {
                    _ = self.failures.insert(position, failure)
                }
                Ok((position, News::Ended(Ok(())))) => _ = self.running.remove(&position),
                Ok((_, News::Ended(Err(payload)))) => panic::resume_unwind(payload),
                Err(_) => {}
            }
            if self.checked_at.elapsed() >= STUCK_CHECK {
                for run in self.running.values() {
                    run.check_for_std_lock();
                }
                self.checked_at = Instant::now();
            }
        }
    }
}
