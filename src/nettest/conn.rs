//! Checks of a conn: that bytes arrive, that deadlines and a close end calls, and that calls can
//! be made at the same time.

use std::hint::black_box;
use std::io::IoSlice;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use super::rig::{
    Demand, MOMENT, Outcome, Rig, ensure, expect_bytes, expect_end, flood, noise, read_bytes, write,
};
use crate::context::Context;
use crate::net::{self, Cause, DynConn};
use crate::time;

pub(super) fn basic_io(rig: &Rig) -> Outcome {
    const LEN: usize = 1 << 20;

    let writer = rig.spawn(|rig| {
        let data = noise(LEN);
        let (small, large) = data.split_at(LEN / 4);
        for chunk in small.chunks(1021).chain([large]) {
            write(&rig.conn, chunk)?;
        }
        rig.conn.close().must_succeed("close")
    });
    rig.awaiting("all that was written to arrive");
    expect_bytes(&rig.peer, &noise(LEN))?;
    rig.awaiting("the stream to end after a close");
    expect_end(&rig.peer)?;
    expect_end(&rig.peer)?;
    writer.join()
}

pub(super) fn ping_pong(rig: &Rig) -> Outcome {
    rig.awaiting("a small message to arrive");
    rig.in_parallel(2, |rig, side| {
        let end = [&rig.conn, &rig.peer][usize::from(side)];
        for step in 0..100_u8 {
            if step % 2 == side {
                write(end, &[step; 8])?;
            } else {
                expect_bytes(end, &[step; 8])?;
            }
        }
        Ok(())
    })
    .map(drop)
}

pub(super) fn vectored_write(rig: &Rig) -> Outcome {
    const LEN: usize = 200_000;

    let writer = rig.spawn(|rig| {
        let data = noise(LEN);
        let (small, large) = data.split_at(6000);
        // More buffers than one system call takes, and empty ones at both ends.
        let bufs = [&[][..]].into_iter().chain(small.chunks(3));
        let bufs: Vec<_> = bufs.chain([large, &[]]).map(IoSlice::new).collect();
        let count = rig.conn.write_vectored(&bufs);
        let count = count.must_succeed("a vectored write")?;
        ensure!(
            count == LEN,
            "a vectored write of {LEN} bytes returned Ok({count})"
        );
        Ok(())
    });
    rig.awaiting("all of a vectored write to arrive");
    expect_bytes(&rig.peer, &noise(LEN))?;
    writer.join()
}

pub(super) fn failed_read(rig: &Rig) -> Outcome {
    // The buffer is longer than the data, so a conn that tries to fill it meets the error.
    let read = || -> Outcome<net::Result<usize>> {
        let result = rig.conn.read(&mut [0; 64]);
        let count = result
            .as_ref()
            .err()
            .map_or(0, net::Error::bytes_transferred);
        ensure!(
            count == 0,
            "a read returned {count} bytes beside an error, and not before it"
        );
        Ok(result)
    };

    rig.awaiting("data to be read ahead of a timeout");
    let (writer, mut left) = (rig.start_write(&rig.peer, b"first"), b"first".len());
    while left > 0 {
        set_read(rig, time::from_now(4 * MOMENT))?;
        match read()? {
            Err(error) if error.is_timeout() => {}
            other => left = left.saturating_sub(other.must_succeed("a read")?),
        }
    }
    writer.join()?;
    set_read(rig, None)?;

    rig.awaiting("data to be read ahead of the peer's abort");
    let writer = rig.spawn(|rig| {
        write(&rig.peer, b"last")?;
        let _ = rig.peer.abort();
        Ok(())
    });
    time::sleep(MOMENT);
    while let Ok(1..) = read()? {}
    writer.join()
}

const HOUR: Duration = Duration::from_secs(3600);

fn a_moment_ago() -> Option<Instant> {
    Some(time::now() - MOMENT)
}

fn set(rig: &Rig, deadline: Option<Instant>) -> Outcome {
    rig.conn.set_deadline(deadline).must_succeed("set_deadline")
}

fn set_read(rig: &Rig, deadline: Option<Instant>) -> Outcome {
    let result = rig.conn.set_read_deadline(deadline);
    result.must_succeed("set_read_deadline")
}

