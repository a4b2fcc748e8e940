//! What a check runs on: a pair of conns or a listener, tasks to call them from, and a supervisor.
//!
//! Any call on them may hang or panic, so the supervisor makes none. It waits for the first
//! verdict from any task, and no task is ever waited for after that.

use std::fmt;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::net::{self, DynConn};
use crate::runtime::Builder;
use crate::runtime::primitives::StaticMutex;
use crate::sync::Chan;
use crate::{select, time};

/// Time for a call to block. A check still holds if the call has not, and only proves less.
pub(super) const MOMENT: Duration = Duration::from_millis(5);

/// A flood stops growing here, for a conn that buffers without limit.
const FLOOD_LIMIT: usize = 64 << 20;

/// The error says what the conn did wrong.
pub(super) type Outcome<T = ()> = Result<T, String>;

/// Fails the check with a formatted reason unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+));
        }
    };
}
pub(super) use ensure;

/// What a check can demand of a call's result. `call` names the call in the reason.
pub(super) trait Demand<T> {
    fn must_succeed(self, call: &str) -> Outcome<T>;
    fn must_fail(self, call: &str) -> Outcome<net::Error>;
    fn must_time_out(self, call: &str) -> Outcome<net::Error>;
}

impl<T: fmt::Debug> Demand<T> for net::Result<T> {
    fn must_succeed(self, call: &str) -> Outcome<T> {
        self.map_err(|error| format!("{call} failed: {error}"))
    }

    fn must_fail(self, call: &str) -> Outcome<net::Error> {
        match self {
            Ok(value) => Err(format!("{call} returned Ok({value:?}), not an error")),
            Err(error) => Ok(error),
        }
    }

    fn must_time_out(self, call: &str) -> Outcome<net::Error> {
        let error = self.must_fail(call)?;
        ensure!(error.is_timeout(), "{call} gave `{error}`, not a timeout");
        Ok(error)
    }
}

/// What makes the calls.
#[derive(Clone, Copy)]
pub(super) enum Round {
    Goroutines,
    Threads,
}

impl Round {
    pub(super) const BOTH: [Self; 2] = [Self::Goroutines, Self::Threads];
}

pub(super) struct Fault {
    pub(super) what: String,
    pub(super) hung: bool,
}

#[derive(Clone)]
pub(super) struct Pair {
    /// The end under test.
    pub(super) conn: DynConn,
    pub(super) peer: DynConn,
}

/// It dereferences to what is under test.
#[derive(Clone)]
pub(super) struct Rig<S = Pair> {
    subject: S,
    round: Round,
    awaited: Arc<StaticMutex<&'static str>>,
    /// Holds the first verdict.
    verdict: Chan<Outcome>,
}

impl<S> Deref for Rig<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.subject
    }
}

impl<S: Clone + Send + 'static> Rig<S> {
    pub(super) fn new(round: Round, subject: S) -> Self {
        Self {
            subject,
            round,
            awaited: Arc::new(StaticMutex::new("the check to start")),
            verdict: Chan::new(1),
        }
    }

    /// Runs `body` on a task, and waits for the first verdict.
    pub(super) fn supervise(
        &self,
        patience: Duration,
        body: impl FnOnce(&Self) -> Outcome + Send + 'static,
    ) -> Result<(), Fault> {
        self.spawn(move |rig| {
            body(rig)?;
            let _ = rig.verdict.try_send(Ok(()));
            Ok(())
        });
        select! {
            recv(self.verdict) -> verdict => {
                let verdict = verdict.expect("the channel is never closed");
                verdict.map_err(|what| Fault { what, hung: false })
            }
            recv(time::after(patience)) => {
                let what = format!("waited {patience:?} for {}", self.awaited.lock());
                Err(Fault { what, hung: true })
            }
        }
    }

    /// All at once, since closing one may wait for its peer. Any may be closed already.
    pub(super) fn start_closing(&self, conns: impl IntoIterator<Item = DynConn>) -> Vec<Task<()>> {
        let start = |conn: DynConn| {
            self.spawn(move |_| {
                let _ = conn.close();
                Ok(())
            })
        };
        conns.into_iter().map(start).collect()
    }

    pub(super) fn close_all(&self, conns: impl IntoIterator<Item = DynConn>) -> Outcome {
        self.awaiting("both ends to close");
        self.start_closing(conns)
            .into_iter()
            .try_for_each(Task::join)
    }

    /// Notes what a hang from here on has been waiting for.
    pub(super) fn awaiting(&self, what: &'static str) {
        *self.awaited.lock() = what;
    }

    /// Runs `f` beside the caller. Its failure or panic fails the check, joined or not.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        f: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Task<T> {
        let builder = match self.round {
            Round::Goroutines => Builder::new(),
            Round::Threads => Builder::new().own_thread(),
        };
        let result = Chan::new(1);
        let (rig, sender) = (self.clone(), result.clone());
        let spawned = builder.name("nettest").go(move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| f(&rig)));
            let outcome = outcome.unwrap_or_else(|payload| {
                let owned = payload.downcast_ref::<String>().map(String::as_str);
                let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
                Err(format!("a call panicked: {}", message.unwrap_or("?")))
            });
            rig.finish(&sender, outcome);
        });
        if let Err(error) = spawned {
            self.finish(&result, Err(format!("cannot start a goroutine: {error}")));
        }
        Task(result)
    }

    fn finish<T: Send>(&self, result: &Chan<Outcome<T>>, outcome: Outcome<T>) {
        if let Err(reason) = &outcome {
            let _ = self.verdict.try_send(Err(reason.clone()));
        }
        let _ = result.try_send(outcome);
    }

    /// Runs `f` on `count` tasks, each with its number, and waits for all.
    pub(super) fn in_parallel<T: Send + 'static>(
        &self,
        count: u8,
        f: impl Fn(&Self, u8) -> Outcome<T> + Clone + Send + 'static,
    ) -> Outcome<Vec<T>> {
        let start = |number| {
            let f = f.clone();
            self.spawn(move |rig| f(rig, number))
        };
        let tasks: Vec<_> = (0..count).map(start).collect();
        tasks.into_iter().map(Task::join).collect()
    }

    /// Writes `data` on a task, since a write may wait for its reader.
    pub(super) fn start_write(&self, from: &DynConn, data: &[u8]) -> Task<()> {
        let (from, data) = (from.clone(), data.to_vec());
        self.spawn(move |_| write(&from, &data))
    }

    /// Sends `data` from one end to the other.
    pub(super) fn pass(&self, from: &DynConn, to: &DynConn, data: &[u8]) -> Outcome {
        let writer = self.start_write(from, data);
        expect_bytes(to, data)?;
        writer.join()
    }
}

