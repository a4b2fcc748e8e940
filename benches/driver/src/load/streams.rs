//! A load of many streams that share one TCP connection.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::sizes::FRAME;

use super::connection::connect;
use super::window::{self, REPLY_TIMEOUT};
use crate::process::Server;
use crate::trial::Figures;

/// Keeps one frame in flight on each of `count` streams. A frame's first byte names its stream.
pub fn streams(server: Server, count: usize, duration: Duration) -> Result<Figures> {
    let conn = connect(server.address)?;
    conn.set_write_timeout(Some(REPLY_TIMEOUT))?;
    let ids = 0..u8::try_from(count).context("too many streams")?;
    let mut frames: Vec<_> = ids.map(|id| [id; FRAME]).collect();
    window::measure(server.pid, duration, |duration| {
        exchange(&conn, &mut frames, duration)
    })
}

fn exchange(mut conn: &TcpStream, frames: &mut [[u8; FRAME]], duration: Duration) -> Result<usize> {
    let end = Instant::now() + duration;
    let mut reader = BufReader::with_capacity(frames.len() * FRAME, conn);
    frames.iter().try_for_each(|frame| conn.write_all(frame))?;
    let (mut sent, mut received) = (frames.len(), 0);
    let mut reply = [0; FRAME];
    while received < sent {
        reader.read_exact(&mut reply)?;
        received += 1;
        let frame = frames.get_mut(usize::from(reply[0]));
        let frame = frame.filter(|frame| **frame == reply);
        let frame = frame.context("a reply is wrong")?;
        // No two frames are equal, so a repeated reply shows.
        frame[1..][..size_of::<usize>()].copy_from_slice(&received.to_le_bytes());
        if Instant::now() < end {
            conn.write_all(frame)?;
            sent += 1;
        }
    }
    ensure!(reader.buffer().is_empty(), "there are too many replies");
    Ok(received)
}
