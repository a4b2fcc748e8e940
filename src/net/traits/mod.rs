//! Go's three interfaces, their handles, and what helps to implement them. None of it knows of
//! sockets.

mod backoff;
mod conn;
mod deadline;
mod embed;
pub(super) mod forward;
mod listener;
pub(crate) mod own_methods;
mod packet_conn;
pub(crate) mod polled;
mod probe;
pub(crate) mod std_io;

#[cfg(feature = "http")]
pub(crate) use backoff::Backoff;
pub use backoff::accept_with_backoff;
pub use conn::{Conn, DynConn, Liveness};
pub use deadline::Deadline;
pub use listener::{DynListener, Listener};
pub use packet_conn::{DynPacketConn, PacketConn};
pub(crate) use probe::Probe;
pub use probe::ProbeRef;
