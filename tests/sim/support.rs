//! What many tests set up.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use gonet::net::{self, DynConn};
use gonet::sim::{self, Host, Link};
use gonet::time;

use crate::common::panic_message;

pub(crate) const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Runs `f` with each way of switching between goroutines, twice.
#[track_caller]
pub(crate) fn simulate(f: impl Fn() + Send + Sync + 'static) {
    sim::explore(0..8, f);
}

/// The result of `f`, which must take exactly `time`.
#[track_caller]
pub(crate) fn taking<T>(time: Duration, f: impl FnOnce() -> T) -> T {
    let start = time::now();
    let result = f();
    assert_eq!(time::since(start), time);
    result
}

/// The report of a simulation that must fail.
#[track_caller]
pub(crate) fn failure_of(f: impl FnOnce() + Send + 'static) -> String {
    let config = sim::Config::new().seed(7);
    config.try_run(f).unwrap_err().to_string()
}

/// The message of an exploration that must fail.
#[track_caller]
pub(crate) fn report_of(explore: impl FnOnce()) -> String {
    let failed = panic::catch_unwind(AssertUnwindSafe(explore));
    panic_message(&failed.expect_err("no seed has failed")).to_owned()
}

/// The seed that a report names.
pub(crate) fn seed_in(report: &str) -> u64 {
    let mut words = report.split(' ').skip_while(|&word| word != "seed");
    words.nth(1).unwrap().parse().unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
pub(crate) fn errno<T: std::fmt::Debug>(result: net::Result<T>) -> i32 {
    result.unwrap_err().raw_os_error().expect("it is an errno")
}

/// A new host, and the caller's link to it.
pub(crate) fn remote(name: &str) -> (Host, Link) {
    let host = Host::new(name);
    let link = Link::between(&Host::current(), &host);
    (host, link)
}

/// The caller's end of a new TCP conn to `host`, and the other.
pub(crate) fn connect(host: &Host) -> (DynConn, DynConn) {
    let listener = host.run(|| net::listen("tcp", ":80")).unwrap();
    let conn = net::dial("tcp", &format!("{}:80", host.name())).unwrap();
    (conn, listener.accept().unwrap())
}

pub(crate) fn read(conn: &DynConn) -> net::Result<usize> {
    conn.read(&mut [0; 64])
}
