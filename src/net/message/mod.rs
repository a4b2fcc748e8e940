//! What a socket sends and receives besides plain bytes: control messages, which are Go's `oob`
//! bytes with types, and the datagrams of a batch.

mod control;
mod datagram;
mod received;
mod wire;

pub use control::{ControlMessage, Credentials, PacketInfo};
pub use datagram::Datagram;
pub use received::Received;
pub(crate) use wire::{Encoded, SCM_PIDFD, records};
