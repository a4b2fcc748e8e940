//! Control messages, which travel beside the data: Go's `oob` bytes, with types.

mod control;
mod received;
mod wire;

pub use control::{ControlMessage, Credentials, PacketInfo};
pub use received::Received;
pub(crate) use wire::{Encoded, SCM_PIDFD, records};
