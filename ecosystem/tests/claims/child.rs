//! Running a test's scenario on the only worker of a child process.

use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use anyhow::Result;
use gonet::runtime::{Builder, JoinHandle};
use tempfile::NamedTempFile;

const IN_CHILD: &str = "ECOSYSTEM_IN_CHILD";
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// The name of the goroutine that runs the scenario, as the watchdog reports it.
const SCENARIO: &str = "the-scenario";

/// Requires `scenario` to succeed.
pub fn succeeds(scenario: fn() -> Result<()>) {
    let Some(mut run) = Run::start(scenario) else {
        return;
    };
    let status = run.wait_for(Run::status);
    assert!(status.success(), "{}", run.output());
    assert!(run.output().contains("1 passed"), "{}", run.output());
}

/// Requires `scenario` to block its worker until the watchdog names it.
pub fn blocks_the_worker(scenario: fn() -> Result<()>) {
    let Some(mut run) = Run::start(scenario) else {
        return;
    };
    run.wait_for(|run| (run.output().contains(SCENARIO) || run.status().is_some()).then_some(()));
    // A panic names the goroutine too.
    thread::sleep(Duration::from_millis(200));
    assert_eq!(run.status(), None, "{}", run.output());
    assert!(!run.output().contains("panicked"), "{}", run.output());
}

/// Joins a goroutine, and passes on its panic.
pub fn join<T>(goroutine: JoinHandle<T>) -> T {
    goroutine
        .join()
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// A child process that runs the calling test. Dropping it kills it.
struct Run {
    child: Child,
    log: NamedTempFile,
}

impl Run {
    /// Starts the child. In the child, runs `scenario` and returns `None`.
    fn start(scenario: fn() -> Result<()>) -> Option<Self> {
        if env::var_os(IN_CHILD).is_some() {
            join(Builder::new().name(SCENARIO).go(scenario).unwrap()).unwrap();
            return None;
        }
        let log = NamedTempFile::new().unwrap();
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .envs([(IN_CHILD, "1"), ("GONET_WORKERS", "1")])
            .envs([("GONET_SCHED", "workers"), ("GONET_WATCHDOG", "on")])
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap())
            .spawn()
            .unwrap();
        Some(Self { child, log })
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    fn wait_for<T>(&mut self, event: impl Fn(&mut Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(value) = event(self) {
                return value;
            }
            assert!(start.elapsed() < TIME_LIMIT, "it hangs: {}", self.output());
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // Both do nothing to a child that has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
