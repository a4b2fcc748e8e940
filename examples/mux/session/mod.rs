//! Streams over a conn. One end, the [`Opener`], starts them, and the [`Acceptor`] takes them.
//!
//! A stream may have 8 frames of up to 16 KiB unread at its peer, which returns a credit for each
//! that it reads. So the goroutine that reads the conn never waits for a stream's reader, and a
//! stalled stream holds up no other.
//!
//! A session has at most 256 streams. It fails if its peer oversteps a limit, or leaves a write
//! waiting for 30 seconds.

mod ends;
mod frame;
mod link;
mod stream;

pub(crate) use ends::{Acceptor, Opener};
