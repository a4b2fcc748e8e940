//! An example that is running as a child process.

use std::process::{Child, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tempfile::NamedTempFile;

use crate::client::Client;
use crate::common::{Outcome, command_for, eventually, send_signal};

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

/// Dropping it kills the process.
pub(crate) struct Program {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Program {
    pub(crate) fn start(name: &str, args: &[&str]) -> Self {
        let deps = env::current_exe().unwrap().with_file_name("");
        let binary = deps.with_file_name("examples").join(name);
        assert!(binary.exists(), "run `cargo build --examples` first");
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command_for(&binary)
            .args(args)
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    /// Starts it on a free port.
    pub(crate) fn serve(name: &str, more_args: &[&str]) -> Self {
        Self::start(name, &[&[ANY_PORT], more_args].concat())
    }

    /// The address in its first line.
    pub(crate) fn address(&self) -> String {
        self.await_output("\n");
        let stdout = contents(&self.stdout);
        let first_line = stdout.lines().next().unwrap_or_default();
        let address = first_line.strip_prefix("listening on ");
        let address = address.unwrap_or_else(|| panic!("no address in {:?}", self.output()));
        address.to_owned()
    }

    pub(crate) fn connect(&self) -> Client {
        Client::new(gonet::net::dial("tcp", &self.address()).unwrap())
    }

    /// All that it has printed, on either stream.
    pub(crate) fn output(&self) -> String {
        contents(&self.stdout) + &contents(&self.stderr)
    }

    #[track_caller]
    pub(crate) fn await_output(&self, text: &str) {
        eventually(&format!("it prints {text:?}"), || {
            self.output().contains(text)
        });
    }

    /// Lets it map only `mib` more of address space.
    pub(crate) fn limit_address_space(&self, mib: u64) {
        let pages = fs::read_to_string(format!("/proc/{}/statm", self.child.id())).unwrap();
        let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
        let bytes = Some(pages * rustix::param::page_size() as u64 + (mib << 20));
        let limit = Rlimit {
            current: bytes,
            maximum: bytes,
        };
        prlimit(Some(Pid::from_child(&self.child)), Resource::As, limit).unwrap();
    }

    pub(crate) fn signal(&self, signal: i32) {
        send_signal(&self.child, signal);
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Outcome {
        eventually("it exits", || self.child.try_wait().unwrap().is_some());
        Outcome {
            status: self.child.wait().unwrap(),
            stdout: contents(&self.stdout),
            stderr: contents(&self.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn assert_fails_with(self, text: &str) {
        let outcome = self.wait();
        assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
        outcome.assert_stderr_has(text);
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
