//! Conns of one's own, in-memory pipes, the `io` helpers and `nettest`.

#[path = "../common/mod.rs"]
mod common;
mod support;

#[cfg(feature = "nettest")]
mod broken_conns;
#[cfg(feature = "nettest")]
mod broken_listeners;
mod buf_reader;
mod buf_writer;
mod buffered_pipe;
#[cfg(feature = "nettest")]
mod conformance;
mod copy;
mod deadline;
mod io_pipe;
mod join;
mod pipe;
mod pipe_listener;
mod read_full;
mod relay_endings;
mod send_file;
mod sigpipe;
mod splice;
mod two_way;
mod wrappers;
