//! Comparing a scenario, step by step, with what Go did in `tests/data/behaviour.tsv`.

use std::fmt::Display;
use std::num::NonZeroU16;
use std::{thread, vec};

use gonet::net::{self, Cause};

const TABLE: &str = include_str!("../data/behaviour.tsv");

/// An error, as the table's last two columns see it.
pub trait Failure: Display {
    /// Go's `Timeout()`.
    fn timeout(&self) -> bool;
    /// Whether Go's `errors.Is` would hold for `target`, such as `net.ErrClosed` or `EPIPE`.
    fn is(&self, target: &str) -> bool;
}

impl Failure for net::Error {
    fn timeout(&self) -> bool {
        self.is_timeout()
    }

    fn is(&self, target: &str) -> bool {
        let errno = match target {
            "io.EOF" => return false,
            "io.ErrClosedPipe" => return matches!(self.cause(), Cause::ClosedPipe),
            "net.ErrClosed" => return self.is_closed(),
            "context.Canceled" => return self.is_canceled(),
            "context.DeadlineExceeded" | "os.ErrDeadlineExceeded" => {
                return self.is_deadline_exceeded();
            }
            "EADDRINUSE" => libc::EADDRINUSE,
            "EAGAIN" => libc::EAGAIN,
            "ECONNREFUSED" => libc::ECONNREFUSED,
            "ECONNRESET" => libc::ECONNRESET,
            "EDESTADDRREQ" => libc::EDESTADDRREQ,
            "EINVAL" => libc::EINVAL,
            "EMFILE" => libc::EMFILE,
            "EMSGSIZE" => libc::EMSGSIZE,
            "ENOENT" => libc::ENOENT,
            "ENOTCONN" => libc::ENOTCONN,
            "EPIPE" => libc::EPIPE,
            "EPROTOTYPE" => libc::EPROTOTYPE,
            _ => panic!("the table names an unknown error, {target}"),
        };
        self.raw_os_error() == Some(errno)
    }
}

/// The steps of one row that are still to come. Dropping it with any left fails the test.
#[derive(Debug)]
pub struct Scenario {
    id: &'static str,
    steps: vec::IntoIter<Step>,
}

#[derive(Debug)]
struct Step {
    result: &'static str,
    timeout: &'static str,
    is: &'static str,
}

impl Scenario {
    #[track_caller]
    pub fn new(id: &str) -> Self {
        let row = rows().find(|row| row[0] == id);
        let [id, _, results, timeouts, targets] = row.expect("the table has that id");
        let steps = results
            .split(" | ")
            .zip(timeouts.split(" | "))
            .zip(targets.split(" | "))
            .map(|((result, timeout), is)| Step {
                result,
                timeout,
                is,
            });
        Self {
            id,
            steps: steps.collect::<Vec<_>>().into_iter(),
        }
    }

    /// A step without an error, such as `exists=true`.
    #[track_caller]
    pub fn note(&mut self, text: impl Display) {
        let step = self.advance(text);
        assert_eq!(
            (step.timeout, step.is),
            ("-", "-"),
            "{}: Go failed",
            self.id
        );
    }

    /// A step with an error, whose whole text is `text`.
    #[track_caller]
    pub fn failure(&mut self, text: impl Display, error: &impl Failure) {
        let Step { timeout, is, .. } = self.advance(text);
        let id = self.id;
        assert_eq!(
            error.timeout(),
            timeout == "true",
            "{id}: Timeout() of {error}"
        );
        for target in targets() {
            // Go's two deadline errors are one in gonet.
            let expected =
                is.contains(target) || [is, target].iter().all(|t| t.contains("Deadline"));
            assert_eq!(error.is(target), expected, "{id}: is {error} {target}?");
        }
    }

    /// A call that returns only an error in Go: `err=...`.
    #[track_caller]
    pub fn status<T>(&mut self, result: &Result<T, impl Failure>) {
        match result {
            Ok(_) => self.note("err=<nil>"),
            Err(error) => self.failure(format_args!("err={error}"), error),
        }
    }

    /// A read that met the end of the stream.
    #[track_caller]
    pub fn eof(&mut self) {
        self.advance("n=0 err=EOF");
    }

    /// A read of a stream into a buffer with room, where `Ok(0)` is Go's `EOF`.
    #[track_caller]
    pub fn read(&mut self, result: net::Result<usize>) {
        match result {
            Ok(0) => self.eof(),
            result => self.count(result),
        }
    }

    /// Any other call that returns a count: `n=... err=...`.
    #[track_caller]
    pub fn count(&mut self, result: net::Result<usize>) {
        match result {
            Ok(n) => self.note(format_args!("n={n} err=<nil>")),
            Err(error) => {
                let n = error.bytes_transferred();
                self.failure(format_args!("n={n} err={error}"), &error);
            }
        }
    }

    /// A write of `len` bytes that was cut short. Returns how many went out.
    #[track_caller]
    pub fn partial(&mut self, result: net::Result<usize>, len: usize) -> usize {
        let error = result.expect_err("the write is cut short");
        let n = error.bytes_transferred();
        assert!(0 < n && n < len, "{}: {n} of {len} went out", self.id);
        self.failure(format_args!("0<n<len err={error}"), &error);
        n
    }

    #[track_caller]
    fn advance(&mut self, text: impl Display) -> Step {
        let (id, text) = (self.id, text.to_string());
        let Some(step) = self.steps.next() else {
            panic!("{id}: Go has no step left for `{text}`");
        };
        let expected = step.result;
        assert!(
            matches(expected, &text),
            "{id}:\n   Go: {expected}\ngonet: {text}"
        );
        step
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        let left = self.steps.as_slice();
        assert!(
            left.is_empty() || thread::panicking(),
            "{}: steps not taken: {left:?}",
            self.id
        );
    }
}

fn rows() -> impl Iterator<Item = [&'static str; 5]> {
    let cells = |line: &'static str| line.split('\t').collect::<Vec<_>>().try_into().unwrap();
    TABLE.lines().skip(1).map(cells)
}

/// Everything that the `errors.Is` column names.
fn targets() -> impl Iterator<Item = &'static str> {
    rows()
        .flat_map(|row| row[4].split(' '))
        .filter(|word| word.contains('.') || word.starts_with('E'))
}

/// Whether `text` is `pattern`, with a port for `PORT`, an absolute path for `PATH` and five
/// hexadecimal digits for `XXXXX`.
fn matches(pattern: &str, text: &str) -> bool {
    type Fits = fn(&str) -> bool;
    const PLACEHOLDERS: [(&str, Fits); 3] = [
        (":PORT", |part| {
            let digits = part.strip_prefix(':');
            digits.is_some_and(|digits| digits.parse::<NonZeroU16>().is_ok())
        }),
        ("PATH", |part| {
            part.starts_with('/') && !part.contains([' ', '>'])
        }),
        ("XXXXX", |part| {
            part.len() == 5 && u32::from_str_radix(part, 16).is_ok()
        }),
    ];
    for (name, fits) in PLACEHOLDERS {
        if let Some(pattern) = pattern.strip_prefix(name) {
            return (1..=text.len())
                .filter_map(|at| text.split_at_checked(at))
                .any(|(part, rest)| fits(part) && matches(pattern, rest));
        }
    }
    match (pattern.split_at_checked(1), text.split_at_checked(1)) {
        (Some((a, pattern)), Some((b, text))) => a == b && matches(pattern, text),
        _ => pattern == text,
    }
}
