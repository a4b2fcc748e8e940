//! Go's three interfaces, their handles, and what helps to implement them. None of it knows of
//! sockets.

mod conn;
mod deadline;
mod dial_fn;
mod embed;
mod listener;
mod macros;

pub use conn::{Conn, DynConn, DynPacketConn, Liveness, PacketConn, Polled, ProbeRef};
pub(crate) use conn::{PollRead, PollWrite, Probe, concat};
pub use deadline::Deadline;
pub use dial_fn::DialFn;
#[cfg(feature = "http")]
pub(crate) use listener::Backoff;
pub use listener::{DynListener, Listener, accept_with_backoff};
pub(crate) use macros::{
    impl_std_io, impl_with_own_methods, method_doc, pointee, progress_first, summary,
};
