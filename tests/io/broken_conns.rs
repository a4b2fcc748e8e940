//! `nettest` fails a conn that is broken, and says how.

use std::panic;
use std::time::{Duration, Instant};

use gonet::net::{self, Conn, DynConn, Error};
use gonet::nettest::{self, Check, Suite};
use gonet::sync::Mutex;

use crate::common::{HOUR, panic_message};
use crate::support::{Pair, small_pipe};

/// Makes pairs whose first end is a buffered pipe, `self.0`, with one method replaced.
macro_rules! broken {
    (fn $name:ident $($rest:tt)+) => {{
        struct Broken(DynConn);

        impl Conn for Broken {
            gonet::embed!(Conn from self.0, except $name);

            fn $name $($rest)+
        }

        || {
            let (a, b) = small_pipe();
            (DynConn::new(Broken(a)), b)
        }
    }};
}

#[track_caller]
fn assert_fails(suite: Suite, check: Check, reason: &str, make_pair: fn() -> Pair) {
    let failures = suite.only(check).run(|| Ok(make_pair()));
    let [failure] = &failures[..] else {
        panic!("expected one failure: {failures:?}");
    };
    assert_eq!(failure.check, check);
    assert!(failure.reason.contains(reason), "{failure}");
}

#[track_caller]
fn assert_caught(check: Check, reason: &str, make_pair: fn() -> Pair) {
    assert_fails(Suite::new(), check, reason, make_pair);
}

/// What it was waiting for depends on how far a loaded machine gets in that time.
#[track_caller]
fn assert_hangs(check: Check, make_pair: fn() -> Pair) {
    let suite = Suite::new().patience(Duration::from_millis(300));
    assert_fails(suite, check, "waited 300ms for ", make_pair);
}

#[test]
fn corrupted_bytes_are_caught() {
    let pair = broken! {
        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            let mut bytes = buf.to_vec();
            bytes.iter_mut().skip(5000).take(1).for_each(|byte| *byte ^= 1);
            self.0.write(&bytes)
        }
    };
    assert_caught(Check::BasicIo, "was written as", pair);
}

#[test]
fn a_short_write_is_caught() {
    let pair = broken! {
        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            self.0.write(&buf[..buf.len().min(1000)])
        }
    };
    assert_caught(Check::BasicIo, "of 1021 bytes returned Ok(1000)", pair);
}

#[test]
fn a_vectored_write_that_stops_at_one_buffer_is_caught() {
    let pair = broken! {
        fn write_vectored(&self, bufs: &[std::io::IoSlice<'_>]) -> net::Result<usize> {
            self.0.write(&bufs[1])
        }
    };
    assert_caught(Check::VectoredWrite, "returned Ok(3)", pair);
}

#[test]
fn interleaved_writes_are_caught() {
    let pair = broken! {
        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            // Each part waits for that of another writer, so no schedule keeps them apart.
            static MEETING: std::sync::LazyLock<gonet::sync::Chan<()>> =
                std::sync::LazyLock::new(|| gonet::sync::Chan::new(0));
            let (head, tail) = buf.split_at(buf.len() / 2);
            self.0.write(head)?;
            if !head.is_empty() {
                gonet::select! { send(*MEETING, ()) -> _ => {} recv(*MEETING) => {} }
            }
            self.0.write(tail).map(|_| buf.len())
        }
    };
    assert_caught(Check::WholeWrites, "one write broke into another", pair);
}

#[test]
fn a_timeout_that_swallows_bytes_is_caught() {
    let pair = broken! {
        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            match self.0.read(buf)? {
                128 => Err(Error::timeout()),
                count => Ok(count),
            }
        }
    };
    assert_caught(Check::RacyRead, "7500 bytes were written", pair);
}

#[test]
fn a_timeout_that_does_not_say_so_is_caught() {
    let pair = broken! {
        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            self.0.write(buf).map_err(|_| Error::other("oops"))
        }
    };
    assert_caught(Check::PastDeadline, "gave `oops`, not a timeout", pair);
}

#[test]
fn an_ignored_deadline_is_caught() {
    let pair = broken! {
        fn set_read_deadline(&self, _: Option<Instant>) -> net::Result<()> {
            Ok(())
        }
    };
    assert_caught(Check::PastDeadline, "a read after its deadline", pair);
    assert_hangs(Check::PresentDeadline, pair);
}

#[test]
fn a_deadline_that_cannot_be_cleared_is_caught() {
    let pair = broken! {
        fn set_read_deadline(&self, t: Option<Instant>) -> net::Result<()> {
            t.map_or(Ok(()), |t| self.0.set_read_deadline(Some(t)))
        }
    };
    assert_caught(Check::ExtendedDeadline, "deadline was cleared failed", pair);
}

