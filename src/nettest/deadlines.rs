//! Checks of the rules of a deadline.

use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use super::rig::{Demand, MOMENT, Outcome, Rig, ensure, expect_bytes, flood, write};
use crate::time;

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

pub(super) fn past(rig: &Rig) -> Outcome {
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

pub(super) fn present(rig: &Rig) -> Outcome {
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

pub(super) fn future(rig: &Rig) -> Outcome {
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

pub(super) fn extended(rig: &Rig) -> Outcome {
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

pub(super) fn separate(rig: &Rig) -> Outcome {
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
