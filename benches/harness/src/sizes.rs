//! The numbers that every contender's programs must agree on.

use std::time::Duration;

/// Where every server listens.
pub const LOOPBACK: &str = "127.0.0.1:0";
/// How far ahead a server keeps a connection's deadline.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Bytes in a server's read buffer.
pub const BUFFER: usize = 1024;
/// Bytes in the buffer of a peer's `io::copy`, whose default of 8 KiB is too small for bulk data.
pub const COPY_BUFFER: usize = 64 << 10;
/// Operations between two looks at the clock.
pub const BATCH: usize = 1000;
/// Connections dialled between two looks at the clock.
pub const DIAL_BATCH: usize = 20;
/// Times that each goroutine takes the mutex in a batch.
pub const LOCKS_EACH: usize = 20_000;
/// The capacity of the channel from many producers to one consumer.
pub const FAN_IN_CAPACITY: usize = 128;
/// The capacity of the channels between a connection's reader, handler and writer.
pub const PIPELINE_CAPACITY: usize = 16;
/// Jobs of a pool, or values through stages, between two looks at the clock.
pub const JOB_BATCH: usize = 100;
/// The capacity of a pool's channel.
pub const POOL_CAPACITY: usize = 32;
/// Jobs of a millisecond that outlast the longest trial.
pub const QUEUED_JOBS: usize = 30_000;
/// The capacity of a logger's channel.
pub const LOG_CAPACITY: usize = 1024;
/// Bytes in a multiplexer's frame: one that names the stream, and 4 KiB of data.
pub const FRAME: usize = 1 + 4096;
/// How often each connection of a simulation sends a byte.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// The heartbeats of a simulated hour.
pub const HEARTBEATS: u32 = 3600;
/// Bytes in a large response or upload.
pub const MEBIBYTE: usize = 1 << 20;
/// How long a call that stands for a database query holds its thread.
pub const QUERY: Duration = Duration::from_millis(5);