fn set_write(rig: &Rig, deadline: Option<Instant>) -> Outcome {
    let result = rig.conn.set_write_deadline(deadline);
    result.must_succeed("set_write_deadline")
}

pub(super) fn past_deadline(rig: &Rig) -> Outcome {
    let writer = rig.start_write(&rig.peer, b"waiting");
    time::sleep(MOMENT);
    rig.awaiting("a call to fail after its deadline");
    set(rig, a_moment_ago())?;
    // Often enough to catch a select that chooses between the data and the deadline.
    for _ in 0..20 {
        let read = rig.conn.read(&mut [0; 1]);
        read.must_time_out("a read after its deadline")?;
        let written = rig.conn.write(b"late");
        let error = written.must_time_out("a write after its deadline")?;
        let count = error.bytes_transferred();
        ensure!(count == 0, "a write sent {count} bytes after its deadline");
    }
    rig.awaiting("a read to work again after the deadline was cleared");
    set(rig, None)?;
    expect_bytes(&rig.conn, b"waiting")?;
    writer.join()
}

pub(super) fn present_deadline(rig: &Rig) -> Outcome {
    rig.awaiting("a blocked read to end when its deadline was set to now");
    let readers = [rig.blocked_read(), rig.blocked_read()];
    set_read(rig, Some(time::now()))?;
    for reader in readers {
        reader.join()?.must_time_out("a blocked read")?;
    }

    rig.awaiting("a blocked write to end when its deadline was brought forward to now");
    set_write(rig, time::from_now(HOUR))?;
    let writer = rig.blocked_write();
    set_write(rig, Some(time::now()))?;
    writer.join()?.must_time_out("a blocked write").map(drop)
}

pub(super) fn future_deadline(rig: &Rig) -> Outcome {
    rig.awaiting("a blocked read and a blocked write to end at their deadline");
    let deadline = time::now() + 6 * MOMENT;
    set(rig, Some(deadline))?;
    rig.in_parallel(2, move |rig, number| {
        let (call, result) = match number {
            0 => ("a blocked read", rig.conn.read(&mut [0; 16])),
            _ => ("a blocked write", flood(&rig.conn, &AtomicUsize::new(0))),
        };
        let early = time::until(deadline);
        result.must_time_out(call)?;
        ensure!(early.is_zero(), "{call} timed out {early:?} early");
        Ok(())
    })
    .map(drop)
}

pub(super) fn extended_deadline(rig: &Rig) -> Outcome {
    rig.awaiting("a read to get its data after its deadline was moved");
    for (call, later) in [
        ("a read whose deadline was extended", time::from_now(HOUR)),
        ("a read whose deadline was cleared", None),
    ] {
        let mut margin = 3 * MOMENT;
        let reader = loop {
            let first = time::now() + margin;
            set_read(rig, Some(first))?;
            let reader = rig.blocked_read();
            set_read(rig, later)?;
            if time::now() < first {
                time::sleep(time::until(first) + MOMENT);
                break reader;
            }
            // The machine was too slow to move it in time, so a timeout would prove nothing.
            set_read(rig, a_moment_ago())?;
            reader.join()?.must_time_out("a read after its deadline")?;
            margin *= 2;
        };
        let writer = rig.start_write(&rig.peer, b"x");
        let count = reader.join()?.must_succeed(call)?;
        ensure!(count == 1, "{call} returned Ok({count}) for one byte");
        writer.join()?;
    }
    Ok(())
}

pub(super) fn separate_deadlines(rig: &Rig) -> Outcome {
    rig.awaiting("a write to arrive after the read deadline");
    set_read(rig, a_moment_ago())?;
    rig.pass(&rig.conn, &rig.peer, b"out")?;

    rig.awaiting("a read to get its data after the write deadline");
    set(rig, a_moment_ago())?;
    set_read(rig, None)?;
    rig.pass(&rig.peer, &rig.conn, b"in")?;
    let written = rig.conn.write(b"late");
    written
        .must_time_out("a write after only the read deadline was cleared")
        .map(drop)
}