#[test]
fn a_deadline_that_fires_early_is_caught() {
    let pair = broken! {
        fn set_read_deadline(&self, t: Option<Instant>) -> net::Result<()> {
            self.0.set_read_deadline(t.map(|t| t - HOUR.min(gonet::time::until(t))))
        }
    };
    assert_caught(Check::ExtendedDeadline, "was extended failed", pair);
    // A machine that stalls until the deadline hides it, as it should.
    crate::common::eventually("a timeout is seen to be early", || {
        let failures = Suite::new().only(Check::FutureDeadline).run(|| Ok(pair()));
        failures.iter().any(|found| found.reason.contains(" early"))
    });
}

#[test]
fn one_deadline_for_both_directions_is_caught() {
    let pair = broken! {
        fn set_read_deadline(&self, t: Option<Instant>) -> net::Result<()> {
            self.0.set_deadline(t)
        }
    };
    assert_caught(Check::SeparateDeadlines, "a write failed", pair);
}

#[test]
fn a_timeout_without_its_count_is_caught() {
    let pair = broken! {
        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            self.0.write(buf).map_err(|_| Error::timeout())
        }
    };
    assert_caught(Check::ResumedWrite, "reported 0 bytes", pair);
}

#[test]
fn a_close_that_leaves_calls_blocked_is_caught() {
    let pair = broken! {
        fn close(&self) -> net::Result<()> {
            Ok(())
        }
    };
    assert_hangs(Check::Close, pair);
}

#[test]
fn a_close_that_reads_as_the_end_of_the_stream_is_caught() {
    let pair = broken! {
        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            self.0.read(buf).or(Ok(0))
        }
    };
    assert_caught(Check::Close, "returned Ok(0), not an error", pair);
}

#[test]
fn a_half_close_that_closes_it_all_is_caught() {
    let pair = broken! {
        fn close_write(&self) -> net::Result<()> {
            self.0.close()
        }
    };
    assert_caught(Check::HalfClose, " failed: ", pair);
}

#[test]
fn a_conn_that_ignores_the_context_is_caught() {
    let pair = broken! {
        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            gonet::runtime::scope(|s| s.go(|| self.0.read(buf)).join().unwrap())
        }
    };
    assert_hangs(Check::ContextRun, pair);
}

#[test]
fn a_panic_is_a_failure() {
    let pair = broken! {
        fn local_addr(&self) -> net::Addr {
            panic!("no address here")
        }
    };
    assert_caught(Check::ConcurrentMethods, "panicked: no address here", pair);
}

#[test]
fn the_second_end_is_tested_too() {
    let pair = broken! {
        fn close_write(&self) -> net::Result<()> {
            Err(Error::other("stuck"))
        }
    };
    let failures = Suite::new().only(Check::HalfClose).run(|| {
        let (broken, sound) = pair();
        Ok((sound, broken))
    });
    assert_eq!(
        failures[0].to_string(),
        "HalfClose: close_write failed: stuck (testing the second end from threads)"
    );
}

#[test]
fn test_conn_panics_with_every_failure() {
    let calls = Mutex::new(0);
    let payload = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        nettest::test_conn(|| {
            *calls.lock() += 1;
            Err::<Pair, _>(Error::other("no luck"))
        });
    }));
    let message = panic_message(&payload.unwrap_err()).to_string();
    assert!(message.contains("BasicIo: cannot make a pair: no luck"));
    assert_eq!(message.matches("no luck").count(), *calls.lock());
}

#[test]
fn bytes_beside_an_error_are_caught() {
    let pair = broken! {
        fn read(&self, buf: &mut [u8]) -> net::Result<usize> {
            gonet::io::read_full(&self.0, buf)
        }
    };
    assert_caught(Check::FailedRead, "5 bytes beside an error", pair);
}

#[test]
fn an_abort_that_does_nothing_is_caught() {
    let pair = broken! {
        fn abort(&self) -> net::Result<()> {
            Ok(())
        }
    };
    assert_hangs(Check::Abort, pair);
}

#[test]
fn each_pair_is_torn_down_before_the_next_is_made_even_after_a_failure() {
    let events = std::sync::Arc::new(Mutex::new(String::new()));
    let broken = broken! {
        fn close_write(&self) -> net::Result<()> {
            Err(Error::other("stuck"))
        }
    };
    let suite = Suite::new().only(Check::PingPong).include(Check::HalfClose);
    let failures = suite.run_with_teardown(|| {
        let ((a, b), events) = (broken(), events.clone());
        events.lock().push('(');
        Ok((a, b, move || events.lock().push(')')))
    });
    assert_eq!((failures.len(), events.lock().as_str()), (1, "()()()"));
}

#[test]
fn a_teardown_that_panics_is_a_failure() {
    let failures = Suite::new().only(Check::PingPong).run_with_teardown(|| {
        let (a, b) = small_pipe();
        Ok((a, b, || panic::resume_unwind(Box::new("a leak"))))
    });
    assert!(failures[0].reason.contains("a leak"), "{failures:?}");
}
