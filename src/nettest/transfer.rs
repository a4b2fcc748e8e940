//! Checks that bytes arrive.

use std::io::IoSlice;

use super::rig::{Demand, Outcome, Rig, ensure, expect_bytes, expect_end, noise, write};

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
        (0..100).try_for_each(|turn: u8| {
            if turn % 2 == side {
                write(end, &[turn; 8])
            } else {
                expect_bytes(end, &[turn; 8])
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
