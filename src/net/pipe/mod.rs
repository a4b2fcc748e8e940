//! Conns and a listener that live in memory.

mod buffered;
mod direction;
mod listener;
mod synchronous;

pub use buffered::buffered_pipe;
pub use listener::PipeListener;
pub(crate) use synchronous::is_unended_pipe;
pub use synchronous::pipe;
