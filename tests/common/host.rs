//! What the machine under the tests offers.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::watchdog::test_name;

pub(super) const SKIPPED: &str = "skipped ";
/// If it is set, it lists the only reasons for which a test may be skipped, with `;` between them.
const EXPECTED_SKIPS: &str = "GONET_TEST_EXPECTED_SKIPS";

/// Says that the calling test, or a part of it, cannot run here. Use as `return skip("why")`.
pub fn skip(why: impl Display) {
    report_skip(&format!("{SKIPPED}{}: {why}", test_name()));
}

/// Prints the line that tells of a skip, and fails the test if the skip is not expected.
pub(super) fn report_skip(line: &str) {
    // Unlike `eprintln!`, this is not hidden by the harness when the test passes.
    io::stderr()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
    if let Ok(expected) = env::var(EXPECTED_SKIPS) {
        let (_, why) = line.split_once(": ").unwrap();
        let is_expected = expected.split(';').any(|reason| reason == why);
        assert!(is_expected, "{EXPECTED_SKIPS} does not list {why:?}");
    }
}

/// Whether loopback has an IPv6 address.
pub fn has_ipv6() -> bool {
    TcpListener::bind("[::1]:0").is_ok()
}

/// Whether Cargo runs the tests through another program, such as qemu-user.
pub fn emulated() -> bool {
    runner().is_some()
}

/// Runs `binary`, which was built with the tests, in the way that Cargo runs them.
pub fn command_for(binary: &Path) -> Command {
    let runner = runner().unwrap_or_default();
    let mut words = runner
        .split_whitespace()
        .map(OsStr::new)
        .chain([binary.as_os_str()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// The value of `CARGO_TARGET_<triple>_RUNNER` for this architecture.
fn runner() -> Option<String> {
    let prefix = format!("CARGO_TARGET_{}", env::consts::ARCH.to_uppercase());
    env::vars_os().find_map(|(name, value)| {
        let name = name.to_str()?;
        let wanted = name.starts_with(&prefix) && name.ends_with("_RUNNER");
        value.into_string().ok().filter(|_| wanted)
    })
}

/// How many descriptors the process has open. Steady only in a child process.
pub fn open_descriptors() -> usize {
    let with_the_listing = fs::read_dir("/proc/self/fd").unwrap().count();
    with_the_listing - 1
}

/// The sockets among the descriptors, which leaves out those that the runtime opens on demand.
pub fn open_sockets() -> usize {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap();
    descriptors
        .filter_map(|entry| entry.ok()?.path().read_link().ok())
        .filter(|target| target.to_string_lossy().starts_with("socket:"))
        .count()
}