pub(super) fn resumed_write(rig: &Rig) -> Outcome {
    rig.awaiting("a blocked write to end at its deadline");
    let writer = rig.spawn(|rig| {
        let sent = AtomicUsize::new(0);
        flood(&rig.conn, &sent).must_time_out("a blocked write")?;
        Ok(sent.into_inner())
    });
    // Stops a conn that has no buffer in the middle of a write.
    expect_bytes(&rig.peer, &[0])?;
    set_write(rig, time::from_now(4 * MOMENT))?;
    let reported = writer.join()?;

    rig.awaiting("a write to arrive after the deadline was cleared");
    set_write(rig, None)?;
    let marker = rig.spawn(|rig| write(&rig.conn, &[1]));
    let (mut buf, mut arrived) = (vec![0; 64 << 10], 1);
    loop {
        let count = rig.peer.read(&mut buf).must_succeed("a read")?;
        ensure!(count > 0, "the stream ended after a write timed out");
        arrived += count;
        if buf[count - 1] == 1 {
            break;
        }
    }
    let arrived = arrived - 1;
    ensure!(
        arrived == reported,
        "writes up to a timeout reported {reported} bytes, and {arrived} arrived"
    );
    marker.join()
}

fn must_be_closed(result: net::Result<usize>, call: &str) -> Outcome {
    let error = result.must_fail(call)?;
    ensure!(!error.is_timeout(), "{call} gave a timeout: {error}");
    Ok(())
}

pub(super) fn close(rig: &Rig) -> Outcome {
    ends_all_calls(rig, DynConn::close)
}

pub(super) fn abort(rig: &Rig) -> Outcome {
    ends_all_calls(rig, DynConn::abort)
}

fn ends_all_calls(rig: &Rig, close: fn(&DynConn) -> net::Result<()>) -> Outcome {
    rig.awaiting("a write to block");
    let (reader, writer) = (rig.blocked_read(), rig.blocked_write());
    rig.awaiting("close to return under blocked calls");
    // It may have a last message to send, and no room for it.
    let _ = close(&rig.conn);
    rig.awaiting("a blocked read to end on close");
    must_be_closed(reader.join()?, "a read that was blocked at the close")?;
    rig.awaiting("a blocked write to end on close");
    must_be_closed(writer.join()?, "a write that was blocked at the close")?;

    rig.awaiting("calls on a closed conn to fail");
    // A conn may refuse either or ignore it.
    let _ = rig.conn.set_deadline(Some(time::now()));
    let _ = rig.conn.close();
    must_be_closed(rig.conn.read(&mut [0; 16]), "a read after close")?;
    must_be_closed(rig.conn.write(b"late"), "a write after close")
}

pub(super) fn half_close(rig: &Rig) -> Outcome {
    rig.awaiting("the peer's stream to end after close_write");
    let is_supported = rig.spawn(|rig| {
        write(&rig.conn, b"request")?;
        match rig.conn.close_write() {
            Err(error) if matches!(error.cause(), Cause::Unsupported) => Ok(false),
            other => other.must_succeed("close_write").map(|()| true),
        }
    });
    expect_bytes(&rig.peer, b"request")?;
    // On a task, since it gets nothing if there is no half-close.
    let reader = rig.spawn(|rig| Ok(rig.peer.read(&mut [0; 16])));
    if !is_supported.join()? {
        return Ok(());
    }
    let count = reader.join()?.must_succeed("the peer's read")?;
    ensure!(count == 0, "{count} bytes arrived after close_write");
    expect_end(&rig.peer)?;

    rig.awaiting("a reply to arrive after close_write");
    rig.pass(&rig.peer, &rig.conn, b"reply")?;
    must_be_closed(rig.conn.write(b"more"), "a write after close_write")
}

pub(super) fn context_run(rig: &Rig) -> Outcome {
    rig.awaiting("a blocked read and a blocked write to end with their context");
    let (ctx, cancel) = Context::background().with_cancel();
    rig.spawn(move |_| {
        time::sleep(4 * MOMENT);
        cancel.cancel();
        Ok(())
    });
    rig.in_parallel(2, move |rig, number| {
        let error = ctx.run(|| match number {
            0 => rig.conn.read(&mut [0; 16]).must_fail("a blocked read"),
            _ => flood(&rig.conn, &AtomicUsize::new(0)).must_fail("a blocked write"),
        })?;
        ensure!(error.is_canceled(), "a cancelled call gave `{error}`");
        Ok(())
    })?;
    rig.awaiting("a read to work again outside the context");
    rig.pass(&rig.peer, &rig.conn, b"still there")
}

