//! Moving bytes to a socket without bringing them into the process: `splice` and `sendfile`.
//!
//! Neither call takes `MSG_DONTWAIT`, so both are made only on sockets that are not
//! [exposed](super::NetFd::expose). Where one cannot be made, or its answer cannot be trusted, the
//! result is `None`, nothing has been consumed, and an ordinary read or write should take over.

mod pipes;
mod transfer;

pub(crate) use pipes::{KernelPipe, Splicer};
