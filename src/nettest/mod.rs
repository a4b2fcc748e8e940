//! A conformance suite for your own [`Conn`](crate::net::Conn) or
//! [`Listener`](crate::net::Listener). It needs the `nettest` feature.
//!
//! Give [`test_conn`] a function that makes a connected pair:
//!
//! ```
//! use gonet::{net, nettest};
//!
//! let listener = net::listen("tcp", "127.0.0.1:0")?;
//! nettest::test_conn(|| {
//!     let dialled = net::dial("tcp", &listener.addr().to_string())?;
//!     Ok((dialled, listener.accept()?))
//! });
//! # Ok::<(), net::Error>(())
//! ```
//!
//! [`test_listener`] does the same for a listener, and [`Suite`] has the options, including a
//! teardown for each pair.
//!
//! Each [`Check`] runs twice, on a new pair or listener: on the first end from goroutines, and on the
//! second from plain threads. None depends on how fast the machine is. A deadline that fires early
//! fails at once, and a call counts as hung only after the suite's [`patience`](Suite::patience).

mod conn;
mod listener;
mod rig;
mod suite;

pub use suite::{Check, Failure, Suite, test_conn, test_listener};
