//! Go's `io` and `bufio`, for conns.
//!
//! Conns are std's `Read` and `Write` too, so std's helpers work on them. What is here differs in
//! three ways: a timeout loses neither bytes nor their count, a drop sends nothing, and a copy to a
//! socket stays in the kernel where it can.
//!
//! As in Go, an empty datagram on a UDP, IP or `unixgram` socket is skipped. Behind a wrapper it
//! is an `Ok(0)` like any other, and is treated as the end of the stream.

mod buf_reader;
mod buf_writer;
mod copy;
mod join;
mod pipe;
mod read;
mod relay;

pub use buf_reader::BufReader;
pub use buf_writer::BufWriter;
#[cfg(feature = "http")]
pub(crate) use copy::stream_socket;
pub use copy::{CopyFrom, copy, copy_from, copy_n, send_file, send_file_n};
pub use join::{Join, join};
pub use pipe::{PipeReader, PipeWriter, pipe};
pub use read::{read_at_least, read_full};
pub use relay::{Relay, copy_bidirectional};
