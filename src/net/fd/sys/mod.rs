//! The system calls on sockets that std and socket2 do not wrap, as safe functions.
#![allow(unsafe_code)]

pub(super) mod message;
pub(crate) mod mmsg;
pub(crate) mod option;
mod send_queue;
mod transfer;
pub(super) mod zero_copy;

pub(super) use send_queue::unacknowledged;
pub(crate) use transfer::check_readable;
pub(super) use transfer::{read_events, recv, recv_from, send, send_to, send_vectored};
