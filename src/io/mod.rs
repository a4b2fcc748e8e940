//! Go's `io` and `bufio`, for conns.
//!
//! Conns are std's `Read` and `Write` too, so [`std::io::copy`] and [`std::io::BufWriter`] work on
//! them. What is here differs in two ways: a timeout loses neither bytes nor their count, and a
//! copy to a socket stays in the kernel where it can.
//!
//! As in Go, an empty datagram on a UDP, IP or `unixgram` socket is passed over, and so is an empty
//! write on a [`pipe`](crate::net::pipe). Behind a wrapper, either is an `Ok(0)` like any other,
//! and is taken for the end.

mod buf_reader;
mod copy;
mod file;
mod own_conns;
mod prefixed;
mod progress;
mod read;
mod two_way;

pub use buf_reader::BufReader;
pub use copy::{copy, copy_n};
pub use file::{send_file, send_file_n};
pub use read::{read_at_least, read_full};
pub use two_way::copy_bidirectional;