const RACERS: u8 = 4;
const LAPS: usize = 25;

pub(super) fn whole_writes(rig: &Rig) -> Outcome {
    const LEN: usize = 256 << 10;

    let writers =
        rig.spawn(|rig| rig.in_parallel(RACERS, |rig, mark| write(&rig.conn, &vec![mark; LEN])));
    time::sleep(MOMENT);
    rig.awaiting("writes that were made at the same time to arrive");
    for _ in 0..RACERS {
        let block = read_bytes(&rig.peer, LEN)?;
        if let Some(at) = block.iter().position(|&mark| mark != block[0]) {
            return Err(format!("one write broke into another after {at} bytes"));
        }
    }
    writers.join().map(drop)
}

pub(super) fn racy_read(rig: &Rig) -> Outcome {
    const CHUNK: [u8; 300] = [1; 300];

    let writer = rig.spawn(|rig| {
        for lap in 0..LAPS {
            write(&rig.peer, &CHUNK)?;
            time::sleep(jitter(lap));
        }
        rig.peer.close().must_succeed("close")
    });
    rig.awaiting("reads under short deadlines to reach the end of the stream");
    let counts = rig.in_parallel(RACERS, |rig, _| {
        let mut total = 0;
        for lap in 0.. {
            // It grows, so that the slowest machine gets to read. A pipe refuses it once its peer
            // has closed.
            let wait = jitter(lap) * (1 + lap / LAPS) as u32;
            let _ = rig.conn.set_read_deadline(time::from_now(wait));
            match unless_timeout(rig.conn.read(&mut [0; 128])).must_succeed("a read")? {
                Some(0) => break,
                count => total += count.unwrap_or(0),
            }
        }
        Ok(total)
    })?;
    let (read, written) = (counts.iter().sum::<usize>(), LAPS * CHUNK.len());
    ensure!(
        read == written,
        "{written} bytes were written, and reads between timeouts got {read}"
    );
    writer.join()
}

pub(super) fn racy_write(rig: &Rig) -> Outcome {
    rig.spawn(|rig| drain(&rig.peer));
    rig.awaiting("writes under short deadlines to return");
    rig.in_parallel(RACERS, |rig, _| {
        for lap in 0..LAPS {
            set_write(rig, time::from_now(jitter(lap)))?;
            let written = unless_timeout(rig.conn.write(&[1; 1024]));
            written.must_succeed("a write")?;
        }
        Ok(())
    })
    .map(drop)
}

pub(super) fn concurrent_methods(rig: &Rig) -> Outcome {
    const METHODS: u8 = 6;

    rig.spawn(|rig| drain(&rig.peer));
    rig.awaiting("calls of every method at once to return");
    let soon = || time::from_now(MOMENT / 10);
    set(rig, soon())?;
    rig.in_parallel(2 * METHODS, move |rig, number| {
        let conn = &rig.conn;
        for _ in 0..LAPS {
            crate::gosched();
            let result = match number % METHODS {
                0 => unless_timeout(conn.read(&mut [0; 64])).map(drop),
                1 => unless_timeout(conn.write(&[1; 64])).map(drop),
                2 => conn.set_deadline(soon()),
                3 => conn.set_read_deadline(soon()),
                4 => conn.set_write_deadline(soon()),
                _ => {
                    black_box((conn.local_addr(), conn.remote_addr()));
                    Ok(())
                }
            };
            result.must_succeed("a call")?;
        }
        Ok(())
    })?;
    rig.awaiting("a read to work again after the deadline was cleared");
    set(rig, None)?;
    rig.pass(&rig.peer, &rig.conn, b"still there")
}

/// Waits from none to about as long as a call takes to block.
fn jitter(lap: usize) -> Duration {
    Duration::from_micros(100) * (lap % 5) as u32
}

fn unless_timeout(result: net::Result<usize>) -> net::Result<Option<usize>> {
    match result {
        Err(error) if error.is_timeout() => Ok(None),
        other => other.map(Some),
    }
}

/// Reads until the conn ends in any way.
fn drain(conn: &DynConn) -> Outcome {
    while conn.read(&mut [0; 4096]).is_ok_and(|count| count > 0) {}
    Ok(())
}
