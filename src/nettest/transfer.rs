//! Checks that bytes arrive.

use std::io::IoSlice;

use super::rig::{Demand, MOMENT, Outcome, Rig, ensure, expect_bytes, expect_end, noise, write};
use crate::{net, time};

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
        (0..100).try_for_each(|step: u8| {
            if step % 2 == side {
                write(end, &[step; 8])
            } else {
                expect_bytes(end, &[step; 8])
            }
        })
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
    let set_deadline = |t| {
        rig.conn
            .set_read_deadline(t)
            .must_succeed("set_read_deadline")
    };

    rig.awaiting("data to be read ahead of a timeout");
    let (writer, mut left) = (rig.start_write(&rig.peer, b"first"), b"first".len());
    while left > 0 {
        set_deadline(time::from_now(4 * MOMENT))?;
        match read()? {
            Err(error) if error.is_timeout() => {}
            other => left = left.saturating_sub(other.must_succeed("a read")?),
        }
    }
    writer.join()?;
    set_deadline(None)?;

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