impl Rig {
    /// Runs `check`, and closes both ends.
    pub(super) fn check_conn(&self, check: fn(&Self) -> Outcome) -> Outcome {
        // A conn that does a handshake on first use does it before any deadline is set.
        self.awaiting("a first byte to pass each way");
        self.pass(&self.conn, &self.peer, b"?")?;
        self.pass(&self.peer, &self.conn, b"!")?;
        check(self)?;
        self.close_all(self.ends())
    }

    pub(super) fn ends(&self) -> [DynConn; 2] {
        [self.conn.clone(), self.peer.clone()]
    }

    /// Starts a read of the end under test, and gives it a moment to block.
    pub(super) fn blocked_read(&self) -> Task<net::Result<usize>> {
        let reader = self.spawn(|rig| Ok(rig.conn.read(&mut [0; 16])));
        time::sleep(MOMENT);
        reader
    }

    /// Starts a [`flood`] of the end under test, and returns when it has stopped advancing.
    pub(super) fn blocked_write(&self) -> Task<net::Result<usize>> {
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&sent);
        let writer = self.spawn(move |rig| Ok(flood(&rig.conn, &counter)));
        loop {
            let before = sent.load(SeqCst);
            time::sleep(MOMENT);
            if sent.load(SeqCst) == before {
                return writer;
            }
        }
    }
}

pub(super) struct Task<T>(Chan<Outcome<T>>);

impl<T: Send> Task<T> {
    pub(super) fn join(self) -> Outcome<T> {
        self.0.recv().expect("the channel is never closed")
    }
}

/// Writes zeroes until a write fails, and counts in `sent` those that are said to have gone.
pub(super) fn flood(conn: &DynConn, sent: &AtomicUsize) -> net::Result<usize> {
    let block = vec![0; 100_000];
    while sent.load(SeqCst) < FLOOD_LIMIT {
        let result = conn.write(&block);
        let count = result
            .as_ref()
            .map_or_else(net::Error::bytes_transferred, |&count| count);
        sent.fetch_add(count, SeqCst);
        result?;
    }
    loop {
        time::sleep(4 * MOMENT);
        sent.fetch_add(conn.write(&[0])?, SeqCst);
    }
}

pub(super) fn write(conn: &DynConn, data: &[u8]) -> Outcome {
    let (count, len) = (conn.write(data).must_succeed("a write")?, data.len());
    ensure!(count == len, "a write of {len} bytes returned Ok({count})");
    Ok(())
}

/// Reads `len` bytes, into buffers of many sizes.
pub(super) fn read_bytes(conn: &DynConn, len: usize) -> Outcome<Vec<u8>> {
    let mut sizes = fastrand::Rng::with_seed(len as u64);
    let (mut data, mut filled) = (vec![0; len], 0);
    while filled < len {
        let room = sizes.usize(1..=16 << 10).min(len - filled);
        let count = conn.read(&mut data[filled..][..room]);
        let count = count.must_succeed("a read")?;
        ensure!(count > 0, "the stream ended after {filled} of {len} bytes");
        ensure!(count <= room, "a read of {room} bytes returned Ok({count})");
        filled += count;
    }
    Ok(data)
}

pub(super) fn expect_bytes(conn: &DynConn, expected: &[u8]) -> Outcome {
    let len = expected.len();
    for (at, (read, written)) in read_bytes(conn, len)?.iter().zip(expected).enumerate() {
        ensure!(
            read == written,
            "byte {at} of {len} was written as {written:#04x} and read as {read:#04x}"
        );
    }
    Ok(())
}

pub(super) fn expect_end(conn: &DynConn) -> Outcome {
    let count = conn.read(&mut [0; 16]);
    let count = count.must_succeed("a read at the end of the stream")?;
    ensure!(count == 0, "{count} bytes arrived that were never written");
    Ok(())
}

/// Bytes with no pattern, the same on every run.
pub(super) fn noise(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut data);
    data
}
