//! Running a test's body in a process of its own.
//!
//! The child is the test binary again, told to run only the calling test. There the test starts
//! from its first line, and the call that started the child runs the body and exits. So a test has
//! one such call, made on its own thread, though a loop may make it with different variables.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::panic::Location;
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::Instant;
use std::{env, thread};

use super::host::{SKIPPED, command_for, report_skip};
use super::watchdog::{TIME_LIMIT, test_name};
use super::{LATE, Limit, ms, set_limit, skip, sys, watchdog};

/// Set in a child, to the place of the call that started it.
const CALL_SITE: &str = "GONET_TEST_CHILD";
const BODY_STARTED: &str = "the child has started its body";

/// Runs `body` in a child process, under the watchdog, and fails if it does.
#[track_caller]
pub fn in_child(body: impl FnOnce() + Send + 'static) {
    Child::new().run(body);
}

/// Like [`in_child`], as root in network and mount namespaces that hold only loopback. Skips the
/// test where the system allows no such thing.
#[track_caller]
pub fn in_network_namespace(body: impl FnOnce() + Send + 'static) {
    Child::new().run_in_network_namespace(body);
}

/// A child process to be. It inherits the environment, `GONET_*` included.
#[derive(Debug)]
pub struct Child(Command);

/// How a child ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Child {
    pub fn new() -> Self {
        let mut command = command_for(&env::current_exe().unwrap());
        command.args([&test_name(), "--exact", "--nocapture"]);
        Self(command)
    }

    /// A child that is process 1 of a namespace of its own, if the system allows that.
    pub fn first_process() -> Option<Self> {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--pid", "--kill-child"]);
            command
        };
        if !unshare()
            .arg("true")
            .status()
            .is_ok_and(|status| status.success())
        {
            return None;
        }
        let (Self(plain), mut command) = (Self::new(), unshare());
        command.arg(plain.get_program()).args(plain.get_args());
        Some(Self(command))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Puts goroutines on so many workers, whatever the suite was started with.
    pub fn workers(self, count: usize) -> Self {
        self.env("GONET_SCHED", "workers")
            .env("GONET_WORKERS", count.to_string())
    }

    /// Runs `body` in the child, and fails if it does.
    #[track_caller]
    pub fn run(self, body: impl FnOnce() + Send + 'static) -> Outcome {
        self.outcome(body).assert_success()
    }

    /// As [`in_network_namespace`].
    #[track_caller]
    pub fn run_in_network_namespace(mut self, body: impl FnOnce() + Send + 'static) {
        sys::isolate(&mut self.0);
        match self.try_outcome(body) {
            Ok(outcome) => drop(outcome.assert_success()),
            Err(error) => skip(format_args!("no network namespace: {error}")),
        }
    }

    /// Runs `body` in the child, which may end in any way but a hang.
    #[track_caller]
    pub fn outcome(self, body: impl FnOnce() + Send + 'static) -> Outcome {
        self.try_outcome(body).expect("the child starts")
    }

    #[track_caller]
    fn try_outcome(mut self, body: impl FnOnce() + Send + 'static) -> io::Result<Outcome> {
        let call_site = Location::caller().to_string();
        if let Ok(wanted) = env::var(CALL_SITE) {
            assert_eq!(wanted, call_site, "a test can have only one child's body");
            be_the_child(body);
        }
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let child = self
            .0
            .env(CALL_SITE, call_site)
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()?;
        let status = wait_or_kill(child);
        let (stdout, stderr) = (contents(stdout), contents(stderr));
        let Some(status) = status else {
            panic!("the child hung:\n{stderr}");
        };
        let Some((_, stdout)) = stdout.split_once(&format!("{BODY_STARTED}\n")) else {
            panic!("the child never reached its body:\n{stdout}{stderr}");
        };
        for line in stderr.lines().filter(|line| line.starts_with(SKIPPED)) {
            report_skip(line);
        }
        let stdout = stdout.to_owned();
        Ok(Outcome {
            status,
            stdout,
            stderr,
        })
    }
}

impl Outcome {
    #[track_caller]
    pub fn assert_success(self) -> Self {
        let Self {
            status,
            stdout,
            stderr,
        } = &self;
        assert!(
            status.success(),
            "the child ended with {status}:\n{stdout}{stderr}"
        );
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) {
        let Self { status, stderr, .. } = self;
        assert!(
            stderr.contains(text),
            "no {text:?} from a child that ended with {status}:\n{stderr}"
        );
    }
}

fn be_the_child(body: impl FnOnce() + Send + 'static) -> ! {
    // Some children are meant to abort.
    set_limit(Limit::CoreSize, 0);
    println!("{BODY_STARTED}");
    watchdog(body);
    process::exit(0)
}

/// Gives the child's own watchdog time to report first.
fn wait_or_kill(mut child: process::Child) -> Option<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < TIME_LIMIT + LATE {
        if let Some(status) = child.try_wait().unwrap() {
            return Some(status);
        }
        thread::sleep(ms(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    None
}

fn contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
