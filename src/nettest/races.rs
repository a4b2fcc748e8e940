//! Checks that make calls at the same time.

use std::hint::black_box;
use std::time::Duration;

use super::rig::{Demand, MOMENT, Outcome, Rig, ensure, read_bytes, write};
use crate::net::{self, DynConn};
use crate::time;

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
        (0..LAPS).try_for_each(|lap| {
            let set = rig.conn.set_write_deadline(time::from_now(jitter(lap)));
            set.must_succeed("set_write_deadline")?;
            let written = unless_timeout(rig.conn.write(&[1; 1024]));
            written.must_succeed("a write").map(drop)
        })
    })
    .map(drop)
}

pub(super) fn concurrent_methods(rig: &Rig) -> Outcome {
    const METHODS: u8 = 6;

    rig.spawn(|rig| drain(&rig.peer));
    rig.awaiting("calls of every method at once to return");
    let soon = || time::from_now(MOMENT / 10);
    rig.conn.set_deadline(soon()).must_succeed("set_deadline")?;
    rig.in_parallel(2 * METHODS, move |rig, number| {
        let conn = &rig.conn;
        (0..LAPS).try_for_each(|_| {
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
            result.must_succeed("a call")
        })
    })?;
    rig.awaiting("a read to work again after the deadline was cleared");
    rig.conn.set_deadline(None).must_succeed("set_deadline")?;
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
