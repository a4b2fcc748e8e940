//! Loads that h2load makes: large bodies, uploads and TLS.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::load::window;
use crate::process::Server;
use crate::trial::Figures;
use crate::workload::H2load;

/// `count` connections that share a fixed number of requests for `path`. h2load runs in `files`,
/// where it finds what to upload.
pub fn h2load(
    server: Server,
    count: usize,
    duration: Duration,
    path: &str,
    load: &H2load,
    files: &Path,
) -> Result<Figures> {
    let scheme = if load.tls { "https" } else { "http" };
    let url = format!("{scheme}://{}{path}", server.address);
    window::measure(server.pid, duration, |duration| {
        let requests = count.max((load.rate * duration.as_secs_f64()) as usize);
        let mut command = Command::new("h2load");
        command.current_dir(files);
        command.args(&load.options);
        command.args(["--connection-inactivity-timeout", "10"]);
        command.args(["-c", &count.to_string(), "-n", &requests.to_string(), &url]);
        let output = command.output().context("cannot run h2load")?;
        let report = String::from_utf8_lossy(&output.stdout);
        check(&report, requests, load.bytes).with_context(|| report.into_owned())?;
        Ok(requests)
    })
}

/// Checks in h2load's report that every request succeeded, with a body of `bytes`.
fn check(report: &str, requests: usize, bytes: usize) -> Result<()> {
    let all_succeeded = report.contains(&format!("status codes: {requests} 2xx"));
    ensure!(all_succeeded, "some requests failed");
    let all_arrived = report.contains(&format!("({}) data", requests * bytes));
    ensure!(all_arrived, "some bodies have the wrong length");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "status codes: 10 2xx, 0 3xx, 0 4xx, 2 5xx\n\
        traffic: 1.07KB (1100) total, 700B (700) headers (space savings 0.00%), 90B (90) data\n";

    #[test]
    fn a_failed_request_or_a_short_body_fails_the_trial() {
        assert!(check(REPORT, 10, 9).is_ok());
        assert!(check(REPORT, 12, 9).is_err());
        assert!(check(REPORT, 10, 11).is_err());
    }
}
